// Converters for the Reduce family, and for the other operators that work along an axis, such as
// ArgMax and Softmax.
#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

// Applies reductions with a node's settings.
class Reducer {
 public:
  Reducer(Node& n, Builder& b)
      : b_(b), axes_(n.InputOrList(1, "axes")), keep_dims_(n.Flag("keepdims", true)) {
    // To tensord, an empty list is no axes, and an absent one is all.
    if (n.Flag("noop_with_empty_axes")) {
      if (axes_ == nullptr) axes_ = b.List({});
    } else if (IntsOf(axes_) == Ints{}) {
      axes_ = nullptr;
    } else if (axes_ != nullptr && !axes_->is_constant) {
      const Value list = Reshape(b, axes_, Product(b, ShapeOf(b, axes_)));
      const Value is_empty = b.Cast(b.With("equal", ShapeOf(b, list), 0), DType::kI64);
      axes_ = Join(b, {list, Iota(b, b.Op("multiply", {is_empty, RankOf(b, n.Input(0))}))});
    }
  }

  Value operator()(const char* op, Value x, bool keep_dims = false) const {
    return b_.Op(op, {x}, {{"keep_dims", keep_dims || keep_dims_}}, {{"axis", axes_}});
  }

 private:
  Builder& b_;
  Value axes_;
  bool keep_dims_;
};

Value AsFloat(Builder& b, Value x) {
  return IsFloat(x->dtype) ? Widen(b, x) : b.Cast(x, DType::kF64);
}

Values Reduce(Node& n, Builder& b, const char* op) { return {Reducer(n, b)(op, n.Input(0))}; }

Values ReduceL1(Node& n, Builder& b, const char* op) {
  return {Reducer(n, b)(op, b.Op("abs", {n.Input(0)}))};
}

Values ReduceL2(Node& n, Builder& b, const char* op) {
  const Reducer reduce(n, b);
  const DType dtype = n.Input(0)->dtype;
  const Value x = AsFloat(b, n.Input(0));
  if (dtype == DType::kF16 || !IsFloat(dtype))
    return {b.Cast(b.Op("sqrt", {reduce(op, x)}), dtype)};
  // The squares of the other types can overflow or vanish.
  const Value factor = SafeFactor(b, reduce("max", b.Op("abs", {x}), true));
  const Value norm = b.Op("sqrt", {reduce(op, b.Op("multiply", {x, factor}))});
  return {b.Cast(b.Op("divide", {norm, Reshape(b, factor, ShapeOf(b, norm))}), dtype)};
}

Values ReduceLogSum(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  return {b.Cast(b.Op("log", {Reducer(n, b)(op, AsFloat(b, x))}), x->dtype)};
}

Values ReduceLogSumExp(Node& n, Builder& b, const char* op) {
  const Reducer reduce(n, b);
  const Value x = AsFloat(b, n.Input(0));
  // Taking out the greatest value keeps exp from overflowing.
  const Value most = reduce("max", x, true);
  const Value shift = b.Op("select", {b.Op("is_inf", {most}), b.Scalar(0, x->dtype), most});
  const Value log = b.Op("log", {reduce(op, b.Op("exp", {b.Op("subtract", {x, shift})}))});
  return {b.Cast(b.Op("add", {log, Reshape(b, shift, ShapeOf(b, log))}), n.Input(0)->dtype)};
}

// log(sum(exp(x))), where the greatest x along the axes is 0. The terms that are exactly 1 are
// counted separately, and log1p is used, so that small terms are not lost.
Value LogOfShiftedSum(Builder& b, Value x, const Attributes& along) {
  const Value is_greatest = b.With("equal", x, 0);
  const Value others = b.Op("select", {is_greatest, b.Scalar(0, x->dtype), b.Op("exp", {x})});
  const Value ties = b.With("subtract", b.Op("sum", {b.Cast(is_greatest, x->dtype)}, along), 1);
  return b.Op("log1p", {b.Op("add", {b.Op("sum", {others}, along), ties})});
}

// The node that makes `x`, if its operator is `op` and it has no computed attribute; else null.
const Graph::Node* Maker(Builder& b, Value x, std::string_view op) {
  const Graph::Node* node = x->node ? &b.graph().nodes[*x->node] : nullptr;
  return node != nullptr && node->op == op && node->computed.empty() ? node : nullptr;
}

