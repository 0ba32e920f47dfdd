// Converters for the quantized operators. Their matmuls and convolutions run in f32, and a note in
// the model's description says so. "Steps" here are quantized values less their zero point: real
// values in units of the scale.
#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "core/element.h"
#include "importers/onnx/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

void NoteFloat(Builder& b) {
  b.Note("this quantized model runs in float, so it is no faster or smaller than a float one");
}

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
  NoteFloat(b);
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
  NoteFloat(b);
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

Values DynamicQuantizeLinear(Node& n, Builder& b, const char* op) {
  NoteFloat(b);
  const Value x = n.Input(0);
  const Value low = b.With("minimum", b.Op("min", {x}), 0);
  const Value span = b.Op("subtract", {b.With("maximum", b.Op("max", {x}), 0), low});
  const Value scale = b.Op(
      "select", {b.With("equal", span, 0), b.Scalar(1, x->dtype), b.With("divide", span, 255)});
  const Value zero = b.Op(op, {b.Op("negative", {low}), scale, b.Scalar(0, DType::kU8)});
  return {b.Op(op, {x, scale, zero}), scale, zero};
}

// `x` less its zero point, which is null, or has one value, or one for each index of `axis`.
Value Steps(Builder& b, Value x, Value zero, int64_t axis) {
  x = AsF32(b, x);
  return zero == nullptr ? x : b.Op("subtract", {x, AlongAxis(b, AsF32(b, zero), axis, x)});
}

// Shapes a scale or zero point of a matmul's left operand so that it broadcasts. A vector has a
// value for each row, and becomes a column; anything else is left as it is.
Value ForRows(Builder& b, Value parameter) {
  if (parameter == nullptr || parameter->shape == Shape{} || parameter->shape == Shape{1})
    return parameter;
  const Value is_vector = b.With("equal", RankOf(b, parameter), 1);
  return AppendAxes(b, parameter, b.Cast(is_vector, DType::kI64));
}

// The greatest magnitude of an 8-bit value less its zero point, and the limit up to which f32 holds
// every integer.
constexpr double kGreatestStep = 255;
constexpr double kExactInF32 = 0x1p24;

// An upper bound on the sum of |weight - zero point| over any one filter, that is, over the weights
// that go into one output value. `axis` indexes the filters, and is 0 or -1. Nullopt if the
// weights' shape is not known.
std::optional<double> FilterBound(Value weights, Value zero, int64_t axis) {
  if (!weights->shape || weights->shape->size() < 2) return std::nullopt;
  const Shape& shape = *weights->shape;
  const auto begin = axis == 0 ? shape.begin() + 1 : shape.end() - 2;
  double terms = 1;
  for (auto extent = begin; extent != (axis == 0 ? shape.end() : begin + 1); ++extent) {
    if (*extent == kDynamic) return std::nullopt;
    terms *= static_cast<double>(*extent);
  }
  const int64_t filters = axis == 0 ? shape.front() : shape.back();
  const bool knows_zero =
      zero == nullptr ||
      (zero->is_constant && (zero->num_elements == 1 || zero->shape == Shape{filters}));
  const double worst = terms * kGreatestStep;
  if (!weights->is_constant || !knows_zero || weights->num_elements == 0 ||
      worst * kGreatestStep <= kExactInF32)
    return worst;

  const auto number = [](Value value, int64_t i) {
    return LoadAs<double>(value->dtype, value->data.get() + i * SizeOf(value->dtype));
  };
  std::vector<double> zeros(filters);
  for (int64_t i = 0; zero != nullptr && i < filters; ++i)
    zeros[i] = number(zero, i % zero->num_elements);
  std::vector<double> sums(filters);
  const int64_t run = axis == 0 ? weights->num_elements / filters : 1;
  for (int64_t i = 0; i < weights->num_elements;) {
    for (int64_t filter = 0; filter < filters; ++filter) {
      for (const int64_t end = i + run; i < end; ++i)
        sums[filter] += std::abs(number(weights, i) - zeros[filter]);
    }
  }
  return std::ranges::max(sums);
}

