// Converters for the operators that choose elements by their positions.
#include "importers/onnx/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

Values Gather(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0), n.Input(1)}, {{"axis", n.Int("axis", 0)}})};
}

// A bool [rows, columns] whose element [i, j] is comparison(j, i + k). It broadcasts two vectors,
// so only the result takes memory for each element.
Value CompareWithDiagonal(Builder& b, const char* comparison, Value rows, Value columns, Value k) {
  // The limit keeps i + k from overflowing.
  const Value offset = b.Op("minimum", {b.Cast(k, DType::kI64), columns});
  return b.Op(comparison,
              {Iota(b, columns), b.Op("add", {Unsqueeze(b, Iota(b, rows), 1), offset})});
}

// Resolves negative indices, which count from the end.
Value FromTheEnd(Builder& b, Value indices, Value extents) {
  return b.Op("select", {b.With("less", indices, 0), b.Op("add", {indices, extents}), indices});
}

// Flattens the indexed axes of the data into one, and turns each row of indices into a position
// along it, for a plain gather.
Values GatherNd(Node& n, Builder& b, const char* op) {
  const Value data = n.Input(0);
  const Value indices = b.Cast(n.Input(1), DType::kI64);
  const int64_t batch_axes = n.Int("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= kMaxRank) return {n.Invalid("batch_dims is out of range")};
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
  return {b.Op(op, {Reshape(b, data, Join(b, {rows, rest})), positions})};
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
    {"CumProd", Cumulative, "cumprod"},
    {"CumSum", Cumulative, "cumsum"},
    {"EyeLike", EyeLike},
    {"Gather", Gather, "gather"},
    {"GatherElements", Gather, "gather_elements"},
    {"GatherND", GatherNd, "gather"},
    {"NonMaxSuppression", NonMaxSuppression, "nms"},
    {"OneHot", OneHot},
    {"TopK", TopK, "top_k"},
    {"Trilu", Trilu},
};

}  // namespace

std::span<const Converter> IndexingConverters() { return kConverters; }

}  // namespace tensord::importer
