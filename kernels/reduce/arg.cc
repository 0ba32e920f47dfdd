// argmin and argmax: descriptions, shape rule and plans.
#include "core/errors.h"
#include "kernels/base/operator.h"
#include "kernels/base/validation.h"
#include "kernels/reduce/cpu_plan.h"
#include "kernels/reduce/gpu_plan.h"

namespace tensord::ops::arg {

std::span<const ReduceKernel> Fp16Kernels();
std::span<const ReduceKernel> SimdKernels();

namespace {

constexpr std::string_view kSource =
#include "kernels/reduce/arg.cl.inc"
    ;

StatusOr<Axes> AxesOf(const OpContext& context) {
  const auto* axis = context.Find<int64_t>("axis");
  const Ints axes = {axis != nullptr ? *axis : 0};
  return ParseAxes(axis != nullptr ? &axes : nullptr, context.inputs[0].rank());
}

Outputs Infer(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  TD_RETURN_IF_ERROR(RequirePerTensorQuantization(input));
  TD_ASSIGN_OR_RETURN(const Axes axes, AxesOf(context));
  const int64_t terms = CountTerms(input.shape(), axes);
  if (terms == 0) {
    return InvalidArgument("the axis of %s to search is empty; it must have at least one value",
                           input.ToString());
  }
  const DType dtype = ParseDType(context.Get<std::string>("dtype")).value_or(DType::kI32);
  if (static_cast<uint64_t>(terms - 1) > HighestOf(dtype)) {
    return InvalidArgument("dtype is %s, which cannot number %d values; it must be i64",
                           DTypeName(dtype), terms);
  }
  const Shape shape = ReducedShape(input.shape(), axes, context.Get<bool>("keep_dims"));
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(dtype, shape, input.channels()));
  output.set_layout(input.layout());
  return std::vector{output};
}

Reduction MakeReduction(Reducer reducer, const OpContext& context) {
  return {
      {.reducer = reducer, .axes = *AxesOf(context), .last_index = context.Get<bool>("last_index")},
      context.inputs[0],
      context.outputs[0]};
}

CpuPlan PlanCpu(Reducer reducer, const OpContext& context, IsaSet isa) {
  return PlanCpuReduction(MakeReduction(reducer, context), {Fp16Kernels(), SimdKernels()}, isa);
}

StatusOr<GpuPlan> PlanGpu(Reducer reducer, const OpContext& context, const GpuLimits& limits) {
  return PlanGpuReduction(MakeReduction(reducer, context), kSource, "", limits);
}

Operator Make(Reducer reducer, const char* help) {
  OperatorDescription description = {
      .name = ReducerName(reducer),
      .help = help,
      .attributes = {{.name = "axis",
                      .type = AttributeType::kInt,
                      .help = "The axis to search. Default: all values, numbered row by row."},
                     {.name = "keep_dims",
                      .type = AttributeType::kBool,
                      .help = "Keep the axis, with extent 1.",
                      .default_value = false},
                     {.name = "last_index",
                      .type = AttributeType::kBool,
                      .help = "On a tie, give the last index and not the first.",
                      .default_value = false},
                     {.name = "dtype",
                      .type = AttributeType::kString,
                      .help = "The output's type.",
                      .default_value = "i32",
                      .choices = {"i32", "u32", "i64"}}},
      .types = {kAllDTypes.begin(), kAllDTypes.end()}};
  std::erase(description.types, DType::kComplex64);
  return {std::move(description), Infer, std::bind_front(PlanCpu, reducer),
          std::bind_front(PlanGpu, reducer)};
}

}  // namespace

std::vector<Operator> Operators() {
  return {Make(Reducer::kArgMax,
               "Finds the index of the greatest value along an axis, or of the first NaN."),
          Make(Reducer::kArgMin,
               "Finds the index of the least value along an axis, or of the first NaN.")};
}

}  // namespace tensord::ops::arg
