// Quantized operators. The products run in f32, and the model's description says so.
#include "client/onnx/compose.h"
#include "client/onnx/converters.h"

namespace tensord::importer {
namespace {

void NoteFloat(Builder& b) {
  b.Note("this quantized model runs in float, so it is no faster or smaller than a float one");
}

Value AsF32(Builder& b, Value x) { return b.Cast(x, DType::kF32); }

// A scale or a zero point, shaped to broadcast against `x`.
Value Spread(Node& n, Builder& b, Value parameter, Value x) {
  const int64_t axis = n.Int("axis", 1);
  const int64_t block = n.Int("block_size", 0);
  if (block > 0) {
    const Value blocks = b.Op("divide", {Iota(b, Extent(b, x, axis)), b.List({block})});
    return b.Op("gather", {parameter, blocks}, {{"axis", axis}});
  }
  if (parameter->shape == Shape{} || parameter->shape == Shape{1})
    return Reshape(b, parameter, b.List({}));
  return AlongAxis(b, parameter, axis, x);
}

Values QuantizeLinear(Node& n, Builder& b, const char* op) {
  NoteFloat(b);
  n.Ignore({"saturate"});  // For 8-bit floats alone.
  const Value scale = n.Input(1);
  Value zero = n.Optional(2);
  const DType dtype = n.Type("output_dtype", zero != nullptr ? zero->dtype : DType::kU8);
  const DType precision = n.Type("precision", IsFloat(scale->dtype) ? scale->dtype : DType::kF32);
  if (zero == nullptr)
    zero = b.Op("expand", {b.Scalar(0, dtype)}, {}, {{"shape", ShapeOf(b, scale)}});
  const Value x = b.Cast(n.Input(0), precision);
  if (precision == DType::kF32 && n.Int("block_size", 0) == 0)
    return {b.Op(op, {x, AsF32(b, scale), zero}, {{"axis", n.Int("axis", 1)}})};

  const Value ratio = b.Op("divide", {x, Spread(n, b, b.Cast(scale, precision), x)});
  const Value steps =
      b.Op("add", {AsF32(b, b.Op("round", {ratio})), Spread(n, b, AsF32(b, zero), x)});
  return {b.Op(op, {steps, b.Scalar(1, DType::kF32), b.Scalar(0, dtype)})};
}

Values DequantizeLinear(Node& n, Builder& b, const char* op) {
  NoteFloat(b);
  const Value x = n.Input(0);
  const Value scale = AsF32(b, n.Input(1));
  const Value zero = n.Optional(2);
  const DType dtype = n.Type("output_dtype", n.Input(1)->dtype);
  if (n.Int("block_size", 0) == 0)
    return {b.Cast(b.Op(op, {x, scale, zero}, {{"axis", n.Int("axis", 1)}}), dtype)};

  Value steps = AsF32(b, x);
  if (zero != nullptr) steps = b.Op("subtract", {steps, Spread(n, b, AsF32(b, zero), x)});
  return {b.Cast(b.Op("multiply", {steps, Spread(n, b, scale, x)}), dtype)};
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

// A parameter of a product's left side is a scalar, a vector for the rows, or broadcasts as it is.
Value ForRows(Builder& b, Value parameter) {
  if (parameter == nullptr || parameter->shape == Shape{} || parameter->shape == Shape{1})
    return parameter;
  const Value is_vector = b.With("equal", RankOf(b, parameter), 1);
  return AppendAxes(b, parameter, b.Cast(is_vector, DType::kI64));
}

Value ProductOfSteps(Builder& b, Value left, Value left_zero, Value right, Value right_zero) {
  NoteFloat(b);
  return b.Op("matmul",
              {Steps(b, left, ForRows(b, left_zero), -1), Steps(b, right, right_zero, -1)});
}

Value ConvolveSteps(Node& n, Builder& b, Value x_zero, Value weights, Value weights_zero,
                    Value bias) {
  NoteFloat(b);
  if (weights->shape && weights->shape->size() > 4) b.Refuse("over more than 2 spatial axes");
  return Convolve(n, b, "conv", Steps(b, n.Input(0), x_zero, -1),
                  Steps(b, weights, weights_zero, 0), AsF32(b, bias));
}

Value AsI32(Builder& b, Value x) { return b.Cast(b.Op("round", {x}), DType::kI32); }

Values MatMulInteger(Node& n, Builder& b, const char* /*op*/) {
  return {AsI32(b, ProductOfSteps(b, n.Input(0), n.Optional(2), n.Input(1), n.Optional(3)))};
}

Values ConvInteger(Node& n, Builder& b, const char* /*op*/) {
  return {AsI32(b, ConvolveSteps(n, b, n.Optional(2), n.Input(1), n.Optional(3), nullptr))};
}

// Inputs 6 and 7 are the output's scale and zero point.
Value Requantize(Node& n, Builder& b, Value sums, Value x_scale, Value weights_scale) {
  const Value scale = b.Op("multiply", {AsF32(b, x_scale), AsF32(b, weights_scale)});
  const Value steps = b.Op("multiply", {sums, b.Op("divide", {scale, AsF32(b, n.Input(6))})});
  return b.Op("quantize", {steps, b.Scalar(1, DType::kF32), n.Input(7)});
}

Values QLinearMatMul(Node& n, Builder& b, const char* /*op*/) {
  const Value sums = ProductOfSteps(b, n.Input(0), n.Input(2), n.Input(3), n.Input(5));
  return {Requantize(n, b, sums, ForRows(b, n.Input(1)), n.Input(4))};
}

Values QLinearConv(Node& n, Builder& b, const char* /*op*/) {
  const Value sums = ConvolveSteps(n, b, n.Input(2), n.Input(3), n.Input(5), n.Optional(8));
  return {Requantize(n, b, sums, n.Input(1), AlongAxis(b, n.Input(4), 1, sums))};
}

constexpr Converter kConverters[] = {
    {"ConvInteger", ConvInteger},
    {"DequantizeLinear", DequantizeLinear, "dequantize"},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear, "quantize"},
    {"MatMulInteger", MatMulInteger},
    {"QLinearConv", QLinearConv},
    {"QLinearMatMul", QLinearMatMul},
    {"QuantizeLinear", QuantizeLinear, "quantize"},
};

}  // namespace

std::span<const Converter> QuantizedConverters() { return kConverters; }

}  // namespace tensord::importer