// Returns multiply(steps) as exact i32, where `multiply` is a matmul or convolution in f32 whose
// weights have the FilterBound `bound`. If a sum could exceed 2^24, the steps are cut into digits
// of fewer bits, each digit is multiplied separately, and the results are added in i32. With no
// bound each digit is one bit, which is exact for sums of up to 65,793 terms.
template <typename Multiply>
Value ExactProduct(Builder& b, Value steps, std::optional<double> bound, Multiply multiply) {
  int bits = 8;
  while (bits > 1 && !(bound && *bound * ((1 << bits) - 1) <= kExactInF32)) bits /= 2;
  Value total = nullptr;
  for (int shift = 0; shift < 8; shift += bits) {
    const Value digit = shift + bits < 8 ? b.With("fmod", steps, 1 << bits) : steps;
    const Value sums = b.Cast(multiply(digit), DType::kI32);
    total = total == nullptr ? sums : b.Op("add", {total, b.With("multiply", sums, 1 << shift)});
    if (digit != steps)
      steps = b.With("multiply", b.Op("subtract", {steps, digit}), 1.0 / (1 << bits));
  }
  return total;
}

Values MatMulInteger(Node& n, Builder& b, const char* op) {
  NoteFloat(b);
  const Value left = Steps(b, n.Input(0), ForRows(b, n.Optional(2)), -1);
  const Value right = Steps(b, n.Input(1), n.Optional(3), -1);
  const std::optional<double> bound = FilterBound(n.Input(1), n.Optional(3), -1);
  // If ExactProduct would need more than two digits, a matmul in i32 is faster.
  if (!bound || *bound * 15 > kExactInF32)
    return {b.Op(op, {b.Cast(left, DType::kI32), b.Cast(right, DType::kI32)})};
  return {ExactProduct(b, left, bound, [&](Value digit) { return b.Op(op, {digit, right}); })};
}

// The steps of a convolution's weights.
Value FilterSteps(Builder& b, Value weights, Value zero) {
  NoteFloat(b);
  if (weights->shape && weights->shape->size() > 4) b.Refuse("over more than 2 spatial axes");
  return Steps(b, weights, zero, 0);
}

Values ConvInteger(Node& n, Builder& b, const char* op) {
  const Value weights = FilterSteps(b, n.Input(1), n.Optional(3));
  const std::optional<double> bound = FilterBound(n.Input(1), n.Optional(3), 0);
  if (bound > kExactInF32) b.Refuse("with filters whose magnitudes may add up to over 2^24");
  return {ExactProduct(b, Steps(b, n.Input(0), n.Optional(2), -1), bound, [&](Value digit) {
    return Convolve(n, b, op, digit, weights, nullptr, {{"winograd", false}});
  })};
}

// Inputs 6 and 7 are the output's scale and zero point.
Value Requantize(Node& n, Builder& b, Value sums, Value x_scale, Value weights_scale) {
  const Value scale = b.Op("multiply", {AsF32(b, x_scale), AsF32(b, weights_scale)});
  const Value steps = b.Op("multiply", {sums, b.Op("divide", {scale, AsF32(b, n.Input(6))})});
  return b.Op("quantize", {steps, b.Scalar(1, DType::kF32), n.Input(7)});
}

Values QLinearMatMul(Node& n, Builder& b, const char* op) {
  NoteFloat(b);
  const Value sums = b.Op(
      op, {Steps(b, n.Input(0), ForRows(b, n.Input(2)), -1), Steps(b, n.Input(3), n.Input(5), -1)});
  return {Requantize(n, b, sums, ForRows(b, n.Input(1)), n.Input(4))};
}

Values QLinearConv(Node& n, Builder& b, const char* op) {
  const Value sums = Convolve(n, b, op, Steps(b, n.Input(0), n.Input(2), -1),
                              FilterSteps(b, n.Input(3), n.Input(5)), AsF32(b, n.Optional(8)));
  return {Requantize(n, b, sums, n.Input(1), AlongAxis(b, n.Input(4), 1, sums))};
}

constexpr Converter kConverters[] = {
    {"ConvInteger", ConvInteger, "conv"},
    {"DequantizeLinear", DequantizeLinear, "dequantize"},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear, "quantize"},
    {"MatMulInteger", MatMulInteger, "matmul"},
    {"QLinearConv", QLinearConv, "conv"},
    {"QLinearMatMul", QLinearMatMul, "matmul"},
    {"QuantizeLinear", QuantizeLinear, "quantize"},
};

}  // namespace

std::span<const Converter> QuantizedConverters() { return kConverters; }

}  // namespace tensord::importer
