// The parser of tensord.conf. It knows the syntax alone: options.cc calls it at start-up, on the
// main thread, and gives the keys their meaning.
#ifndef TENSORD_SERVER_CONFIG_FILE_H_
#define TENSORD_SERVER_CONFIG_FILE_H_

#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"

namespace tensord {

struct ConfigEntry {
  int line = 0;
  std::string key;  // With dashes, where the file may have underscores.
  std::string value;
};

// Lines of `key = value`. A # at the start of a line or after a space begins a comment, unless the
// value is in quotes. An error starts with "line N".
StatusOr<std::vector<ConfigEntry>> ParseConfig(std::string_view text);

}  // namespace tensord

#endif  // TENSORD_SERVER_CONFIG_FILE_H_
