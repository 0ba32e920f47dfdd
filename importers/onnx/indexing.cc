// Converters for the operators that choose elements by their positions.
#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

Values Gather(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0), n.Input(1)}, {{"axis", n.Int("axis", 0)}})};
}

Values GatherNd(Node& n, Builder& b, const char* /*op*/) {
  const int64_t batch_axes = n.Int("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= kMaxRank) return {n.Invalid("batch_dims is out of range")};
  return {GatherSlices(b, n.Input(0), n.Input(1), batch_axes)};
}

Values NonZero(Node& n, Builder& b, const char* /*op*/) {
  return {NonZeroCoordinates(b, n.Input(0))};
}

Values Compress(Node& n, Builder& b, const char* op) {
  const Value x =
      n.Has("axis") ? n.Input(0) : Reshape(b, n.Input(0), Product(b, ShapeOf(b, n.Input(0))));
  return {b.Op(op, {x, TruePositions(b, n.Input(1))}, {{"axis", n.Int("axis", 0)}})};
}

Values Scatter(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  const std::string reduction = n.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  Attributes attributes = {{"reduction", reduction == "mul"    ? "multiply"
                                         : reduction == "mean" ? "add"
                                                               : reduction}};
  if (std::string_view(op) == "scatter_elements") attributes["axis"] = n.Int("axis", 0);
  if (reduction != "mean") return {b.Op(op, {x, n.Input(1), n.Input(2)}, attributes)};
  // The value that was there counts as one of the terms.
  const DType wide = IsFloat(x->dtype) ? Widen(b, x)->dtype : DType::kI64;
  const auto ones = [&](Value like) { return Expand(b, b.Scalar(1, wide), ShapeOf(b, like)); };
  const Value sums = b.Op(op, {b.Cast(x, wide), n.Input(1), b.Cast(n.Input(2), wide)}, attributes);
  const Value counts = b.Op(op, {ones(x), n.Input(1), ones(n.Input(2))}, attributes);
  // A mean of integers is rounded down.
  const Value whole = IsFloat(wide) ? sums : b.Op("subtract", {sums, b.Op("mod", {sums, counts})});
  return {b.Cast(b.Op("divide", {whole, counts}), x->dtype)};
}

// Writes each batch member's updates into its cache, from its own index on.
Values TensorScatter(Node& n, Builder& b, const char* op) {
  const Value cache = n.Input(0);
  const Value update = n.Input(1);
  const int64_t axis = n.Int("axis", -2);
  Value indices = AlongAxis(b, Iota(b, Extent(b, update, axis)), axis, update);
  if (const Value starts = n.Optional(2))
    indices = b.Op("add", {indices, AlongAxis(b, starts, 0, update)});
  if (n.Choice("mode", {"linear", "circular"}) == "circular")
    indices = b.Op("mod", {indices, Extent(b, cache, axis)});
  return {b.Op(op, {cache, Expand(b, indices, ShapeOf(b, update)), update}, {{"axis", axis}})};
}

Values ReverseSequence(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  const int64_t axis = n.Int("time_axis", 0);
  const Value times = AlongAxis(b, Iota(b, Extent(b, x, axis)), axis, x);
  const Value lengths = AlongAxis(b, n.Input(1), n.Int("batch_axis", 1), x);
  const Value mirrored = b.Op("subtract", {b.With("subtract", lengths, 1), times});
  const Value indices = b.Op("select", {b.Op("less", {times, lengths}), mirrored, times});
  return {b.Op(op, {x, Expand(b, indices, ShapeOf(b, x))}, {{"axis", axis}})};
}

Values OneHot(Node& n, Builder& b, const char* /*op*/) {
  const int64_t axis = n.Int("axis", -1);
  const Value depth = Reshape(b, b.Cast(n.Input(1), DType::kI64), b.List({}));
  Value indices = Unsqueeze(b, b.Cast(n.Input(0), DType::kI64), axis);
  if (n.opset() >= 11) indices = FromTheEnd(b, indices, depth);
  const Value is_hot = b.Op("equal", {indices, AlongAxis(b, Iota(b, depth), axis, indices)});
  const Values off_and_on = b.Ops("split", {n.Input(2)}, {{"parts", 2}}, {}, 2);
  return {b.Op("select", {is_hot, off_and_on[1], off_and_on[0]})};
}

Values Trilu(Node& n, Builder& b, const char* /*op*/) {
  const Value x = n.Input(0);
  const Value diagonal = n.Optional(1) != nullptr ? n.Input(1) : b.List({0});
  const char* comparison = n.Flag("upper", true) ? "greater_equal" : "less_equal";
  const Value kept =
      CompareWithDiagonal(b, comparison, Extent(b, x, -2), Extent(b, x, -1), diagonal);
  return {b.Op("select", {kept, x, b.Scalar(0, x->dtype)})};
}

Values Cumulative(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  return {b.Op(op, {x},
               {{"exclusive", n.Flag("exclusive")},
                {"reverse", n.Flag("reverse")},
                {"dtype", DTypeName(x->dtype)}},
               {{"axis", n.Input(1)}})};
}

Values EyeLike(Node& n, Builder& b, const char* /*op*/) {
  const Value x = n.Input(0);
  const Value ones =
      CompareWithDiagonal(b, "equal", Extent(b, x, 0), Extent(b, x, 1), b.List({n.Int("k", 0)}));
  return {b.Cast(ones, n.Type("dtype", x->dtype))};
}

Values TopK(Node& n, Builder& b, const char* op) {
  n.Ignore({"sorted"});
  return b.Ops(op, {n.Input(0)},
               {{"axis", n.Int("axis", -1)}, {"largest", n.Flag("largest", true)}},
               {{"k", n.InputOrList(1, "k")}}, 2);
}

Values NonMaxSuppression(Node& n, Builder& b, const char* op) {
  const auto given = [&](int index, Value otherwise) {
    const Value value = n.Optional(index);
    return value != nullptr && FloatsOf(value) != Floats{} ? value : otherwise;
  };
  return {b.Ops(op, {n.Input(0), n.Input(1)}, {{"centers", n.Flag("center_point_box")}},
                {{"max_per_class", given(2, b.List({0}))},
                 {"iou_threshold", given(3, b.List({0}))},
                 {"score_threshold", given(4, nullptr)}},
                2)[0]};
}

constexpr Converter kConverters[] = {
    {"Compress", Compress, "gather"},
    {"CumProd", Cumulative, "cumprod"},
    {"CumSum", Cumulative, "cumsum"},
    {"EyeLike", EyeLike},
    {"Gather", Gather, "gather"},
    {"GatherElements", Gather, "gather_elements"},
    {"GatherND", GatherNd},
    {"NonMaxSuppression", NonMaxSuppression, "nms"},
    {"NonZero", NonZero},
    {"OneHot", OneHot},
    {"ReverseSequence", ReverseSequence, "gather_elements"},
    {"Scatter", Scatter, "scatter_elements"},
    {"ScatterElements", Scatter, "scatter_elements"},
    {"ScatterND", Scatter, "scatter_nd"},
    {"TensorScatter", TensorScatter, "scatter_elements"},
    {"TopK", TopK, "top_k"},
    {"Trilu", Trilu},
};

}  // namespace

std::span<const Converter> IndexingConverters() { return kConverters; }

}  // namespace tensord::importer
