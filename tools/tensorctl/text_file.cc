#include "tools/tensorctl/text_file.h"

#include <iconv.h>

#include <cstdint>

#include "core/errors.h"
#include "core/text.h"

namespace tensord {
namespace {

StatusOr<std::string> FromUtf16(std::string file) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return SystemError("cannot read UTF-16");
  std::string text(file.size() * 2, '\0');
  char* from = file.data();
  char* to = text.data();
  size_t left = file.size();
  size_t room = text.size();
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  if (left > 0) return InvalidArgument("its UTF-16 is damaged at byte %d", file.size() - left);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

StatusOr<std::string> DecodeText(std::string_view file) {
  std::string text(WithoutByteOrderMark(file));
  if (file.starts_with("\xff\xfe") || file.starts_with("\xfe\xff")) {
    TD_ASSIGN_OR_RETURN(text, FromUtf16(std::move(text)));
  }
  if (text.find('\0') == std::string::npos) return text;
  return InvalidArgument("it is not text in UTF-8, or in UTF-16 with a byte order mark");
}

}  // namespace tensord
