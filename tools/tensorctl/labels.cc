#include "tools/tensorctl/labels.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/errors.h"
#include "core/text.h"
#include "tools/tensorctl/text_file.h"

namespace tensord {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;
struct Entry {
  int64_t number;
  std::string name;
};
using Entries = std::vector<Entry>;

constexpr std::string_view kDigits = "0123456789";

std::string_view Trim(std::string_view text, std::string_view before = " \t",
                      std::string_view after = " \t") {
  text.remove_prefix(std::min(text.find_first_not_of(before), text.size()));
  return text.substr(0, text.find_last_not_of(after) + 1);
}

std::optional<int64_t> ClassNumber(std::string_view text) {
  int64_t number = 0;
  const bool sound = text.find_first_not_of(kDigits) == std::string_view::npos &&
                     absl::SimpleAtoi(std::string(text), &number);
  return sound ? std::optional(number) : std::nullopt;
}

// Drops a leading WordNet id, as in "n01440764 tench".
std::string_view WithoutSynset(std::string_view label) {
  constexpr size_t kLength = 9;
  const bool has_one = label.starts_with('n') && label.find_first_of(" \t:,") == kLength &&
                       ClassNumber(label.substr(1, kLength - 1));
  return has_one ? Trim(label.substr(kLength), " \t:,") : label;
}

StatusOr<Names> ByPosition(Names names, int64_t classes) {
  if (classes == 0) return names;
  // Models from TensorFlow have a class before ImageNet's thousand.
  if (names.size() == 1000 && classes == 1001) names.insert(names.begin(), "background");
  if (std::ssize(names) == classes + 1 &&
      absl::StrContains(absl::AsciiStrToLower(names[0]), "background"))
    names.erase(names.begin());
  if (std::ssize(names) == classes) return names;
  return InvalidArgument("there are %d labels and %d classes; each class needs one", names.size(),
                         classes);
}

StatusOr<Names> ByNumber(Entries entries, int64_t classes) {
  if (entries.empty()) return ByPosition({}, classes);
  std::ranges::sort(entries, {}, &Entry::number);
  if (const auto twice = std::ranges::adjacent_find(entries, {}, &Entry::number);
      twice != entries.end())
    return InvalidArgument("it names class %d twice", twice->number);
  const int64_t first = entries.front().number;
  const int64_t last = entries.back().number;
  constexpr int64_t kMostClasses = 1 << 20;
  if (classes == 0) classes = std::min(last, kMostClasses) + 1;
  // Numbers with no gap are a complete list. If it does not end at this model's last class, the
  // numbering is another model's, so the names are matched by position instead.
  if (first <= 1 && last - first + 1 == std::ssize(entries) && last != classes - 1) {
    Names names;
    for (Entry& entry : entries) names.push_back(std::move(entry.name));
    return ByPosition(std::move(names), classes);
  }
  const int64_t origin = first > 0 && last == classes ? 1 : 0;
  if (last - origin >= classes) {
    return InvalidArgument("it names class %d; the model has %d classes, from 0 to %d", last,
                           classes, classes - 1);
  }
  Names names(classes);
  for (Entry& entry : entries) names[entry.number - origin] = std::move(entry.name);
  return names;
}

// A spreadsheet quotes a name that holds a comma.
std::string WithoutQuotes(std::string_view name) {
  const bool quoted =
      name.size() >= 2 && (name[0] == '"' || name[0] == '\'') && name[0] == name.back();
  if (!quoted) return std::string(name);
  return absl::StrReplaceAll(std::string(name.substr(1, name.size() - 2)), {{"\"\"", "\""}});
}

// As in "3 cat", "3: cat", "3,cat", "3. cat" and "3 - cat"; but not "3.5 mm" or "3d printer".
std::optional<Entry> LineNumberedFirst(std::string_view line) {
  const size_t quote = line.starts_with('"') ? 1 : 0;
  const size_t end = std::min(line.find_first_not_of(kDigits, quote), line.size());
  const std::optional<int64_t> number = ClassNumber(line.substr(quote, end - quote));
  if (!number || (quote > 0 && !line.substr(end).starts_with('"'))) return std::nullopt;
  const std::string_view rest = line.substr(end + quote);
  std::string_view name = Trim(rest);
  if (name.find_first_of(":,;=|") == 0 ||
      (name.find_first_of(".)-") == 0 && name.find_first_of(" \t") == 1)) {
    name = Trim(name.substr(1));
  }
  if (!rest.empty() && name.size() == rest.size()) return std::nullopt;
  return Entry{*number, WithoutQuotes(Trim(name, "", " \t,;"))};
}

// As in "cat,3" and "cat: 3"; but not "class 3".
std::optional<Entry> LineNumberedLast(std::string_view line) {
  const size_t separator = line.find_last_of(":,;=|\t");
  if (separator == std::string_view::npos) return std::nullopt;
  const std::optional<int64_t> number =
      ClassNumber(WithoutQuotes(Trim(line.substr(separator + 1))));
  if (!number) return std::nullopt;
  return Entry{*number, WithoutQuotes(Trim(line.substr(0, separator)))};
}

// Empty unless every line has a number. Blank lines and comments are skipped, and so are lines
// before the first number, such as a table's header, if they are fewer than the entries.
Entries NumberedLines(const Names& lines, std::optional<Entry> (*parse)(std::string_view)) {
  Entries entries;
  size_t headers = 0;
  for (const std::string& line : lines) {
    if (line.starts_with('#') || Trim(line, ",;").empty()) continue;
    if (std::optional<Entry> entry = parse(line)) {
      entries.push_back(*std::move(entry));
    } else if (entries.empty()) {
      ++headers;
    } else {
      return {};
    }
  }
  // If the lines hold only numbers, those are the names, as for a classifier of digits.
  const bool has_names = !std::ranges::all_of(entries, &std::string::empty, &Entry::name);
  return has_names && headers < entries.size() ? entries : Entries();
}

StatusOr<Names> FromLines(std::string_view text, int64_t classes) {
  // An empty line between others counts: COCO's lists leave classes unnamed.
  Names lines = absl::StrSplit(absl::StrReplaceAll(std::string(text), {{"\r\n", "\n"}}),
                               absl::ByAnyChar("\r\n"));
  for (std::string& line : lines) line = std::string(Trim(line));
  Entries entries = NumberedLines(lines, LineNumberedFirst);
  if (entries.empty()) entries = NumberedLines(lines, LineNumberedLast);
  if (entries.empty()) return ByPosition(std::move(lines), classes);
  StatusOr<Names> names = ByNumber(entries, classes);
  // With a line for each class and no class 0, the numbers may be part of the names: as in
  // "30 km/h", or in "1 finger" after "fist".
  const bool is_table = lines[0].find_first_of(":,;|\t#") != std::string::npos;
  const bool are_names = std::ssize(lines) == classes &&
                         std::ranges::count(entries, 0, &Entry::number) == 0 &&
                         (!names.ok() || (!is_table && !LineNumberedFirst(lines[0])));
  return are_names ? lines : names;
}

// Appends the Python string that starts `text` as JSON, and removes it.
void TakeString(std::string_view& text, std::string& json) {
  const char quote = text[0];
  json += '"';
  size_t i = 1;
  for (; i < text.size() && text[i] != quote; ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) {
      const char escaped = text[++i];
      json += escaped == '\'' ? "'" : escaped == 'x' ? "\\u00" : std::string{'\\', escaped};
    } else {
      json += text[i] == '"' ? "\\\"" : std::string(1, text[i]);
    }
  }
  if (i < text.size()) json += '"';
  text.remove_prefix(std::min(i + 1, text.size()));
}

