// Decodes the text files that users write, which an editor may have saved as UTF-16 or with a byte
// order mark. The parsers of labels and programs call it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_TEXT_FILE_H_
#define TENSORD_TOOLS_TENSORCTL_TEXT_FILE_H_

#include <string>
#include <string_view>

#include "core/status.h"

namespace tensord {

// The text of a file as UTF-8, with no byte order mark. The file is UTF-8 unless its mark says
// UTF-16.
StatusOr<std::string> DecodeText(std::string_view file);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_TEXT_FILE_H_
