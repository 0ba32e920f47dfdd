// All of tensord's C++ client. It needs C++20, and no header but the standard library's.
#ifndef TENSORD_TENSORD_H_
#define TENSORD_TENSORD_H_

#include "tensord/client/client.h"
#include "tensord/client/model.h"
#include "tensord/core/image_info.h"

#endif  // TENSORD_TENSORD_H_
