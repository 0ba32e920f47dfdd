#include "importers/onnx/compose.h"

#include <algorithm>

namespace tensord::importer {

Value ShapeOf(Builder& b, Value x, int64_t start, int64_t end) {
  Attributes attributes;
  if (start != 0) attributes["start"] = start;
  if (end < kMaxRank) attributes["end"] = end;
  return b.Op("shape", {x}, attributes);
}

Value Extent(Builder& b, Value x, int64_t axis) {
  return ShapeOf(b, x, axis, axis == -1 || axis >= kMaxRank ? INT64_MAX : axis + 1);
}

Value RankOf(Builder& b, Value x) { return ShapeOf(b, ShapeOf(b, x)); }

Value Product(Builder& b, Value numbers) { return b.Op("prod", {numbers}, {{"keep_dims", true}}); }

Value Iota(Builder& b, Value limit, Value start) {
  return b.Op("range", {}, {{"delta", 1.0}},
              {{"start", start != nullptr ? start : b.List({0})}, {"limit", limit}});
}

Value Join(Builder& b, const Values& lists) { return b.Op("concat", lists); }

Value Reshape(Builder& b, Value x, Value shape) {
  return b.Op("reshape", {x}, {}, {{"shape", shape}});
}

Value Unsqueeze(Builder& b, Value x, int64_t axis) {
  return b.Op("expand_dims", {x}, {{"axis", Ints{axis}}});
}

Value AppendAxes(Builder& b, Value x, Value count) {
  const Value ones = b.Op("expand", {b.List({1})}, {}, {{"shape", count}});
  return Reshape(b, x, Join(b, {ShapeOf(b, x), ones}));
}

Value AlongAxis(Builder& b, Value vector, int64_t axis, Value like) {
  if (axis == -1) return vector;
  // The clamp keeps a wild axis from overflowing; it stays out of range.
  const int64_t next = std::clamp<int64_t>(axis, -2 * kMaxRank, 2 * kMaxRank) + 1;
  return AppendAxes(
      b, vector, axis < 0 ? b.List({-next}) : b.Op("subtract", {RankOf(b, like), b.List({next})}));
}

Value Widen(Builder& b, Value x) {
  const bool is_narrow = x != nullptr && (x->dtype == DType::kF16 || x->dtype == DType::kBF16);
  return is_narrow ? b.Cast(x, DType::kF32) : x;
}

Value SafeFactor(Builder& b, Value greatest) {
  const bool is_f64 = greatest->dtype == DType::kF64;
  const double limit = is_f64 ? 0x1p400 : 0x1p40;
  const double factor = is_f64 ? 0x1p600 : 0x1p88;
  const auto number = [&](double value) { return b.Scalar(value, greatest->dtype); };
  const Value unless_large =
      b.Op("select", {b.With("less", greatest, 1 / limit), number(factor), number(1)});
  return b.Op("select", {b.With("greater", greatest, limit), number(1 / factor), unless_large});
}

}  // namespace tensord::importer
