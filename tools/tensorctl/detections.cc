#include "tools/tensorctl/detections.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/errors.h"

namespace tensord {
namespace {

constexpr double kMostOverlap = 0.45;

// An output with no batch axis, as rows of numbers.
struct Table {
  static std::optional<Table> Of(const Numbers& output) {
    const Shape& shape = output.shape;
    if (shape.size() != 2 && (shape.size() != 3 || shape[0] != 1)) return std::nullopt;
    return Table{output.values, shape.end()[-2], shape.back(), shape.back(), 1};
  }
  Table Transposed() const { return {values, columns, rows, column_stride, row_stride}; }
  float at(int64_t row, int64_t column) const {
    return values[row * row_stride + column * column_stride];
  }
  std::array<float, 4> Box(int64_t row, int64_t first = 0) const {
    return {at(row, first), at(row, first + 1), at(row, first + 2), at(row, first + 3)};
  }
  template <typename Test>
  bool AllIn(int64_t column, Test test) const {
    for (int64_t row = 0; row < rows; ++row) {
      if (!test(at(row, column))) return false;
    }
    return true;
  }
  // The column, of `count` from `first` on, that is greatest in a row.
  int64_t Best(int64_t row, int64_t first, int64_t count) const {
    int64_t best = first;
    for (int64_t column = first; column < first + count; ++column)
      best = at(row, column) > at(row, best) ? column : best;
    return best;
  }