// Recognises log(sum(exp(x - max(x)))), as log-softmax is spelled out, to compute it accurately.
Values Log(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  const Graph::Node* sum = Maker(b, x, "sum");
  const Value shifted = sum != nullptr && Maker(b, x->inputs[0], "exp") != nullptr
                            ? x->inputs[0]->inputs[0]
                            : nullptr;
  if (shifted == nullptr || Maker(b, shifted, "subtract") == nullptr) return {b.Op(op, {x})};
  const Graph::Node* max = Maker(b, shifted->inputs[1], "max");
  if (max == nullptr || max->inputs[0] != shifted->inputs[0]->name) return {b.Op(op, {x})};
  const Attributes along = sum->attributes;
  Attributes keeping = along;
  keeping["keep_dims"] = true;
  if (max->attributes != keeping) return {b.Op(op, {x})};
  return {b.Cast(LogOfShiftedSum(b, Widen(b, shifted), along), x->dtype)};
}

Values ArgReduce(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0)},
               {{"axis", n.Int("axis", 0)},
                {"keep_dims", n.Flag("keepdims", true)},
                {"last_index", n.Flag("select_last_index")},
                {"dtype", "i64"}})};
}

Value Hardmax(Builder& b, Value x, int64_t axis) {
  const Value index = b.Op("argmax", {x}, {{"axis", axis}, {"keep_dims", true}, {"dtype", "i64"}});
  const Value indices = AlongAxis(b, Iota(b, Extent(b, x, axis)), axis, x);
  return b.Cast(b.Op("equal", {index, indices}), x->dtype);
}

// ONNX's own results have the powers and their sum rounded to f16, and its tests tell the
// difference. So they are rounded here too, but only within the normal range of f16.
Value SoftmaxOfF16(Builder& b, Value narrow, int64_t axis) {
  const Attributes along = {{"axis", Ints{axis}}, {"keep_dims", true}};
  const auto round_if = [&](Value condition, Value x) {
    return b.Op("select", {condition, Widen(b, b.Cast(x, DType::kF16)), x});
  };
  const Value most = Widen(b, b.Op("max", {narrow}, along));
  const Value exact = b.Op("exp", {b.Op("subtract", {Widen(b, narrow), most})});
  const Value powers = round_if(b.With("greater", exact, 0x1p-14), exact);
  const Value sum = b.Op("sum", {powers}, along);
  return b.Cast(b.Op("divide", {powers, round_if(b.With("less", sum, 65504), sum)}), DType::kF16);
}

// Also converts Hardmax, for which `op` is null.
Values Softmax(Node& n, Builder& b, const char* op) {
  const auto along = [&](Value x, int64_t axis) {
    if (op == nullptr) return Hardmax(b, x, axis);
    return op == std::string_view("softmax") ? SoftmaxAlong(b, x, axis)
                                             : b.Op(op, {x}, {{"axis", axis}});
  };
  const Value x = n.Input(0);
  const int64_t axis = n.Int("axis", n.opset() < 13 ? 1 : -1);
  if (n.opset() >= 13 || axis == -1) return {along(x, axis)};
  // Before opset 13, it spans all the axes from that one on.
  return {Reshape(b, along(b.Op("flatten", {x}, {{"axis", axis}}), -1), ShapeOf(b, x))};
}

constexpr Converter kConverters[] = {
    {"ArgMax", ArgReduce, "argmax"},
    {"ArgMin", ArgReduce, "argmin"},
    {"Hardmax", Softmax},
    {"Log", Log, "log"},
    {"LogSoftmax", Softmax, "log_softmax"},
    {"ReduceL1", ReduceL1, "sum"},
    {"ReduceL2", ReduceL2, "sum_square"},
    {"ReduceLogSum", ReduceLogSum, "sum"},
    {"ReduceLogSumExp", ReduceLogSumExp, "sum"},
    {"ReduceMax", Reduce, "max"},
    {"ReduceMean", Reduce, "mean"},
    {"ReduceMin", Reduce, "min"},
    {"ReduceProd", Reduce, "prod"},
    {"ReduceSum", Reduce, "sum"},
    {"ReduceSumSquare", Reduce, "sum_square"},
    {"Softmax", Softmax, "softmax"},
};

}  // namespace

Value SoftmaxAlong(Builder& b, Value x, int64_t axis) {
  return x->dtype == DType::kF16 ? SoftmaxOfF16(b, x, axis)
                                 : b.Op("softmax", {x}, {{"axis", axis}});
}

std::span<const Converter> ReductionConverters() { return kConverters; }

}  // namespace tensord::importer
