#include "kernels/gemm/epilogue.h"

#include <algorithm>
#include <cmath>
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

OperatorDescription WithEpilogue(OperatorDescription description) {
  description.inputs.insert(description.inputs.end(), {"bias", "residual"});
  description.optional_inputs = 2;
  description.types = {DType::kF32, DType::kF16, DType::kBF16};
  std::vector<std::string> names;
  for (const NamedActivation& named : kActivations) names.emplace_back(named.name);
  description.attributes.insert(
      description.attributes.end(),
      {{.name = "activation",
        .type = AttributeType::kString,
        .help = "Applied last, after the bias and the residual have been added.",
        .default_value = std::string("none"),
        .choices = std::move(names)},
       {.name = "min", .type = AttributeType::kFloat, .help = "For clip. Default: no limit."},
       {.name = "max", .type = AttributeType::kFloat, .help = "For clip. Default: no limit."},
       {.name = "alpha",
        .type = AttributeType::kFloat,
        .help = "For leaky_relu: the slope below zero.",
        .default_value = 0.01}});
  return description;
}

Status CheckOperands(const Call& call, const char* first, const char* second) {
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const TensorInfo& input = call.inputs[i];
    const char* name = i == 0 ? first : i == 1 ? second : AddendName(i);
    if (input.dtype() != call.inputs[0].dtype()) {
      return InvalidArgument("input %s has type %s; it must have that of %s, %s", name,
                             DTypeName(input.dtype()), first, DTypeName(call.inputs[0].dtype()));
    }
    if (input.channels() != 1) {
      return InvalidArgument("input %s is %s, with %d channels in each element; it must have 1",
                             name, input.ToString(), input.channels());
    }
  }
  const Epilogue epilogue = EpilogueOf(call);
  if (epilogue.min <= epilogue.max) return {};
  return InvalidArgument("min is %g and max is %g; min must be at most max", epilogue.min,
                         epilogue.max);
}

Status CheckAddend(const Call& call, int index, const Shape& shape) {
  if (index >= std::ssize(call.inputs)) return {};
  const Shape& given = call.inputs[index].shape();
  if (given.size() <= shape.size() &&
      std::equal(given.rbegin(), given.rend(), shape.rbegin(),
                 [](int64_t extent, int64_t wanted) { return extent == wanted || extent == 1; })) {
    return {};
  }
  return InvalidArgument("input %s has shape %s; it must broadcast to the output's, %s",
                         AddendName(index), ShapeToString(given), ShapeToString(shape));
}

Epilogue EpilogueOf(const Call& call) {
  const auto& name = call.Get<std::string>("activation");
  Epilogue epilogue = {.has_bias = call.inputs.size() > kBiasInput,
                       .has_residual = call.inputs.size() > kResidualInput,
                       .alpha = static_cast<float>(call.Get<double>("alpha"))};
  for (const NamedActivation& named : kActivations) {
    if (name == named.name) epilogue.activation = named.activation;
  }
  if (name == "relu") epilogue.min = 0;
  if (name == "clip") {
    if (const auto* min = call.Find<double>("min")) epilogue.min = static_cast<float>(*min);
    if (const auto* max = call.Find<double>("max")) epilogue.max = static_cast<float>(*max);
  }
  return epilogue;
}

double Activate(const Epilogue& epilogue, double x) {
  switch (epilogue.activation) {
    case Activation::kNone:
      break;
    case Activation::kClamp:
      return std::clamp<double>(x, epilogue.min, epilogue.max);
    case Activation::kLeakyRelu:
      return x < 0 ? x * epilogue.alpha : x;
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kHardSwish:
      return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::kGelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
  }
  return x;
}

}  // namespace tensord::gemm