  std::span<const float> values;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

bool IsScore(float x) { return x >= 0 && x <= 1.001F; }
bool IsClass(float x) { return x >= -1 && x < 0x1p24F && x == std::floor(x); }

bool IsNamedScores(const Numbers& output) {
  const std::string name = absl::AsciiStrToLower(output.name);
  return !absl::StrContains(name, "box") &&
         (absl::StrContains(name, "score") || absl::StrContains(name, "conf"));
}

// Whether YOLO's grids over the image have this many cells in all.
bool AreCells(int64_t count, const SourceImage& source) {
  const auto cells = [&](int64_t stride) {
    return ((source.height + stride - 1) / stride) * ((source.width + stride - 1) / stride);
  };
  const int64_t usual = cells(8) + cells(16) + cells(32);
  return std::ranges::count(
             std::array{usual, usual + cells(4), usual + cells(64), usual - cells(8)}, count) > 0;
}

// Each row is a centre and a size, perhaps the score of there being an object, and a score for each
// class. Masks or key points may follow.
std::optional<Detections> OfGrid(const Table& table, bool has_objectness, int64_t named) {
  const int64_t first = has_objectness ? 5 : 4;
  if (table.columns <= first || !table.AllIn(4, IsScore)) return std::nullopt;
  Detections all = {
      .classes = named > 0 && named <= table.columns - first ? named : table.columns - first,
      .overlap = true};
  for (int64_t row = 0; row < table.rows; ++row) {
    const int64_t best = table.Best(row, first, all.classes);
    const auto [x, y, width, height] = table.Box(row);
    all.found.push_back({{x - width / 2, y - height / 2, x + width / 2, y + height / 2},
                         table.at(row, best) * (has_objectness ? table.at(row, 4) : 1),
                         best - first});
  }
  return all;
}

// Each row is a box that has survived suppression, with its score and its class in these columns.
std::optional<Detections> OfSurvivors(const Table& table, int64_t box, int64_t score,
                                      int64_t index) {
  if (!table.AllIn(score, IsScore) || !table.AllIn(index, IsClass)) return std::nullopt;
  Detections all;
  for (int64_t row = 0; row < table.rows; ++row)
    all.found.push_back(
        {table.Box(row, box), table.at(row, score), static_cast<int64_t>(table.at(row, index))});
  return all;
}

std::optional<Detections> OfSuppressingYolo(const Table& table) {
  if (table.columns == 6) return OfSurvivors(table, 0, 4, 5);
  return table.columns == 7 && table.AllIn(0, [](float batch) { return batch == 0; })
             ? OfSurvivors(table, 1, 6, 5)
             : std::nullopt;
}

std::optional<Detections> OfYolo(const Numbers& output, const SourceImage& source, int64_t named) {
  constexpr int64_t kAnchors = 3;
  const std::optional<Table> table = Table::Of(output);
  if (!table || output.are_integers) return std::nullopt;
  if (AreCells(table->columns, source)) return OfGrid(table->Transposed(), false, named);
  if (table->rows % kAnchors == 0 && AreCells(table->rows / kAnchors, source))
    return OfGrid(*table, true, named);
  if (!AreCells(table->rows, source) || table->columns < 5) return OfSuppressingYolo(*table);
  // Negative widths are logarithms, of a model that leaves decoding to its caller.
  if (!table->AllIn(2, [](float width) { return width >= 0; })) return std::nullopt;
  // YOLOv6 keeps a column for objectness, and fills it with 1.
  return OfGrid(
      *table,
      (named > 0 && table->columns == 5 + named) || table->AllIn(4, [](float x) { return x == 1; }),
      named);
}

// Boxes, and a score of each for each class, of which the first is the background.
std::optional<Detections> OfScoredBoxes(const Table& boxes, const Table& scores) {
  if (scores.rows != boxes.rows || scores.columns < 2 ||
      !std::ranges::all_of(scores.values, IsScore))
    return std::nullopt;
  Detections all = {.classes = scores.columns, .overlap = true};
  for (int64_t row = 0; row < boxes.rows; ++row) {
    const int64_t best = scores.Best(row, 1, scores.columns - 1);
    all.found.push_back({boxes.Box(row), scores.at(row, best), best});
  }
  return all;
}

// Boxes, a list of classes and one of scores, and perhaps a count, in any order.
std::optional<Detections> OfLists(const std::vector<Numbers>& outputs, const Numbers& corners,
                                  const Table& boxes) {
  std::vector<const Numbers*> lists;
  auto count = static_cast<float>(boxes.rows);
  for (const Numbers& output : outputs) {
    const bool is_count =
        output.values.size() == 1 && output.shape.size() < 2 && outputs.size() > 3;
    if (is_count) count = output.values[0];
    const bool is_list = !output.shape.empty() && output.shape.back() == boxes.rows &&
                         std::ssize(output.values) == boxes.rows;
    if (is_list && !is_count && &output != &corners) lists.push_back(&output);
  }
  if (lists.size() < 2) return std::nullopt;
  const auto are = [](const Numbers* list, bool (*test)(float)) {
    return std::ranges::all_of(list->values, test);
  };
  if (!are(lists[0], IsClass) || lists[1]->are_integers || IsNamedScores(*lists[0]))
    std::swap(lists[0], lists[1]);
  if (!are(lists[0], IsClass) || !are(lists[1], IsScore)) return std::nullopt;
  Detections all;
  for (int64_t row = 0; row < boxes.rows && static_cast<float>(row) < count; ++row) {
    const auto [a, b, c, d] = boxes.Box(row);
    // TensorFlow's detectors give the classes as floats, and y before x.
    all.found.push_back({lists[0]->are_integers ? std::array{a, b, c, d} : std::array{b, a, d, c},
                         lists[1]->values[row], static_cast<int64_t>(lists[0]->values[row])});
  }
  return all;
}

std::optional<Detections> OfSsd(const std::vector<Numbers>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Table> boxes = Table::Of(outputs[i]);
    if (!boxes || boxes->columns != 4 || IsNamedScores(outputs[i])) continue;
    const std::optional<Table> scores =
        outputs.size() == 2 ? Table::Of(outputs[1 - i]) : std::nullopt;
    if (std::optional<Detections> all =
            scores ? OfScoredBoxes(*boxes, *scores) : OfLists(outputs, outputs[i], *boxes))
      return all;
  }
  return std::nullopt;
}

}  // namespace

bool IsOneBox(const Numbers& output) {
  const std::optional<Table> table = Table::Of(output);
  const std::optional<Detections> all = table ? OfSuppressingYolo(*table) : std::nullopt;
  if (!all || all->found.size() != 1) return false;
  const auto [left, top, right, bottom] = all->found[0].box;
  // Probabilities would add up to 1.
  return right > left && bottom > top && all->found[0].score > 0 &&
         left + top + right + bottom + all->found[0].score > 1.01F;
}

std::optional<Detections> ReadDetections(const std::vector<Numbers>& outputs,
                                         const SourceImage& source, int64_t classes,
                                         double threshold) {
  if (std::ranges::any_of(outputs, [](const Numbers& output) {
        return output.values.empty() && std::ranges::count(output.shape, 0) == 0;
      }))
    return std::nullopt;
  std::optional<Detections> all = OfSsd(outputs);
  if (!all) all = OfYolo(outputs[0], source, classes);
  if (!all) return all;
  std::erase_if(all->found, [&](const Detection& one) {
    return !(one.score >= threshold && one.score > 0) || one.index < 0 ||
           !std::ranges::all_of(one.box, [](float x) { return std::isfinite(x); });
  });
  // Coordinates are fractions of the image, or pixels.
  constexpr float kMostFraction = 2;
  if (std::ranges::all_of(all->found, [](const Detection& one) {
        return std::ranges::max(one.box) <= kMostFraction;
      })) {
    for (Detection& one : all->found) {
      for (int i = 0; i < 4; ++i)
        one.box[i] *= static_cast<float>(i % 2 == 0 ? source.width : source.height);
    }
  }
  return all;
}

Status KeepBest(const Client& client, int64_t most, Detections& detections) {
  std::vector<Detection>& found = detections.found;
  std::ranges::stable_sort(found, std::greater(), &Detection::score);
  if (!detections.overlap || found.empty()) {
    found.resize(std::min(std::ssize(found), most));
    return {};
  }
  const auto count = std::ssize(found);
  TD_ASSIGN_OR_RETURN(const Tensor boxes, client.Allocate(DType::kF32, {1, count, 4}));
  TD_ASSIGN_OR_RETURN(const Tensor scores,
                      client.Allocate(DType::kF32, {1, detections.classes, count}));
  for (int64_t i = 0; i < count; ++i) {
    std::ranges::copy(found[i].box, boxes.data<float>() + 4 * i);
    scores.data<float>()[found[i].index * count + i] = found[i].score;
  }
  most = std::min(most, count);
  TD_ASSIGN_OR_RETURN(const RunResult kept, client.Run("nms", {boxes, scores},
                                                       {{"max_per_class", most},
                                                        {"max_total", most},
                                                        {"iou_threshold", kMostOverlap},
                                                        {"score_threshold", 0.0}}));
  std::vector<Detection> survivors(kept.outputs[1].values<int64_t>()[0]);
  for (size_t i = 0; i < survivors.size(); ++i)
    survivors[i] = found.at(kept.outputs[0].values<int64_t>()[3 * i + 2]);
  found = std::move(survivors);
  return {};
}

}  // namespace tensord
