// sum, mean, prod, sum_square, min and max: descriptions, shape rule and plans.
#include "kernels/reduce/reduce.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/errors.h"
#include "kernels/base/operator.h"
#include "kernels/base/promotion.h"
#include "kernels/base/validation.h"
#include "kernels/reduce/cpu_plan.h"
#include "kernels/reduce/gpu_plan.h"
#include "kernels/reduce/tables.h"

namespace tensord::ops::reduce {

// For floats that are added in f64, because the output is.
std::span<const ReduceKernel> WideSumKernels();

namespace {

constexpr std::string_view kSource =
#include "kernels/reduce/reduce.cl.inc"
    ;

struct Kind {
  bool extreme() const { return reducer == Reducer::kMin || reducer == Reducer::kMax; }

  const char* name;
  const char* help;
  Reducer reducer;
  bool mean = false;
};

constexpr Kind kKinds[] = {
    {"sum", "Adds the values along some axes.", Reducer::kSum},
    {"mean", "Averages the values along some axes.", Reducer::kSum, true},
    {"prod", "Multiplies the values along some axes.", Reducer::kProd},
    {"sum_square", "Adds the squares of the values along some axes.", Reducer::kSumSquare},
    {"min", "Finds the least value along some axes. NaN wins.", Reducer::kMin},
    {"max", "Finds the greatest value along some axes. NaN wins.", Reducer::kMax},
};

std::vector<DType> OutputTypes(const Kind& kind, const TensorInfo& input) {
  using enum DType;
  const DType dtype = input.dtype();
  if (dtype == kComplex64) return {dtype};
  std::vector<DType> types = {kF32, kF16, kBF16, kF64};
  if (input.quantization()) {
    types.insert(types.end(), {kI32, kI64});
    if (std::ranges::count(types, dtype) == 0) types.push_back(dtype);
  } else if (!IsFloat(dtype)) {
    std::ranges::copy_if(kAllDTypes, std::back_inserter(types), IsInteger);
    if (dtype == kBool && kind.extreme()) types.push_back(kBool);
  }
  return types;
}

DType DefaultType(const Kind& kind, const TensorInfo& input) {
  const DType dtype = input.dtype();
  if (kind.extreme() || input.quantization() || dtype == DType::kComplex64) return dtype;
  return kind.mean ? QuotientOf(dtype) : TotalOf(dtype);
}

StatusOr<DType> OutputType(const Kind& kind, const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const auto* name = context.Find<std::string>("dtype");
  if (name == nullptr) return DefaultType(kind, input);
  const DType output = *ParseDType(*name);
  const std::vector<DType> allowed = OutputTypes(kind, input);
  if (std::ranges::count(allowed, output) > 0) return output;
  const auto name_of = [](std::string* out, DType dtype) { *out += DTypeName(dtype); };
  return InvalidArgument("dtype is %s; for a %s input it must be one of %s", *name,
                         DTypeName(input.dtype()), absl::StrJoin(allowed, ", ", name_of));
}

Status Quantize(const OpContext& context, TensorInfo& output) {
  const TensorInfo& input = context.inputs[0];
  const auto* scale = context.Find<double>("out_scale");
  const auto* zero_point = context.Find<int64_t>("out_zero_point");
  TD_RETURN_IF_ERROR(RequirePerTensorQuantization(input));
  if (input.quantization() && SizeOf(input.dtype()) > 4) {
    return InvalidArgument("input x is a quantized %s; a quantized type may have at most 32 bits",
                           DTypeName(input.dtype()));
  }
  if (!input.quantization() || IsFloat(output.dtype())) {
    if (scale == nullptr && zero_point == nullptr) return {};
    return InvalidArgument(
        "out_scale and out_zero_point need a quantized input and an integer output; here %s",
        input.quantization() ? "the output is a float" : "the input has no scale");
  }
  return output
      .SetQuantization(Quantization::PerTensor(
          scale != nullptr ? *scale : input.quantization()->scales[0],
          zero_point != nullptr ? *zero_point : input.quantization()->zero_points[0]))
      .In("out_scale and out_zero_point");
}

Outputs Infer(const Kind& kind, const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  TD_ASSIGN_OR_RETURN(const Axes axes, ParseAxes(context.Find<Ints>("axis"), input.rank()));
  TD_ASSIGN_OR_RETURN(const DType dtype, OutputType(kind, context));
  if (kind.mean && !IsFloat(dtype) && CountTerms(input.shape(), axes) == 0) {
    return InvalidArgument(
        "an axis of %s is empty, and the mean of nothing is NaN, which %s cannot hold; dtype must "
        "be a float type",
        input.ToString(), DTypeName(dtype));
  }
  const Shape shape = ReducedShape(input.shape(), axes, context.Get<bool>("keep_dims"));
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(dtype, shape, input.channels()));
  output.set_layout(input.layout());
  TD_RETURN_IF_ERROR(Quantize(context, output));
  return std::vector{output};
}

Reduction MakeReduction(const Kind& kind, const OpContext& context) {
  const Axes axes = *ParseAxes(context.Find<Ints>("axis"), context.inputs[0].rank());
  return {{.reducer = kind.reducer, .axes = axes, .mean = kind.mean},
          context.inputs[0],
          context.outputs[0]};
}

CpuPlan PlanCpu(const Kind& kind, const OpContext& context, IsaSet isa) {
  const bool wide = context.outputs[0].dtype() == DType::kF64;
  return PlanCpuReduction(
      MakeReduction(kind, context),
      {wide ? WideSumKernels() : std::span<const ReduceKernel>(), NarrowSumKernels(),
       SumDotProdKernels(), SumKernels(), ProdKernels(), ExtremeFp16Kernels(), ExtremeKernels()},
      isa);
}

// The build options that choose the reducer in reduce.cl.
const char* GpuReducer(const Reduction& reduction) {
  const bool real = IsFloat(reduction.dtype);
  const bool wide = reduction.dtype == DType::kF64 || reduction.last.output == DType::kF64;
  switch (reduction.reducer) {
    case Reducer::kSum:
      return real && wide ? "-DWIDE_SUM" : real ? "-DFLOAT_SUM" : "-DINTEGER_SUM";
    case Reducer::kSumSquare:
      // The exact square of a 64-bit integer would overflow the total.
      if ((real && wide) || (SizeOf(reduction.dtype) == 8 && reduction.wrap_bits() == 0))
        return "-DWIDE_SUM -DSQUARE";
      return real ? "-DFLOAT_SUM -DSQUARE" : "-DINTEGER_SUM -DSQUARE";
    case Reducer::kProd:
      return reduction.wrap_bits() != 0 ? "-DWRAPPING_PRODUCT" : "-DREAL_PRODUCT";
    default:
      return "-DEXTREME";
  }
}

StatusOr<GpuPlan> PlanGpu(const Kind& kind, const OpContext& context, const GpuLimits& limits) {
  const Reduction reduction = MakeReduction(kind, context);
  return PlanGpuReduction(reduction, kSource, GpuReducer(reduction), limits);
}

OperatorDescription Describe(const Kind& kind) {
  std::vector<DType> types(kAllDTypes.begin(), kAllDTypes.end());
  if (kind.reducer != Reducer::kSum) std::erase(types, DType::kComplex64);
  std::vector<std::string> type_names;
  std::ranges::transform(types, std::back_inserter(type_names), DTypeName);
  return {.name = kind.name,
          .help = kind.help,
          .attributes = {{.name = "axis",
                          .type = AttributeType::kInts,
                          .help = "The axes to reduce. Default: all."},
                         {.name = "keep_dims",
                          .type = AttributeType::kBool,
                          .help = "Keep each reduced axis, with extent 1.",
                          .default_value = false},
                         {.name = "dtype",
                          .type = AttributeType::kString,
                          .help = std::string("The output's type. Default: the input's") +
                                  (kind.extreme() ? "."
                                   : kind.mean    ? ", but f64 for plain integers and bool."
                                                  : ", but 64 bits for plain integers and bool."),
                          .choices = type_names},
                         {.name = "out_scale",
                          .type = AttributeType::kFloat,
                          .help = "A quantized output's scale. Default: the input's."},
                         {.name = "out_zero_point",
                          .type = AttributeType::kInt,
                          .help = "A quantized output's zero point. Default: the input's."}},
          .types = types};
}

}  // namespace

std::vector<Operator> Operators() {
  std::vector<Operator> operators;
  for (const Kind& kind : kKinds) {
    operators.push_back({Describe(kind), std::bind_front(Infer, kind),
                         std::bind_front(PlanCpu, kind), std::bind_front(PlanGpu, kind)});
  }
  return operators;
}

const Operator& ReductionOperator(std::string_view name) {
  static const auto* const kAll = new std::vector<Operator>(Operators());
  return *std::ranges::find(*kAll, name, [](const Operator& op) { return op.description.name; });
}

}  // namespace tensord::ops::reduce
