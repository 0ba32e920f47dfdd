#include "importers/common/compose.h"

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

Value SliceAxis(Builder& b, Value x, int64_t axis, Value start, Value end) {
  return b.Op("slice", {x}, {{"axes", Ints{axis}}},
              {{"starts", start != nullptr ? start : b.List({0})},
               {"ends", end != nullptr ? end : b.List({INT64_MAX})}});
}

Value Reverse(Builder& b, Value x, int64_t axis) {
  return b.Op(
      "slice", {x},
      {{"axes", Ints{axis}}, {"starts", Ints{-1}}, {"ends", Ints{INT64_MIN}}, {"steps", Ints{-1}}});
}

Value Transpose(Builder& b, Value x, const Ints& axes) {
  return b.Op("transpose", {x}, {{"axes", axes}});
}

Value SwapLastAxes(Builder& b, Value x) {
  const Value axes = Iota(b, RankOf(b, x));
  const auto part = [&](int64_t start, int64_t end) {
    return b.Op("slice", {axes}, {{"starts", Ints{start}}, {"ends", Ints{end}}});
  };
  const Value order = Join(b, {part(0, -2), part(-1, kMaxRank), part(-2, -1)});
  return b.Op("transpose", {x}, {}, {{"axes", order}});
}

Value Expand(Builder& b, Value x, Value shape) {
  return b.Op("expand", {x}, {}, {{"shape", shape}});
}

Value TruePositions(Builder& b, Value mask) {
  const Values found = b.Ops("nonzero", {b.Cast(mask, DType::kBool)}, {}, {}, 2);
  return SliceAxis(b, found[0], 0, nullptr, found[1]);
}

Value NonZeroCoordinates(Builder& b, Value x) {
  const Value shape = ShapeOf(b, x);
  const Value positions = TruePositions(b, Reshape(b, b.Cast(x, DType::kBool), Product(b, shape)));
  const Value extents = b.With("maximum", shape, 1);
  const Value strides =
      b.Op("cumprod", {extents}, {{"axis", 0}, {"exclusive", true}, {"reverse", true}});
  return b.Op("mod",
              {b.Op("divide", {positions, Unsqueeze(b, strides, 1)}), Unsqueeze(b, extents, 1)});
}

// It broadcasts two vectors, so only the result takes memory for each element.
Value CompareWithDiagonal(Builder& b, const char* comparison, Value rows, Value columns, Value k) {
  // The limit keeps i + k from overflowing.
  const Value offset = b.Op("minimum", {b.Cast(k, DType::kI64), columns});
  return b.Op(comparison,
              {Iota(b, columns), b.Op("add", {Unsqueeze(b, Iota(b, rows), 1), offset})});
}

Value FromTheEnd(Builder& b, Value indices, Value extents) {
  return b.Op("select", {b.With("less", indices, 0), b.Op("add", {indices, extents}), indices});
}

// Flattens the indexed axes of the data into one, and turns each row of indices into a position
// along it, for a plain gather.
Value GatherSlices(Builder& b, Value data, Value indices, int64_t batch_axes) {
  indices = b.Cast(indices, DType::kI64);
  const Value depth = Extent(b, indices, -1);
  const Value inner = ShapeOf(b, data, batch_axes);
  const Value extents = b.Op("slice", {inner}, {{"starts", Ints{0}}}, {{"ends", depth}});
  const Value rest = b.Op("slice", {inner}, {{"ends", Ints{kMaxRank}}}, {{"starts", depth}});

  const Value checked = b.Op("check_indices", {indices}, {}, {{"extents", extents}});
  const Value later = CompareWithDiagonal(b, "greater", depth, depth, b.List({0}));
  const Value strides =
      b.Op("prod", {b.Op("select", {later, extents, b.List({1})})}, {{"axis", Ints{1}}});
  Value positions = b.Op("sum", {b.Op("multiply", {FromTheEnd(b, checked, extents), strides})},
                         {{"axis", Ints{-1}}});
  Value rows = Product(b, extents);
  if (batch_axes > 0) {
    const Value batch = ShapeOf(b, data, 0, batch_axes);
    const Value starts = Reshape(b, b.Op("multiply", {Iota(b, Product(b, batch)), rows}), batch);
    // This reshape is a check: it fails unless the indices have the data's batch extents. Without
    // it, the add below would broadcast.
    positions = Reshape(b, positions, Join(b, {batch, ShapeOf(b, positions, batch_axes)}));
    const Value more = RankOf(b, positions);
    positions = b.Op(
        "add", {positions, AppendAxes(b, starts, b.Op("subtract", {more, b.List({batch_axes})}))});
    rows = b.Op("multiply", {rows, Product(b, batch)});
  }
  // The indices have been checked.
  return b.Op("gather", {Reshape(b, data, Join(b, {rows, rest})), positions}, {{"mode", "fill"}});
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
