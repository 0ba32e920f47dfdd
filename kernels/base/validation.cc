#include "kernels/base/validation.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/dcheck.h"
#include "core/errors.h"
#include "core/overlap.h"
#include "core/signature.h"
#include "core/text.h"

namespace tensord {
namespace {

StatusOr<Attribute> Resolve(const AttributeDescription& wanted, Attribute value) {
  if (wanted.type == AttributeType::kFloats) {
    if (const auto* number = std::get_if<int64_t>(&value))
      return Attribute(Floats{static_cast<double>(*number)});
    if (const auto* number = std::get_if<double>(&value)) return Attribute(Floats{*number});
    if (const auto* list = std::get_if<Ints>(&value))
      return Attribute(Floats(list->begin(), list->end()));
  }
  if (const int64_t* number = std::get_if<int64_t>(&value)) {
    if (wanted.type == AttributeType::kInts) return Attribute(Ints{*number});
    if (wanted.type == AttributeType::kFloat) return Attribute(static_cast<double>(*number));
  }
  if (const auto type = static_cast<AttributeType>(value.index()); type != wanted.type) {
    return InvalidArgument("%s is the %s %s; its type must be %s", wanted.name,
                           AttributeTypeName(type), AttributeToString(value),
                           AttributeTypeName(wanted.type));
  }
  if (!wanted.choices.empty() &&
      std::ranges::count(wanted.choices, std::get<std::string>(value)) == 0) {
    return InvalidArgument("%s is %s; it must be one of %s", wanted.name, AttributeToString(value),
                           absl::StrJoin(wanted.choices, ", "));
  }
  return value;
}

StatusOr<Attributes> ResolveAll(const std::vector<AttributeDescription>& known,
                                const Attributes& given) {
  Attributes resolved;
  for (const auto& [name, value] : given) {
    const auto wanted = std::ranges::find(known, name, &AttributeDescription::name);
    if (wanted == known.end()) {
      const auto name_of = [](std::string* out, const AttributeDescription& a) { *out += a.name; };
      return InvalidArgument("there is no attribute %s; it takes %s", Quoted(name),
                             known.empty() ? "none" : absl::StrJoin(known, ", ", name_of));
    }
    TD_ASSIGN_OR_RETURN(resolved[name], Resolve(*wanted, value));
  }
  for (const AttributeDescription& wanted : known) {
    if (wanted.default_value) resolved.emplace(wanted.name, *wanted.default_value);
    if (wanted.required && !resolved.contains(wanted.name)) {
      return InvalidArgument("the attribute %s is required", wanted.name);
    }
  }
  return resolved;
}

Status CheckInputs(const OperatorDescription& description, std::span<const TensorInfo> inputs) {
  TD_RETURN_IF_ERROR(CheckInputCount(description, inputs.size()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_dynamic()) {
      return InvalidArgument("input %s is %s; its dynamic dimensions must be bound",
                             description.inputs[std::min(i, description.inputs.size() - 1)],
                             inputs[i].ToString());
    }
  }
  if (!inputs.empty() && std::ranges::count(description.types, inputs[0].dtype()) == 0) {
    const auto name_of = [](std::string* out, DType dtype) { *out += DTypeName(dtype); };
    return InvalidArgument("input %s has type %s; it must be one of %s", description.inputs[0],
                           DTypeName(inputs[0].dtype()),
                           absl::StrJoin(description.types, ", ", name_of));
  }
  return {};
}

std::string ToString(const std::optional<Quantization>& quantization) {
  if (!quantization) return "no quantization";
  if (quantization->axis) return "per-channel quantization";
  return absl::StrFormat("scale %.17g and zero point %d", quantization->scales[0],
                         quantization->zero_points[0]);
}

}  // namespace

std::string OpContext::ConstantKey(size_t input) const {
  TD_DCHECK(constant(input) != nullptr);
  sources[input].packed = true;
  std::string key;
  AppendBytes(key, constant(input)->digest(), inputs[input].Signature(), inputs[input].offset());
  return key;
}

Status CheckInputCount(const OperatorDescription& description, size_t count) {
  const size_t named = description.inputs.size();
  const size_t least = named - description.optional_inputs;
  if (count >= least && (count <= named || description.repeats_input)) return {};
  return InvalidArgument("%d inputs were given; it takes %d%s", count, least,
                         description.repeats_input ? " or more"
                         : least < named           ? absl::StrFormat(" to %d", named)
                                                   : "");
}

StatusOr<Attributes> ResolveAttributes(const Operator& op, const Attributes& given) {
  StatusOr<Attributes> resolved = ResolveAll(op.description.attributes, given);
  if (!resolved.ok()) return resolved.status().In(op.description.name);
  return resolved;
}

StatusOr<std::vector<TensorInfo>> InferOutputs(const Operator& op, const Attributes& attributes,
                                               std::span<const TensorInfo> inputs) {
  TD_RETURN_IF_ERROR(CheckInputs(op.description, inputs).In(op.description.name));
  StatusOr<std::vector<TensorInfo>> outputs = op.infer({attributes, inputs, {}});
  if (!outputs.ok()) return outputs.status().In(op.description.name);
  return outputs;
}

Status CheckOutput(const TensorInfo& given, const TensorInfo& wanted) {
  const char* differs = given.dtype() != wanted.dtype()         ? "type"
                        : given.shape() != wanted.shape()       ? "shape"
                        : given.channels() != wanted.channels() ? "number of channels"
                                                                : nullptr;
  if (differs != nullptr) {
    return InvalidArgument("it has the wrong %s: it is %s and must be %s", differs,
                           given.ToString(), wanted.ToString());
  }
  if (given.quantization() && given.quantization() != wanted.quantization()) {
    return InvalidArgument("it has %s, but the operator's attributes give it %s",
                           ToString(given.quantization()), ToString(wanted.quantization()));
  }
  if (OverlapsItself(given)) {
    return InvalidArgument("%s with strides [%s] overlaps itself; each element needs its own bytes",
                           given.ToString(), absl::StrJoin(given.strides(), ","));
  }
  return {};
}

Status RequirePerTensorQuantization(const TensorInfo& input) {
  if (!input.quantization() || !input.quantization()->axis) return {};
  return InvalidArgument(
      "the input is quantized per channel; it must have one scale and zero point");
}

}  // namespace tensord
