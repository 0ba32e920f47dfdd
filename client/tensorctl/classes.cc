#include "client/tensorctl/classes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/errors.h"
#include "core/text.h"

namespace tensord {
namespace {

using Lines = std::vector<std::string_view>;

std::string_view Trim(std::string_view text, std::string_view before = " \t",
                      std::string_view after = " \t") {
  text.remove_prefix(std::min(text.find_first_not_of(before), text.size()));
  return text.substr(0, text.find_last_not_of(after) + 1);
}

// An empty line between others counts: COCO's lists leave classes unnamed.
Lines SplitLines(std::string_view text) {
  Lines lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.push_back(Trim(text.substr(0, end)));
    text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
  }
  return lines;
}

// A line of a list may hold several items. Each ends at a comma that follows a closing quote.
Lines SplitItems(const Lines& lines) {
  Lines items;
  for (const std::string_view line : lines) {
    size_t start = 0;
    char quote = 0;
    for (size_t i = 0; i < line.size(); ++i) {
      if (quote == 0) {
        if (line[i] == '"' || line[i] == '\'') quote = line[i];
      } else if (line[i] == '\\') {
        ++i;
      } else if (line[i] == quote) {
        quote = 0;
        const size_t next = line.find_first_not_of(" \t", i + 1);
        if (next == line.npos || line[next] != ',') continue;
        items.push_back(Trim(line.substr(start, i + 1 - start)));
        start = next + 1;
      }
    }
    if (start == 0 || start < line.size()) items.push_back(Trim(line.substr(start)));
  }
  return items;
}

// Only if the lines count up from 0 or 1, since a label may start with a number of its own.
Lines WithoutNumbers(Lines lines) {
  for (const size_t first : {0, 1}) {
    Lines labels;
    for (const std::string_view line : lines) {
      const std::string number = std::to_string(first + labels.size());
      const std::string_view rest = Trim(line, "\"");
      if (!rest.starts_with(number) || rest.find_first_of(" \t:,\"") != number.size()) break;
      labels.push_back(
          Trim(rest.substr(number.size() + (rest[number.size()] == '"' ? 1 : 0)), " \t:,"));
    }
    if (labels.size() == lines.size()) return labels;
  }
  return lines;
}

std::string_view WithoutQuotes(std::string_view item) {
  item = Trim(item, "", ",");
  const bool quoted =
      item.size() >= 2 && (item[0] == '"' || item[0] == '\'') && item[0] == item.back();
  return quoted ? item.substr(1, item.size() - 2) : item;
}

// As in "n01440764 tench".
std::string_view WithoutSynset(std::string_view label) {
  constexpr size_t kLength = 9;
  const bool has_one = label.starts_with('n') && label.find_first_of(" \t:,") == kLength &&
                       std::ranges::all_of(label.substr(1, kLength - 1), absl::ascii_isdigit);
  return has_one ? Trim(label.substr(kLength), " \t:,") : label;
}

Status MatchLabels(std::vector<std::string>& labels, size_t classes) {
  // Models from TensorFlow have a class before ImageNet's thousand.
  if (labels.size() == 1000 && classes == 1001) labels.insert(labels.begin(), "background");
  if (labels.size() == classes + 1 &&
      absl::StrContains(absl::AsciiStrToLower(labels[0]), "background"))
    labels.erase(labels.begin());
  if (labels.empty()) labels.resize(classes);
  if (labels.size() == classes) return {};
  return InvalidArgument("there are %d labels and %d classes; each class needs a line",
                         labels.size(), classes);
}

}  // namespace

StatusOr<std::vector<std::string>> ParseLabels(std::string_view file) {
  if (file.starts_with("\xff\xfe") || file.starts_with("\xfe\xff"))
    return InvalidArgument("the file is UTF-16; save it as UTF-8");
  file = Trim(WithoutByteOrderMark(file), "", " \t\r\n");
  const bool is_list =
      (file.starts_with('[') && file.ends_with(']') && file.find_first_of("\"'") != file.npos) ||
      (file.starts_with('{') && file.ends_with('}'));
  if (is_list) file = Trim(file.substr(1, file.size() - 2), " \t\r\n", " \t\r\n");
  std::vector<std::string> labels;
  const Lines lines = SplitLines(file);
  for (const std::string_view line : WithoutNumbers(is_list ? SplitItems(lines) : lines))
    labels.push_back(Printable(WithoutSynset(is_list ? WithoutQuotes(line) : line)));
  if (labels.empty()) return InvalidArgument("the file is empty; it needs a label on each line");
  return labels;
}

bool IsScores(const TensorInfo& info) {
  return IsFloat(info.dtype()) && info.num_elements() > 1 &&
         std::ranges::count(info.shape(), info.num_elements()) == 1;
}

StatusOr<std::vector<RankedClass>> RankClasses(std::span<const float> scores,
                                               std::vector<std::string> labels, int64_t count) {
  TD_RETURN_IF_ERROR(MatchLabels(labels, scores.size()));
  if (std::ranges::any_of(scores, [](float x) { return std::isnan(x); }))
    return InvalidArgument("the scores hold NaN, so no class is the best");
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
  const double best = scores[order.front()];
  const bool are_probabilities = best <= 1 && scores[order.back()] >= 0;
  const auto weight = [best](double score) { return score == best ? 1 : std::exp(score - best); };
  double total = 0;
  for (const float score : scores) total += weight(score);

  std::vector<RankedClass> ranked;
  for (const int64_t i : std::span(order).first(std::min(count, std::ssize(order)))) {
    ranked.push_back(
        {i, scores[i], are_probabilities ? scores[i] : weight(scores[i]) / total, labels[i]});
  }
  return ranked;
}

}  // namespace tensord
