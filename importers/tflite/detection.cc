// Converters for non-maximum suppression, and for the operator that ends an SSD detector.
#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <cmath>

#include "importers/common/compose.h"
#include "importers/tflite/converters.h"

namespace tensord::importer::tflite {
namespace {

constexpr int64_t kMostDetections = 1 << 20;

// The best boxes, in order. Rows past `count` are spare, and name the first class and the first
// box.
struct Chosen {
  // Zeros the spare rows of a tensor that has `rank` axes.
  Value Masked(Builder& b, Value x, int rank) const {
    return b.Op("select", {AppendAxes(b, is_valid, b.List({rank - 1})), x, b.Scalar(0, x->dtype)});
  }

  Value classes;
  Value boxes;
  Value is_valid;
  Value count;
};

// `boxes` are [1, N, 4] and `scores` [1, C, N]. The result has exactly `total` rows.
Chosen Suppress(Builder& b, Value boxes, Value scores, Value per_class, Value total, Value iou,
                Value above) {
  const Values found = b.Ops("nms", {boxes, scores}, {},
                             {{"max_per_class", per_class},
                              {"max_total", total},
                              {"iou_threshold", iou},
                              {"score_threshold", above}},
                             2);
  const Value missing = b.Op("subtract", {total, Extent(b, found[0], 0)});
  const Value rows = b.Op("pad", {b.With("maximum", found[0], 0)}, {{"axes", Ints{0}}},
                          {{"pads", Join(b, {b.List({0}), missing})}});
  const auto column = [&](int index) {
    return b.Op("gather", {rows, b.Scalar(index, DType::kI64)}, {{"axis", 1}});
  };
  return {column(1), column(2), b.Op("less", {Iota(b, total), found[1]}), found[1]};
}

// Version 5 has a sixth input, for soft suppression, and gives the scores too.
Operands NonMaxSuppression(Node& n, Builder& b, const char* /*op*/) {
  if (n.Has(5) && FloatsOf(n.Real(5)) != Floats{0}) b.Refuse("with soft suppression");
  const Value most = n.List(2);
  const Chosen chosen =
      Suppress(b, Unsqueeze(b, n.Real(0), 0), Reshape(b, n.Real(1), b.List({1, 1, -1})), most, most,
               n.Real(3), n.Real(4));
  if (!n.Has(5)) return {chosen.boxes, chosen.count};
  return {chosen.boxes,
          chosen.Masked(b, b.Op("gather", {n.Real(1), chosen.boxes}, {{"mode", "fill"}}), 1),
          chosen.count};
}

// Centres and sizes, relative to the anchors', become top, left, bottom and right.
Value DecodeBoxes(Node& n, Builder& b, const flexbuffers::Map& options) {
  const auto pair = [&](Value x, int64_t first) {
    return SliceAxis(b, x, -1, b.List({first}), b.List({first + 2}));
  };
  const auto unscaled = [&](int64_t first, const char* y, const char* x) {
    const float scales[] = {options[y].AsFloat(), options[x].AsFloat()};
    return b.Op("divide", {pair(n.Real(0), first), b.Constant(DType::kF32, {2}, scales)});
  };
  const Value anchor_sizes = pair(n.Real(2), 2);
  const Value centres = b.Op(
      "add",
      {b.Op("multiply", {unscaled(0, "y_scale", "x_scale"), anchor_sizes}), pair(n.Real(2), 0)});
  const Value halves = b.With(
      "multiply",
      b.Op("multiply", {b.Op("exp", {unscaled(2, "h_scale", "w_scale")}), anchor_sizes}), 0.5);
  return b.Op("concat", {b.Op("subtract", {centres, halves}), b.Op("add", {centres, halves})},
              {{"axis", -1}});
}

// The inputs are encoded boxes [1, N, 4 or more], scores [1, N, classes, perhaps after a
// background] and anchors [N, 4]. The outputs are boxes, classes, scores and their number, all in
// f32.
Operands DetectionPostProcess(Node& n, Builder& b, const char* /*op*/) {
  // The verifier wants them aligned as they were when they were made.
  const std::vector<uint8_t> bytes(n.custom_options().begin(), n.custom_options().end());
  std::vector<uint8_t> visited;
  if (bytes.empty() || !flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &visited))
    return {n.Invalid("its options are damaged")};
  const flexbuffers::Map options = flexbuffers::GetRoot(bytes).AsMap();
  const auto count = [&](const char* name, int64_t otherwise = 0) {
    const int64_t number = options[name].IsNull() ? otherwise : options[name].AsInt64();
    if (number < 1 || number > kMostDetections)
      n.Invalid(std::string(name) + " is missing or out of range");
    return std::clamp<int64_t>(number, 1, kMostDetections);
  };
  const int64_t most = count("max_detections");
  const int64_t num_classes = count("num_classes");
  const int64_t per_box = count("max_classes_per_detection");
  const bool is_by_class = options["use_regular_nms"].AsBool();

  const Value boxes = DecodeBoxes(n, b, options);
  const Value scores = SliceAxis(b, n.Real(1), 2, b.List({-num_classes}), nullptr);
  const Value ranked =
      is_by_class ? scores : b.Op("max", {scores}, {{"axis", Ints{2}}, {"keep_dims", true}});
  const Chosen chosen = Suppress(
      b, boxes, Transpose(b, ranked, {0, 2, 1}),
      b.List({is_by_class ? count("detections_per_class", 100) : most}), b.List({most}),
      b.Scalar(options["nms_iou_threshold"].AsFloat(), DType::kF32),
      b.Scalar(std::nextafter(options["nms_score_threshold"].AsFloat(), -HUGE_VALF), DType::kF32));

  const auto rows_of = [&](Value x) {
    return b.Op("squeeze", {b.Op("gather", {x, chosen.boxes}, {{"axis", 1}, {"mode", "fill"}})},
                {{"axis", Ints{0}}});
  };
  const int64_t kept = is_by_class ? 1 : std::min(per_box, num_classes);
  Values best = {nullptr, Unsqueeze(b, chosen.classes, 1)};
  if (is_by_class) {
    best[0] = b.Op("gather_elements", {rows_of(scores), best[1]}, {{"axis", 1}, {"mode", "fill"}});
  } else {
    best = b.Ops("top_k", {rows_of(scores)}, {{"k", kept}}, {}, 2);
  }
  // Each output has room for `per_box` entries of each box. By class, they are packed at its start.
  const auto output = [&](Value x, const Ints& shape) {
    const auto rank = static_cast<int>(shape.size());
    const Ints pads = {0, (per_box - kept) * (is_by_class ? most : 1)};
    const Value padded = b.Op("pad", {chosen.Masked(b, b.Cast(x, DType::kF32), rank)},
                              {{"axes", Ints{is_by_class ? 0 : 1}}, {"pads", pads}});
    return Reshape(b, padded, b.List(shape));
  };
  return {output(Expand(b, Unsqueeze(b, rows_of(boxes), 1), b.List({1, kept, 1})), {1, -1, 4}),
          output(best[1], {1, -1}), output(best[0], {1, -1}),
          Reshape(b, chosen.count, b.List({1}))};
}

constexpr Converter kConverters[] = {
    {"NON_MAX_SUPPRESSION_V4", NonMaxSuppression},
    {"NON_MAX_SUPPRESSION_V5", NonMaxSuppression},
    {"TFLite_Detection_PostProcess", DetectionPostProcess},
};

}  // namespace

std::span<const Converter> DetectionConverters() { return kConverters; }

}  // namespace tensord::importer::tflite
