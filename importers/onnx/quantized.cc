// Converters for the quantized operators, ONNX's and ONNX Runtime's. One that takes and gives
// levels is written as its float operator between dequantize and quantize, which the daemon fuses.
#include <algorithm>
#include <vector>

#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

Value AsF32(Builder& b, Value x) { return b.Cast(x, DType::kF32); }

// A scale or a zero point for each block, repeated for each element of `x`.
Value OverBlocks(Node& n, Builder& b, Value parameter, Value x) {
  const int64_t axis = n.Int("axis", 1);
  const Value size = b.List({n.Int("block_size")});
  const Value extent = Extent(b, x, axis);
  const Value count = b.Op("divide", {b.Op("add", {extent, b.With("subtract", size, 1)}), size});
  const Value rank = RankOf(b, x);
  const Value is_axis = b.Op("equal", {Iota(b, rank), b.Op("mod", {b.List({axis}), rank})});
  // This reshape is a check: it fails unless there is one parameter for each block.
  const Value table = Reshape(b, parameter, b.Op("select", {is_axis, count, ShapeOf(b, x)}));
  return b.Op("gather", {table, b.Op("divide", {Iota(b, extent), size})}, {{"axis", axis}});
}

Values QuantizeLinear(Node& n, Builder& b, const char* op) {
  n.Ignore({"saturate"});  // For 8-bit floats alone.
  Value zero = n.Optional(2);
  const DType dtype = n.Type("output_dtype", zero != nullptr ? zero->dtype : DType::kU8);
  // Before opset 23 ONNX does not say in which type to divide, and ONNX Runtime uses f32.
  const DType given = n.Input(1)->dtype;
  const DType precision =
      n.Type("precision", n.opset() >= 23 && IsFloat(given) ? given : DType::kF32);
  const Value x = b.Cast(n.Input(0), precision);
  const Value scale = b.Cast(n.Input(1), precision);
  if (n.Int("block_size", 0) <= 0) {
    return {b.Op(op, {x, scale, zero != nullptr ? zero : b.Scalar(0, dtype)},
                 {{"axis", n.Int("axis", 1)}})};
  }

  Value steps = AsF32(b, b.Op("round", {b.Op("divide", {x, OverBlocks(n, b, scale, x)})}));
  if (zero != nullptr) steps = b.Op("add", {steps, OverBlocks(n, b, AsF32(b, zero), x)});
  return {b.Op(op, {steps, b.Scalar(1, DType::kF32), b.Scalar(0, dtype)})};
}

Values DequantizeLinear(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  const Value scale = AsF32(b, n.Input(1));
  const Value zero = n.Optional(2);
  const DType dtype = n.Type("output_dtype", n.Input(1)->dtype);
  if (n.Int("block_size", 0) <= 0)
    return {b.Cast(b.Op(op, {x, scale, zero}, {{"axis", n.Int("axis", 1)}}), dtype)};

  Value steps = AsF32(b, x);
  if (zero != nullptr) steps = b.Op("subtract", {steps, OverBlocks(n, b, AsF32(b, zero), x)});
  return {b.Cast(b.Op("multiply", {steps, OverBlocks(n, b, scale, x)}), dtype)};
}

// The levels, the scale and the zero point.
Values QuantizeDynamically(Builder& b, Value x) {
  const Value low = b.With("minimum", b.Op("min", {x}), 0);
  const Value span = b.Op("subtract", {b.With("maximum", b.Op("max", {x}), 0), low});
  const Value scale = b.Op(
      "select", {b.With("equal", span, 0), b.Scalar(1, x->dtype), b.With("divide", span, 255)});
  const Value zero = b.Op("quantize", {b.Op("negative", {low}), scale, b.Scalar(0, DType::kU8)});
  return {b.Op("quantize", {x, scale, zero}), scale, zero};
}

Values DynamicQuantizeLinear(Node& n, Builder& b, const char* /*op*/) {
  return QuantizeDynamically(b, n.Input(0));
}

// Whether a parameter is sure to have at most `rank` axes, or one value.
bool HasRank(Value parameter, size_t rank) {
  if (parameter == nullptr) return true;
  if (parameter->shape) return parameter->shape->size() <= rank || parameter->shape == Shape{1};
  // DynamicQuantizeLinear and DynamicQuantizeMatMul make scalars.
  return parameter->name.starts_with("DynamicQuantize");
}

