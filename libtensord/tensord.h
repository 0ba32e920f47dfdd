// The one header that an application includes to use libtensord.so: all of tensord's C++ client. It
// needs C++20, and no header but the standard library's. Start with client/client.h; each header
// says which threads may use its classes.
#ifndef TENSORD_TENSORD_H_
#define TENSORD_TENSORD_H_

#include "tensord/client/client.h"
#include "tensord/client/model.h"
#include "tensord/core/image_info.h"

#endif  // TENSORD_TENSORD_H_
