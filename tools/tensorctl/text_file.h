#ifndef TENSORD_TOOLS_TENSORCTL_TEXT_FILE_H_
#define TENSORD_TOOLS_TENSORCTL_TEXT_FILE_H_

#include <string>
#include <string_view>

#include "core/status.h"

namespace tensord {

// The text of a file as UTF-8, with no byte order mark. Such a mark may say that it is UTF-16.
StatusOr<std::string> DecodeText(std::string_view file);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_TEXT_FILE_H_