// Shapes a scale or zero point of a matmul's left operand so that it broadcasts. A vector has a
// value for each row, and becomes a column; anything else is left as it is.
Value ForRows(Builder& b, Value parameter) {
  if (HasRank(parameter, 0)) return parameter;
  const Value is_vector = b.With("equal", RankOf(b, parameter), 1);
  return AppendAxes(b, parameter, b.Cast(is_vector, DType::kI64));
}

Value ZeroFor(Builder& b, Value x, Value zero) {
  return zero != nullptr ? zero : b.Scalar(0, x->dtype);
}

// `x` less its zero point, which may be null, in the type `dtype`.
Value Steps(Builder& b, Value x, Value zero, DType dtype) {
  return b.Op("subtract", {b.Cast(x, dtype), b.Cast(ZeroFor(b, x, zero), dtype)});
}

// The exact product, in i32.
Value MultiplyLevels(Builder& b, Value left, Value right, Value left_zero, Value right_zero) {
  if (HasRank(left_zero, 0) && HasRank(right_zero, 1)) {
    return b.Op("quantized_matmul",
                {left, right, ZeroFor(b, left, left_zero), ZeroFor(b, right, right_zero)},
                {{"dtype", "i32"}});
  }
  return b.Op("matmul", {Steps(b, left, ForRows(b, left_zero), DType::kI32),
                         Steps(b, right, right_zero, DType::kI32)});
}

Values MatMulInteger(Node& n, Builder& b, const char* /*op*/) {
  return {MultiplyLevels(b, n.Input(0), n.Input(1), n.Optional(2), n.Optional(3))};
}

Values ConvInteger(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  const Value weights = n.Input(1);
  return {Convolve(n, b, op,
                   {x, weights, ZeroFor(b, x, n.Optional(2)), ZeroFor(b, weights, n.Optional(3))},
                   {{"dtype", "i32"}})};
}

// `bias` may be null.
Value ScaleSums(Builder& b, Value sums, Value left_scale, Value right_scale, Value bias) {
  const Value scaled =
      b.Op("multiply", {AsF32(b, sums), b.Op("multiply", {ForRows(b, left_scale), right_scale})});
  return bias != nullptr ? b.Op("add", {scaled, bias}) : scaled;
}

Values MatMulIntegerToFloat(Node& n, Builder& b, const char* /*op*/) {
  const Value sums = MultiplyLevels(b, n.Input(0), n.Input(1), n.Optional(4), n.Optional(5));
  const Value y =
      ScaleSums(b, sums, AsF32(b, n.Input(2)), AsF32(b, n.Input(3)), AsF32(b, n.Optional(6)));
  return {b.Cast(y, n.Input(2)->dtype)};
}

Values DynamicQuantizeMatMul(Node& n, Builder& b, const char* /*op*/) {
  const Values left = QuantizeDynamically(b, n.Input(0));
  const Value sums = MultiplyLevels(b, left[0], n.Input(1), left[2], n.Optional(3));
  return {ScaleSums(b, sums, left[1], n.Input(2), n.Optional(4))};
}

// The real values of the levels `x`. The scale and the zero point are the inputs from `parameters`
// on. If they are vectors they go along `axis`, and otherwise they broadcast.
Value Real(Node& n, Builder& b, Value x, int parameters, int64_t axis = 1) {
  const Value scale = AsF32(b, n.Input(parameters));
  const Value zero = n.Optional(parameters + 1);
  const auto is_matrix = [](Value value) {
    return value != nullptr && value->shape && value->shape->size() > 1;
  };
  if (!is_matrix(n.Input(parameters)) && !is_matrix(zero))
    return b.Op("dequantize", {x, scale, zero}, {{"axis", axis}});
  return b.Op("multiply", {Steps(b, x, zero, DType::kF32), scale});
}

// The same, for the three inputs from `first` on.
Value RealInput(Node& n, Builder& b, int first, int64_t axis = 1) {
  return Real(n, b, n.Input(first), first + 1, axis);
}

// With no zero point, the levels have the type of `like`.
Value Levels(Node& n, Builder& b, Value real, int parameters, Value like) {
  return b.Op("quantize",
              {real, AsF32(b, n.Input(parameters)), ZeroFor(b, like, n.Optional(parameters + 1))});
}

// A bias of i32, in the units of the products of inputs 0 and 3. It may be null.
Value RealBias(Node& n, Builder& b, Value bias) {
  if (bias == nullptr) return nullptr;
  const Value scale = b.Op("multiply", {AsF32(b, n.Input(1)), AsF32(b, n.Input(4))});
  return b.Op("multiply", {b.Op("cast", {bias}, {{"dtype", "f32"}}), scale});
}

