// softmax, log_softmax, layer_norm, instance_norm and batch_norm: descriptions and shape rules.
#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "kernels/base/operator.h"
#include "kernels/norm/normalization.h"

namespace tensord::ops::normalize {
namespace {

using Kind = Normalization::Kind;

constexpr DType kTypes[] = {DType::kF32, DType::kF16, DType::kBF16, DType::kF64};
constexpr const char* kInputs[] = {"x", "scale", "bias", "mean", "variance"};

// The first of a group's axes.
StatusOr<int> FirstAxis(Kind kind, const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  if (kind < Kind::kInstance) return NormalizeAxis(context.Get<int64_t>("axis"), input.rank());
  const int least = kind == Kind::kBatch ? 1 : 2;
  if (input.rank() >= least) return std::min(input.rank(), 2);
  return InvalidArgument("input x is %s; it must be [N, C, ...]", input.ToString());
}

// Whether `parameter` broadcasts to the axes of `input` from `first` on.
bool CoversTerms(const TensorInfo& parameter, const TensorInfo& input, int first) {
  bool covers = parameter.rank() <= input.rank();
  for (int i = 0; covers && i < parameter.rank(); ++i) {
    const int axis = input.rank() - parameter.rank() + i;
    const int64_t extent = parameter.shape()[i];
    covers = extent == 1 || (axis >= first && extent == input.shape()[axis]);
  }
  return covers;
}

Outputs Infer(Kind kind, const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  TD_ASSIGN_OR_RETURN(const int first, FirstAxis(kind, context));
  if (const auto* epsilon = context.Find<double>("epsilon");
      epsilon != nullptr && !(*epsilon >= 0 && std::isfinite(*epsilon))) {
    return InvalidArgument("epsilon is %g; it must be finite and at least 0", *epsilon);
  }
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const TensorInfo& given = context.inputs[i];
    if (std::ranges::count(kTypes, given.dtype()) == 0 || given.channels() != 1) {
      return InvalidArgument("input %s is %s; it must hold single values of a float type",
                             kInputs[i], given.ToString());
    }
    if (i == 0) continue;
    const Shape wanted = kind == Kind::kLayer
                             ? Shape(input.shape().begin() + first, input.shape().end())
                             : Shape{input.rank() > 1 ? input.shape()[1] : 1};
    if (kind == Kind::kLayer ? CoversTerms(given, input, first) : given.shape() == wanted) continue;
    return InvalidArgument("input %s is %s; for x of %s it must %s %s", kInputs[i],
                           given.ToString(), input.ToString(),
                           kind == Kind::kLayer ? "broadcast to" : "be", ShapeToString(wanted));
  }
  // The scratch may hold several tensors of its size, whose sum must not overflow.
  if (input.num_elements() > int64_t{1} << 48)
    return InvalidArgument("input x is %s; it may have at most 2^48 elements", input.ToString());
  TensorInfo output = input.Packed();
  output.ResetValidRegion();
  return std::vector{output};
}

Normalization Parse(Kind kind, const OpContext& context) {
  const int first = *FirstAxis(kind, context);
  const auto* epsilon = context.Find<double>("epsilon");
  return {.kind = kind == Kind::kLayer && context.Get<bool>("rms") ? Kind::kRms : kind,
          .first_axis = first,
          .end_axis = kind <= Kind::kLogSoftmax ? first + 1 : context.inputs[0].rank(),
          .epsilon = epsilon != nullptr ? *epsilon : 0,
          .inputs = context.inputs,
          .output = context.outputs[0]};
}

Operator Make(Kind kind, int inputs, OperatorDescription description) {
  description.inputs = {kInputs, kInputs + inputs};
  description.types = {std::begin(kTypes), std::end(kTypes)};
  return {std::move(description), std::bind_front(Infer, kind),
          [kind](const OpContext& context, IsaSet isa) {
            return PlanCpuNormalization(Parse(kind, context), isa);
          },
          [kind](const OpContext& context, const GpuLimits& limits) -> StatusOr<GpuPlan> {
            if (Parse(kind, context).has_f64())
              return Error(StatusCode::kUnimplemented, "OpenCL has no arithmetic in f64");
            return PlanGpuNormalization(Parse(kind, context), limits);
          },
          Operator::Order::kAsInput};
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  const AttributeDescription axis = {"axis", kInt, "The axis to work along.", false, int64_t{-1}};
  const AttributeDescription epsilon = {"epsilon", kFloat, "Is added to the variance.", false,
                                        1e-5};
  return {
      Make(Kind::kSoftmax, 1,
           {.name = "softmax",
            .help = "Makes exponentials that add up to 1 along an axis.",
            .attributes = {axis}}),
      Make(Kind::kLogSoftmax, 1,
           {.name = "log_softmax", .help = "The logarithm of softmax.", .attributes = {axis}}),
      Make(Kind::kLayer, 3,
           {.name = "layer_norm",
            .help = "Gives the last axes mean 0 and variance 1, then scales and adds the bias.",
            .attributes = {{"axis", kInt, "The first of those axes.", false, int64_t{-1}},
                           epsilon,
                           {"rms", kBool, "Take the mean as 0, for RMS normalization.", false,
                            false}},
            .optional_inputs = 2}),
      Make(Kind::kInstance, 3,
           {.name = "instance_norm",
            .help = "Gives each channel of each image of [N, C, ...] mean 0 and variance 1, then "
                    "scales and adds the bias.",
            .attributes = {epsilon}}),
      Make(Kind::kBatch, 5,
           {.name = "batch_norm",
            .help = "(x - mean) / sqrt(variance + epsilon) * scale + bias, for each channel of "
                    "[N, C, ...].",
            .attributes = {epsilon}})};
}

}  // namespace tensord::ops::normalize