// Rewrites a Python list or dict as JSON. Python prints single quotes, and bare numbers as keys,
// and people add comments and a trailing comma. Line numbers are kept, for error messages.
std::string PythonAsJson(std::string_view text) {
  std::string json;
  while (!text.empty()) {
    const size_t digits = std::min(text.find_first_not_of(kDigits), text.size());
    if (text[0] == '"' || text[0] == '\'') {
      TakeString(text, json);
    } else if (text[0] == '#') {
      text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
    } else if (digits > 0) {
      const std::string number(text.substr(0, digits));
      text.remove_prefix(digits);
      json += Trim(text, " \t", "").starts_with(':') ? '"' + number + '"' : number;
    } else {
      if (text[0] == ']' || text[0] == '}') {
        const size_t last = json.find_last_not_of(" \t\r\n");
        if (last != std::string::npos && json[last] == ',') json[last] = ' ';
      }
      json += text[0];
      text.remove_prefix(1);
    }
  }
  return json;
}

StatusOr<Json> ParseJson(std::string_view text) {
  std::vector<std::set<std::string>> keys;  // Of each object that is open.
  std::optional<std::string> repeated;
  const auto watch = [&](int /*depth*/, Json::parse_event_t event, const Json& value) {
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second)
      repeated = value.get<std::string>();
    return true;
  };
  try {
    constexpr bool kIgnoreComments = true;
    Json json = Json::parse(
        Json::accept(text, kIgnoreComments) ? std::string(text) : PythonAsJson(text), watch,
        /*allow_exceptions=*/true, kIgnoreComments);
    if (repeated) return InvalidArgument("it has the key %s twice", Quoted(*repeated));
    return {std::move(json)};
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    return InvalidArgument("it is not a list in JSON or Python: %s",
                           Printable(message.substr(message.find(' ') + 1, 240)));
  }
}

