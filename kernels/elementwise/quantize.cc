// quantize and dequantize: descriptions, shape rules and expressions.
#include "core/errors.h"
#include "kernels/elementwise/elementwise.h"

namespace tensord::ops::elementwise {
namespace {

using expr::Expr;
using expr::Opcode;
using enum DType;

StatusOr<Shape> CheckParameters(const OpContext& context) {
  const TensorInfo& x = context.inputs[0];
  if (!IsFloat(context.inputs[1].dtype())) {
    return InvalidArgument("scale has type %s; it must be a float",
                           DTypeName(context.inputs[1].dtype()));
  }
  for (size_t i = 1; i < context.inputs.size(); ++i) {
    const TensorInfo& given = context.inputs[i];
    if (given.num_elements() == 1 && given.channels() == 1) continue;
    TD_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(context.Get<int64_t>("axis"), x.rank()));
    if (given.shape() == Shape{x.shape()[axis]} && given.channels() == 1) continue;
    return InvalidArgument("%s is %s; it must have one value, or the shape [%d] of axis %d of x",
                           i == 1 ? "scale" : "zero_point", given.ToString(), x.shape()[axis],
                           axis);
  }
  return x.shape();
}

int Parameter(Expr& f, const OpContext& context, int input) {
  const int rank = context.inputs[0].rank();
  const bool single = context.inputs[input].num_elements() == 1;
  const int shift = single ? 0 : rank - 1 - *NormalizeAxis(context.Get<int64_t>("axis"), rank);
  return f.Input(input, context.inputs[input].dtype(), shift);
}

StatusOr<Shape> CheckQuantize(const OpContext& context) {
  const DType dtype = context.inputs[2].dtype();
  if (IsInteger(dtype) && SizeOf(dtype) <= 2) return CheckParameters(context);
  return InvalidArgument("zero_point has type %s; it must be i8, u8, i16 or u16", DTypeName(dtype));
}

Expr Quantize(const OpContext& context) {
  const DType x = context.inputs[0].dtype();
  const DType scale = context.inputs[1].dtype();
  const DType common = x == scale ? x : x == kF64 || scale == kF64 ? kF64 : kF32;
  Expr f;
  const int value = f.As(f.Input(0, x), common);
  const int ratio = f.Add(Opcode::kDivide, value, f.As(Parameter(f, context, 1), common));
  const int steps = f.As(f.Add(Opcode::kRound, ratio), kF32);
  f.Cast(f.Add(Opcode::kAdd, steps, f.Cast(Parameter(f, context, 2), kF32)),
         context.inputs[2].dtype());
  return f;
}

StatusOr<Shape> CheckDequantize(const OpContext& context) {
  const DType dtype = context.inputs[0].dtype();
  if (context.inputs.size() < 3 || context.inputs[2].dtype() == dtype)
    return CheckParameters(context);
  return InvalidArgument("zero_point has type %s but x has type %s; they must match",
                         DTypeName(context.inputs[2].dtype()), DTypeName(dtype));
}

Expr Dequantize(const OpContext& context) {
  const DType scale = context.inputs[1].dtype();
  const DType lane = expr::LaneOf(scale);
  // The difference is exact in either type.
  const DType exact = context.inputs[0].dtype() == kI32 ? kI64 : lane;
  Expr f;
  int steps = f.Input(0, context.inputs[0].dtype());
  if (context.inputs.size() == 3) {
    steps = f.Cast(steps, exact);
    steps = f.Add(Opcode::kSubtract, steps, f.Cast(Parameter(f, context, 2), exact));
  }
  steps = f.As(steps, lane);
  f.As(f.Add(Opcode::kMultiply, steps, f.As(Parameter(f, context, 1), lane)), scale);
  return f;
}

}  // namespace

std::vector<Function> QuantizationFunctions() {
  const AttributeDescription axis = {
      .name = "axis",
      .help = "The axis along which scale and zero_point vary, if they have several values.",
      .default_value = int64_t{1}};
  return {{{.name = "quantize",
            .help = "round(x / scale) + zero_point, saturated to zero_point's type; ties to even.",
            .inputs = {"x", "scale", "zero_point"},
            .attributes = {axis},
            .types = {kF32, kF16, kBF16, kF64}},
           CheckQuantize,
           Quantize},
          {{.name = "dequantize",
            .help = "(x - zero_point) * scale, in the type of scale.",
            .inputs = {"x", "scale", "zero_point"},
            .attributes = {axis},
            .types = {kI8, kU8, kI16, kU16, kI32},
            .optional_inputs = 1},
           CheckDequantize,
           Dequantize}};
}

}  // namespace tensord::ops::elementwise