Values QLinearMatMul(Node& n, Builder& b, const char* op) {
  const Value real = b.Op(op, {RealInput(n, b, 0, -2), RealInput(n, b, 3, -1)});
  return {Levels(n, b, real, 6, n.Input(0))};
}

Values QLinearConv(Node& n, Builder& b, const char* op) {
  if (n.Input(3)->shape.value_or(Shape()).size() > 4) b.Refuse("over more than 2 spatial axes");
  const Value real = Convolve(
      n, b, op, {RealInput(n, b, 0), RealInput(n, b, 3, 0), RealBias(n, b, n.Optional(8))});
  return {Levels(n, b, real, 6, n.Input(0))};
}

Values QGemm(Node& n, Builder& b, const char* op) {
  const auto operand = [&](int first, const char* transposed) {
    const bool is_transposed = n.Flag(transposed);
    const Value real = RealInput(n, b, first, is_transposed ? 0 : 1);
    return is_transposed ? b.Op("transpose", {real}) : real;
  };
  Value real =
      b.Op(op, {operand(0, "transA"), operand(3, "transB"), RealBias(n, b, n.Optional(6))});
  if (const double alpha = n.Float("alpha", 1); alpha != 1) real = b.With("multiply", real, alpha);
  return {n.Optional(7) != nullptr ? Levels(n, b, real, 7, n.Input(0)) : real};
}

Values QLinearBinary(Node& n, Builder& b, const char* op) {
  return {Levels(n, b, b.Op(op, {RealInput(n, b, 0), RealInput(n, b, 3)}), 6, n.Input(0))};
}

Values QLinearWhere(Node& n, Builder& b, const char* op) {
  const Value real = b.Op(op, {n.Input(0), RealInput(n, b, 1), RealInput(n, b, 4)});
  return {Levels(n, b, real, 7, n.Input(1))};
}

Values QLinearConcat(Node& n, Builder& b, const char* op) {
  Values parts = {RealInput(n, b, 2)};
  for (int first = 5; n.Optional(first) != nullptr; first += 3)
    parts.push_back(RealInput(n, b, first));
  return {Levels(n, b, b.Op(op, parts, {{"axis", n.Int("axis")}}), 0, n.Input(2))};
}

// `op` is the ONNX operator of one input that it quantizes, and whose attributes it has.
Values QLinearUnary(Node& n, Builder& b, const char* op) {
  if (n.Flag("channels_last")) b.Refuse("with channels_last");
  const Value like = n.Input(0);
  Node real = n.WithInput(RealInput(n, b, 0), n.Int("opset", n.opset()));
  const Converter& converter = *FindConverter(op);
  const Value result = converter.convert(real, b, converter.op)[0];
  real.RefuseUnread();
  n.IgnoreAll();
  return {Levels(n, b, result, 3, like)};
}

constexpr Converter kConverters[] = {
    {"ConvInteger", ConvInteger, "quantized_conv"},
    {"DequantizeLinear", DequantizeLinear, "dequantize"},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"MatMulInteger", MatMulInteger},
    {"QLinearConv", QLinearConv, "conv"},
    {"QLinearMatMul", QLinearMatMul, "matmul"},
    {"QuantizeLinear", QuantizeLinear, "quantize"},
};

constexpr Converter kMicrosoftConverters[] = {
    {"DequantizeLinear", DequantizeLinear, "dequantize"},
    {"DynamicQuantizeLSTM", QuantizedLstm, "lstm"},
    {"DynamicQuantizeMatMul", DynamicQuantizeMatMul},
    {"MatMulIntegerToFloat", MatMulIntegerToFloat},
    {"QGemm", QGemm, "matmul"},
    {"QLinearAdd", QLinearBinary, "add"},
    {"QLinearAveragePool", QLinearUnary, "AveragePool"},
    {"QLinearConcat", QLinearConcat, "concat"},
    {"QLinearGlobalAveragePool", QLinearUnary, "GlobalAveragePool"},
    {"QLinearLeakyRelu", QLinearUnary, "LeakyRelu"},
    {"QLinearMul", QLinearBinary, "multiply"},
    {"QLinearSigmoid", QLinearUnary, "Sigmoid"},
    {"QLinearSoftmax", QLinearUnary, "Softmax"},
    {"QLinearWhere", QLinearWhere, "select"},
    {"QuantizeLinear", QuantizeLinear, "quantize"},
};

}  // namespace

std::span<const Converter> QuantizedConverters() { return kConverters; }
std::span<const Converter> MicrosoftConverters() { return kMicrosoftConverters; }

}  // namespace tensord::importer