// Keras gives a label as [WordNet id, name], and COCO as an object with a "name".
StatusOr<std::string> NameOf(const Json& value) {
  const Json& name = value.is_array() && !value.empty() ? value.back()
                     : value.contains("name")           ? value.at("name")
                                                        : value;
  if (name.is_string()) return name.get<std::string>();
  if (name.is_primitive()) return name.is_null() ? "" : name.dump();
  return InvalidArgument("a label is a JSON %s; it must be a string", name.type_name());
}

std::optional<int64_t> NumberOf(const Json& value) {
  if (!value.is_primitive()) return std::nullopt;
  return ClassNumber(value.is_string() ? value.get<std::string>() : value.dump());
}

StatusOr<Names> FromArray(const Json& array, int64_t classes) {
  Names names;
  Entries entries;
  for (const Json& item : array) {
    TD_ASSIGN_OR_RETURN(names.emplace_back(), NameOf(item));
    const std::optional<int64_t> number = item.contains("id") ? NumberOf(item.at("id"))
                                          : item.is_array() && item.size() == 2 ? NumberOf(item[0])
                                                                                : std::nullopt;
    if (number) entries.push_back({*number, names.back()});
  }
  if (entries.empty()) return ByPosition(std::move(names), classes);
  if (entries.size() == names.size()) return ByNumber(std::move(entries), classes);
  return InvalidArgument("only %d of its %d labels have a number", entries.size(), names.size());
}

StatusOr<Names> FromObject(const Json& object, int64_t classes) {
  // PyTorch's class_to_idx goes from names to numbers, even if the names are digits.
  const bool reversed =
      std::ranges::all_of(object, [](const Json& value) { return value.is_number_integer(); });
  Entries entries;
  for (const auto& item : object.items()) {
    const std::optional<int64_t> number =
        reversed ? NumberOf(item.value()) : ClassNumber(item.key());
    if (!number) return InvalidArgument("the entry %s has no class's number", Quoted(item.key()));
    TD_ASSIGN_OR_RETURN(std::string name,
                        reversed ? StatusOr<std::string>(item.key()) : NameOf(item.value()));
    entries.push_back({*number, std::move(name)});
  }
  return ByNumber(std::move(entries), classes);
}

StatusOr<Names> FromJson(std::string_view text, int64_t classes) {
  TD_ASSIGN_OR_RETURN(const Json json, ParseJson(text));
  const Json& labels = json.contains("id2label") ? json.at("id2label") : json;
  if (labels.is_array()) return FromArray(labels, classes);
  if (labels.is_object()) return FromObject(labels, classes);
  return InvalidArgument("it holds a JSON %s; it must hold a list of labels", labels.type_name());
}

// A plain label may start with a bracket too, as "[PAD]" does.
bool IsJson(std::string_view text) {
  text = Trim(text, " \t\r\n");
  if (text.starts_with("//") || text.starts_with("/*")) return true;
  return text.starts_with('{') ||
         (text.starts_with('[') &&
          (Trim(text.substr(1), " \t\r\n").find_first_of("\"'{[#/") == 0 || Json::accept(text)));
}

}  // namespace

StatusOr<Names> ParseLabels(std::string_view file, int64_t classes) {
  TD_ASSIGN_OR_RETURN(const std::string decoded, DecodeText(file));
  const std::string_view text = Trim(decoded, "", " \t\r\n");
  if (text.empty()) return InvalidArgument("the file is empty; it needs a label on each line");
  TD_ASSIGN_OR_RETURN(Names names,
                      IsJson(text) ? FromJson(text, classes) : FromLines(text, classes));
  for (std::string& name : names) name = Printable(WithoutSynset(name));
  return names;
}

}  // namespace tensord
