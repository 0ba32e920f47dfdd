#include "tools/frigate/model_types.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/str_join.h"
#include "core/errors.h"
#include "core/text.h"

namespace tensord::frigate {
namespace {

// Both are those of Frigate's own detectors.
constexpr float kLeastScore = 0.4F;
constexpr float kMostOverlap = 0.4F;
constexpr int64_t kStrides[] = {8, 16, 32};

using Outputs = std::vector<Output>;
// Nothing if the outputs have another form.
using Found = std::optional<std::vector<Detection>>;

// Whether it is [1, rows, columns], or the same with no batch. A negative number allows any.
bool IsTable(const Output& output, int64_t rows, int64_t columns) {
  const Shape& shape = output.shape;
  return (shape.size() == 2 || (shape.size() == 3 && shape[0] == 1)) &&
         (rows < 0 || shape.end()[-2] == rows) && (columns < 0 || shape.back() == columns);
}

int64_t RowsOf(const Output& table) { return table.shape.end()[-2]; }

std::span<const float> Row(const Output& table, int64_t row) {
  return table.values.subspan(row * table.shape.back(), table.shape.back());
}

Detection OfCorners(float index, float score, std::span<const float> box, ImageSize size) {
  const auto width = static_cast<float>(size.width);
  const auto height = static_cast<float>(size.height);
  return {index, score, box[1] / height, box[0] / width, box[3] / height, box[2] / width};
}

Detection OfCentre(int64_t index, float score, std::array<float, 4> box, ImageSize size) {
  const auto [x, y, width, height] = box;
  return OfCorners(static_cast<float>(index), score,
                   std::array{x - width / 2, y - height / 2, x + width / 2, y + height / 2}, size);
}

// Boxes, classes, scores and their count; from TensorFlow 2, scores, boxes, count and classes.
Found Ssd(const Outputs& outputs, ImageSize /*size*/) {
  if (outputs.size() != 4) return {};
  const auto order =
      IsTable(outputs[0], -1, 4) && outputs[3].values.size() == 1 && outputs[3].shape.size() < 2
          ? std::array{0, 1, 2, 3}
          : std::array{1, 3, 0, 2};
  const Output& boxes = outputs[order[0]];
  const std::span<const float> classes = outputs[order[1]].values;
  const std::span<const float> scores = outputs[order[2]].values;
  const std::span<const float> count = outputs[order[3]].values;
  if (!IsTable(boxes, std::ssize(scores), 4) || classes.size() != scores.size() ||
      count.size() != 1)
    return {};
  std::vector<Detection> found;
  for (int64_t i = 0; i < std::ssize(scores) && static_cast<float>(i) < count[0]; ++i) {
    const std::span<const float> box = Row(boxes, i);
    found.push_back({classes[i], scores[i], box[0], box[1], box[2], box[3]});
  }
  return found;
}

// Rows of the batch, the corners, the score and the class.
Found YoloNas(const Outputs& outputs, ImageSize size) {
  if (!IsTable(outputs[0], -1, 7)) return {};
  std::vector<Detection> found;
  for (int64_t i = 0; i < RowsOf(outputs[0]); ++i) {
    const std::span<const float> row = Row(outputs[0], i);
    found.push_back(OfCorners(row[6], row[5], row.subspan(1), size));
  }
  return found;
}

// Classes, corners and scores.
Found DFine(const Outputs& outputs, ImageSize size) {
  if (outputs.size() != 3) return {};
  const std::span<const float> classes = outputs[0].values;
  const std::span<const float> scores = outputs[2].values;
  if (!IsTable(outputs[1], std::ssize(scores), 4) || classes.size() != scores.size()) return {};
  std::vector<Detection> found;
  for (int64_t i = 0; i < std::ssize(scores); ++i)
    found.push_back(OfCorners(classes[i], scores[i], Row(outputs[1], i), size));
  return found;
}

// Centres and sizes as fractions, and logits whose first class is the background.
Found RfDetr(const Outputs& outputs, ImageSize /*size*/) {
  if (outputs.size() < 2 || !IsTable(outputs[0], -1, 4) ||
      !IsTable(outputs[1], RowsOf(outputs[0]), -1) || outputs[1].shape.back() < 2)
    return {};
  std::vector<Detection> found;
  for (int64_t i = 0; i < RowsOf(outputs[0]); ++i) {
    const std::span<const float> box = Row(outputs[0], i);
    const std::span<const float> logits = Row(outputs[1], i);
    const auto best = std::ranges::max_element(logits.subspan(1));
    float sum = 0;
    for (const float logit : logits) sum += std::exp(logit - *best);
    found.push_back(
        OfCentre(best - logits.begin() - 1, 1 / sum, {box[0], box[1], box[2], box[3]}, {1, 1}));
  }
  return found;
}

// For each cell of three grids: an offset, the logarithm of a size, objectness and the scores.
Found YoloX(const Outputs& outputs, ImageSize size) {
  int64_t cells = 0;
  for (const int64_t stride : kStrides) cells += size.height / stride * (size.width / stride);
  if (!IsTable(outputs[0], cells, -1) || outputs[0].shape.back() < 6) return {};
  std::vector<Detection> found;
  int64_t first = 0;
  for (const int64_t stride : kStrides) {
    const auto scale = static_cast<float>(stride);
    for (int64_t y = 0; y < size.height / stride; ++y) {
      for (int64_t x = 0; x < size.width / stride; ++x) {
        const std::span<const float> row = Row(outputs[0], first++);
        if (!(row[4] > kLeastScore)) continue;
        const auto best = std::ranges::max_element(row.subspan(5));
        found.push_back(OfCentre(
            best - row.begin() - 5, row[4] * *best,
            {(row[0] + static_cast<float>(x)) * scale, (row[1] + static_cast<float>(y)) * scale,
             std::exp(row[2]) * scale, std::exp(row[3]) * scale},
            size));
      }
    }
  }
  return found;
}

// The heads of YOLOv3, v4 and v7. Each is [1, 3 * (5 + classes), height, width], after a sigmoid.
Found YoloHeads(const Outputs& outputs, ImageSize size) {
  constexpr float kAnchors[3][3][2] = {{{12, 16}, {19, 36}, {40, 28}},
                                       {{36, 75}, {76, 55}, {72, 146}},
                                       {{142, 110}, {192, 243}, {459, 401}}};
  if (outputs.size() > std::size(kAnchors)) return {};
  std::vector<Detection> found;
  for (size_t head = 0; head < outputs.size(); ++head) {
    const Shape& shape = outputs[head].shape;
    if (shape.size() != 4 || shape[0] != 1 || shape[1] % 3 != 0 || shape[1] < 18) return {};
    const int64_t fields = shape[1] / 3;
    const int64_t cells = shape[2] * shape[3];
    const auto stride = static_cast<float>(kStrides[head]);
    for (int64_t i = 0; i < 3 * cells; ++i) {
      const int64_t anchor = i / cells;
      const int64_t cell = i % cells;
      const auto at = [&](int64_t field) {
        return outputs[head].values[(anchor * fields + field) * cells + cell];
      };
      if (!(at(4) > kLeastScore)) continue;
      int64_t best = 5;
      for (int64_t field = 5; field < fields; ++field) best = at(field) > at(best) ? field : best;
      const int64_t row = cell / shape[3];
      found.push_back(OfCentre(best - 5, at(4) * at(best),
                               {(2 * at(0) - 0.5F + static_cast<float>(cell % shape[3])) * stride,
                                (2 * at(1) - 0.5F + static_cast<float>(row)) * stride,
                                4 * at(2) * at(2) * kAnchors[head][anchor][0],
                                4 * at(3) * at(3) * kAnchors[head][anchor][1]},
                               size));
    }
  }
  return found;
}

// [4 + classes, cells] or its transpose: a centre, a size and the scores.
Found YoloGeneric(const Outputs& outputs, ImageSize size) {
  if (outputs.size() > 1) return YoloHeads(outputs, size);
  const Output& table = outputs[0];
  if (!IsTable(table, -1, -1)) return {};
  const auto [fields, cells] = std::minmax({RowsOf(table), table.shape.back()});
  if (fields < 5) return {};
  const bool is_by_field = RowsOf(table) < table.shape.back();
  const int64_t field_stride = is_by_field ? cells : 1;
  const int64_t cell_stride = is_by_field ? 1 : fields;
  std::vector<float> scores(cells);
  for (int64_t field = 4; field < fields; ++field) {
    const float* values = &table.values[field * field_stride];
    for (int64_t i = 0; i < cells; ++i) scores[i] = std::max(scores[i], values[i * cell_stride]);
  }
  std::vector<Detection> found;
  for (int64_t i = 0; i < cells; ++i) {
    if (scores[i] <= kLeastScore) continue;
    const auto at = [&, field_stride](int64_t field) {
      return table.values[i * cell_stride + field * field_stride];
    };
    int64_t best = 4;
    while (at(best) != scores[i]) ++best;
    // Files for TFLite give fractions of the image, and not pixels.
    const std::array box = {at(0), at(1), at(2), at(3)};
    found.push_back(
        OfCentre(best - 4, scores[i], box, std::ranges::max(box) < 1.5F ? ImageSize{1, 1} : size));
  }
  return found;
}

struct ModelType {
  std::string_view name;
  Found (*read)(const Outputs&, ImageSize);
  bool needs_suppression;
};
constexpr ModelType kModelTypes[] = {
    {"dfine", DFine, true},      {"rfdetr", RfDetr, true},
    {"ssd", Ssd, false},         {"yologeneric", YoloGeneric, true},
    {"yolonas", YoloNas, false}, {"yolox", YoloX, true}};

bool Overlap(const Detection& a, const Detection& b) {
  const auto area = [](const Detection& x) { return (x.bottom - x.top) * (x.right - x.left); };
  const float shared = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                       std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return shared > kMostOverlap * (area(a) + area(b) - shared);
}

}  // namespace

StatusOr<Detections> Decode(std::string_view model_type, const Outputs& outputs, ImageSize size) {
  const auto* type = std::ranges::find(kModelTypes, model_type, &ModelType::name);
  if (type == std::end(kModelTypes))
    return InvalidArgument("the model_type %s is unknown", Quoted(model_type));
  Found found = outputs.empty() ? Found() : type->read(outputs, size);
  if (!found) {
    const auto format = [](std::string* out, const Output& output) {
      *out += "[" + absl::StrJoin(output.shape, ",") + "]";
    };
    return InvalidArgument("the outputs %s are not those of the model_type %s",
                           absl::StrJoin(outputs, " ", format), Quoted(model_type));
  }
  std::erase_if(*found, [](const Detection& one) {
    return !(one.score > kLeastScore && one.index >= 0) ||
           !std::isfinite(one.index + one.score + one.top + one.left + one.bottom + one.right);
  });
  std::ranges::stable_sort(*found, std::greater(), &Detection::score);
  Detections kept = {};
  size_t count = 0;
  for (const Detection& one : *found) {
    const auto hides_it = [&](const Detection& better) { return Overlap(better, one); };
    if (type->needs_suppression && std::ranges::any_of(std::span(kept).first(count), hides_it))
      continue;
    kept[count] = one;
    if (++count == kept.size()) break;
  }
  for (Detection& one : kept) {
    for (float* side : {&one.top, &one.left, &one.bottom, &one.right})
      *side = std::clamp(*side, 0.0F, 1.0F);
  }
  return kept;
}

}  // namespace tensord::frigate
