#include "kernels/conv/epilogue.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/errors.h"

namespace tensord::gemm {
namespace {

struct NamedActivation {
  const char* name;
  Activation activation;
};

constexpr NamedActivation kActivations[] = {
    {"none", Activation::kNone},       {"relu", Activation::kClamp},
    {"clip", Activation::kClamp},      {"leaky_relu", Activation::kLeakyRelu},
    {"silu", Activation::kSilu},       {"hard_swish", Activation::kHardSwish},
    {"sigmoid", Activation::kSigmoid}, {"gelu", Activation::kGelu}};

const char* AddendName(size_t index) { return index == kBiasInput ? "bias" : "residual"; }

}  // namespace

bool SumsInF32(std::span<const TensorInfo> inputs) {
  const DType dtype = inputs[0].dtype();
  return inputs[1].dtype() == dtype && IsFloat(dtype) && dtype != DType::kF64;
}

bool AllowsHalfPrecision(const Attributes& attributes) {
  const auto found = attributes.find("precision");
  return found != attributes.end() && found->second == Attribute("f16");
}

OperatorDescription WithEpilogue(OperatorDescription description) {
  description.inputs.insert(description.inputs.end(), {"bias", "residual"});
  description.optional_inputs = 2;
  std::vector<std::string> names;
  for (const NamedActivation& named : kActivations) names.emplace_back(named.name);
  description.attributes.insert(
      description.attributes.end(),
      {{.name = "activation",
        .type = AttributeType::kString,
        .help = "Applied last, after the bias and the residual. It needs inputs of one type: f32, "
                "f16 or bf16.",
        .default_value = std::string("none"),
        .choices = std::move(names)},
       {.name = "min", .type = AttributeType::kFloat, .help = "For clip. Default: no limit."},
       {.name = "max", .type = AttributeType::kFloat, .help = "For clip. Default: no limit."},
       {.name = "alpha",
        .type = AttributeType::kFloat,
        .help = "For leaky_relu: the slope below zero.",
        .default_value = 0.01},
       Choice(
           "precision",
           "With f16 and constant weights, a device that has that arithmetic may use it for f32 or "
           "f16 inputs.",
           {"f32", "f16"})});
  return description;
}

Status CheckOperands(const OpContext& context, const char* first, const char* second, size_t typed,
                     DType dtype) {
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const TensorInfo& input = context.inputs[i];
    const char* name = i == 0 ? first : i == 1 ? second : AddendName(i);
    if (i >= typed && input.dtype() != dtype) {
      return InvalidArgument("input %s has type %s; it must have that of %s, %s", name,
                             DTypeName(input.dtype()), typed == 1 ? first : "the product",
                             DTypeName(dtype));
    }
    if (input.quantization())
      return InvalidArgument("input %s is marked as quantized; dequantize it first", name);
    if (input.channels() != 1) {
      return InvalidArgument("input %s is %s, with %d channels in each element; it must have 1",
                             name, input.ToString(), input.channels());
    }
  }
  const Epilogue epilogue = EpilogueOf(context);
  if (epilogue.activation != Activation::kNone && !SumsInF32(context.inputs)) {
    return InvalidArgument("%s is %s and %s is %s; an activation needs both to be f32, f16 or bf16",
                           first, DTypeName(context.inputs[0].dtype()), second,
                           DTypeName(context.inputs[1].dtype()));
  }
  if (epilogue.min <= epilogue.max) return {};
  return InvalidArgument("min is %g and max is %g; min must be at most max", epilogue.min,
                         epilogue.max);
}

Status CheckAddend(const OpContext& context, int index, const Shape& shape) {
  if (index >= std::ssize(context.inputs)) return {};
  const Shape& given = context.inputs[index].shape();
  if (given.size() <= shape.size() &&
      std::equal(given.rbegin(), given.rend(), shape.rbegin(),
                 [](int64_t extent, int64_t wanted) { return extent == wanted || extent == 1; })) {
    return {};
  }
  return InvalidArgument("input %s has shape %s; it must broadcast to the output's, %s",
                         AddendName(index), ShapeToString(given), ShapeToString(shape));
}

Epilogue EpilogueOf(const OpContext& context) {
  const auto& name = context.Get<std::string>("activation");
  Epilogue epilogue = {.has_bias = context.inputs.size() > kBiasInput,
                       .has_residual = context.inputs.size() > kResidualInput,
                       .alpha = static_cast<float>(context.Get<double>("alpha"))};
  for (const NamedActivation& named : kActivations) {
    if (name == named.name) epilogue.activation = named.activation;
  }
  if (name == "relu") epilogue.min = 0;
  if (name == "clip") {
    if (const auto* min = context.Find<double>("min")) epilogue.min = static_cast<float>(*min);
    if (const auto* max = context.Find<double>("max")) epilogue.max = static_cast<float>(*max);
  }
  return epilogue;
}

double Activate(const Epilogue& epilogue, double x) {
  // A gate of 0 times this is 0, where times -infinity it would be NaN.
  const double gated = std::max(x, std::numeric_limits<double>::lowest());
  switch (epilogue.activation) {
    case Activation::kNone:
      break;
    case Activation::kClamp:
      return std::clamp<double>(x, epilogue.min, epilogue.max);
    case Activation::kLeakyRelu:
      return x < 0 ? x * epilogue.alpha : x;
    case Activation::kSilu:
      return gated / (1 + std::exp(-x));
    case Activation::kHardSwish:
      return gated * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::kGelu:
      return gated * std::erfc(-x / std::numbers::sqrt2) / 2;
  }
  return x;
}

}  // namespace tensord::gemm
