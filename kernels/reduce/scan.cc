// cumsum and cumprod: descriptions and the shape rule.
#include "kernels/reduce/scan.h"

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"
#include "kernels/base/promotion.h"
#include "kernels/base/widening.h"

namespace tensord::ops::scan {
namespace {

Outputs Infer(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  if (input.quantization())
    return InvalidArgument("input x is marked as quantized; dequantize it first");
  Shape shape = {input.num_elements()};
  if (context.Find<int64_t>("axis") != nullptr) {
    TD_RETURN_IF_ERROR(AxisOf(context).status());
    shape = input.shape();
  }
  const auto* name = context.Find<std::string>("dtype");
  const DType dtype = name != nullptr ? *ParseDType(*name) : TotalOf(input.dtype());
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(dtype, shape, input.channels()));
  output.set_layout(input.layout());
  return std::vector{output};
}

// Describes a tensor that is scanned as a whole, as a vector. If no single stride reaches all its
// elements, the result describes a dense copy at the start of the scratch, and `copy` is set.
TensorInfo Flattened(const TensorInfo& input, std::optional<Move>& copy) {
  Window elements = Window::Over(input);
  elements.Remove(input.rank());
  elements = elements.Collapsed();
  if (elements.rank() > 1) {
    copy = {Window::Over(input, input.Packed()), kInputOperand, kScratchOperand};
    return *WithShape(input, {input.num_elements()});
  }
  return WithStrides(*WithShape(input, {input.num_elements()}), {elements.inner().strides[0]},
                     input.offset());
}

Scan Parse(bool is_product, const OpContext& context) {
  const bool has_axis = context.Find<int64_t>("axis") != nullptr;
  std::optional<Move> copy;
  const TensorInfo input = has_axis ? context.inputs[0] : Flattened(context.inputs[0], copy);
  Window lines = Window::Over(input, context.outputs[0]);
  Window::Dim terms = lines.Remove(has_axis ? *AxisOf(context) : 0);
  for (int i = 0; i < 2 && context.Get<bool>("reverse"); ++i) {
    lines.origin()[i] += (terms.extent - 1) * terms.strides[i];
    terms.strides[i] = -terms.strides[i];
  }
  lines = lines.InMemoryOrder(0);
  lines.MakeDense(2, 1);
  return {is_product,    context.Get<bool>("exclusive"),
          input.dtype(), context.outputs[0].dtype(),
          lines,         terms,
          copy,          copy ? RoundUp(input.dense_size(), kSlackBytes) : 0};
}

Operator Make(bool is_product, const char* name, const char* help) {
  using enum AttributeType;
  std::vector<std::string> numbers;
  for (const DType dtype : kAllDTypes) {
    if (IsFloat(dtype) || IsInteger(dtype)) numbers.emplace_back(DTypeName(dtype));
  }
  return {
      {.name = name,
       .help = help,
       .attributes = {{"axis", kInt, "The axis to work along. Default: all elements, as a vector."},
                      {.name = "dtype",
                       .type = kString,
                       .help = "The output's type. Default: a float's own, else i64 or u64.",
                       .choices = std::move(numbers)},
                      {"exclusive", kBool, "Leave each value out of its own result.", false, false},
                      {"reverse", kBool, "Start from the end of the axis.", false, false}},
       .types = RealTypes()},
      Infer,
      [=](const OpContext& context, IsaSet isa) -> CpuPlan {
        if (context.outputs[0].num_elements() == 0)
          return {.kernel = std::string("scalar/") + name};
        return PlanCpu(Parse(is_product, context), isa);
      },
      [=](const OpContext& context, const GpuLimits& limits) -> StatusOr<GpuPlan> {
        if (context.outputs[0].num_elements() == 0)
          return GpuPlan{.kernel = std::string("opencl/") + name};
        return PlanGpu(Parse(is_product, context), limits);
      },
      Operator::Order::kAsInput};
}

}  // namespace

std::vector<Operator> Operators() {
  return {Make(false, "cumsum", "The running sums along an axis."),
          Make(true, "cumprod", "The running products along an axis.")};
}

}  // namespace tensord::ops::scan
