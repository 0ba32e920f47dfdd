#include "server/config_file.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/errors.h"
#include "core/text.h"

namespace tensord {
namespace {

std::string Trimmed(absl::string_view text) {
  return std::string(absl::StripAsciiWhitespace(text));
}

StatusOr<std::string> ParseValue(const std::string& text) {
  if (!text.starts_with('"') && !text.starts_with('\''))
    return Trimmed(text.substr(0, std::min((" " + text).find(" #"), (" " + text).find("\t#"))));
  const size_t end = text.find(text[0], 1);
  if (end == std::string::npos) return InvalidArgument("the value has no closing quote");
  if (const std::string rest = Trimmed(text.substr(end + 1)); !rest.empty() && rest[0] != '#')
    return InvalidArgument("%s follows the closing quote", Quoted(rest));
  return text.substr(1, end - 1);
}

}  // namespace

StatusOr<std::vector<ConfigEntry>> ParseConfig(std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    return InvalidArgument("line 1: the file is not UTF-8 text; it may have been saved as UTF-16");
  std::string content(WithoutByteOrderMark(text));
  if (content.find('\n') == std::string::npos) std::ranges::replace(content, '\r', '\n');
  std::vector<ConfigEntry> entries;
  int number = 0;
  for (const absl::string_view raw : absl::StrSplit(content, '\n')) {
    const std::string where = absl::StrFormat("line %d", ++number);
    const std::string line = Trimmed(raw);
    if (line.empty() || line[0] == '#') continue;
    const size_t equals = line.find('=');
    if (equals == 0 || equals == std::string::npos)
      return InvalidArgument("%s must be `key = value`", Quoted(line)).In(where);
    std::string key = Trimmed(line.substr(0, equals));
    std::ranges::replace(key, '_', '-');
    const StatusOr<std::string> value = ParseValue(Trimmed(line.substr(equals + 1)));
    if (!value.ok()) return value.status().In(where);
    if (const auto first = std::ranges::find(entries, key, &ConfigEntry::key);
        first != entries.end())
      return InvalidArgument("%s is set on line %d already", Quoted(key), first->line).In(where);
    entries.push_back({number, std::move(key), *value});
  }
  return entries;
}

}  // namespace tensord
