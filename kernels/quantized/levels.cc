#include "kernels/quantized/levels.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"

namespace tensord::quantized {
namespace {

constexpr std::string_view kSource =
#include "kernels/quantized/levels.cl.inc"
    ;

}  // namespace

int64_t Levels::Round(double number) const {
  const double steps = std::isnan(number) ? 0 : std::clamp(std::nearbyint(number), -1024.0, 1024.0);
  return std::clamp(static_cast<int64_t>(steps) + zero_point, min, max);
}

OperatorDescription WithLevels(OperatorDescription description,
                               const std::vector<std::string>& types) {
  using enum AttributeType;
  description.attributes.insert(
      description.attributes.end(),
      {Choice("dtype", "The type of the result.", types),
       {"zero_point", kInt, "Is added to a result of i8 or u8, once that is rounded.", false,
        int64_t{0}},
       {"min", kInt, "The lowest result of i8 or u8. Default: that of the type."},
       {"max", kInt, "The highest result of i8 or u8. Default: that of the type."}});
  description.types = {DType::kI8, DType::kU8};
  return description;
}

DType ResultTypeOf(const OpContext& context) {
  return ParseDType(context.Get<std::string>("dtype")).value_or(DType::kI32);
}

StatusOr<Levels> LevelsOf(const OpContext& context) {
  const DType dtype = ResultTypeOf(context);
  if (!IsByte(dtype)) return Levels();
  const int64_t lowest = LowestOf(dtype);
  const auto highest = static_cast<int64_t>(HighestOf(dtype));
  const auto* min = context.Find<int64_t>("min");
  const auto* max = context.Find<int64_t>("max");
  const Levels levels = {context.Get<int64_t>("zero_point"), min != nullptr ? *min : lowest,
                         max != nullptr ? *max : highest, dtype == DType::kI8 ? 1 : 0};
  if (std::min(levels.zero_point, levels.min) >= lowest && levels.min <= levels.max &&
      std::max(levels.zero_point, levels.max) <= highest) {
    return levels;
  }
  return InvalidArgument(
      "zero_point is %d, min %d and max %d; each must be from %d to %d, and min at most max",
      levels.zero_point, levels.min, levels.max, lowest, highest);
}

Status CheckBytes(const OpContext& context, int index, std::string_view name) {
  const TensorInfo& input = context.inputs[index];
  if (IsByte(input.dtype()) && input.channels() == 1 && !input.quantization()) return {};
  return InvalidArgument("input %s is %s; it must hold single values of i8 or u8, as plain numbers",
                         std::string(name), input.ToString());
}

GpuProgram LevelsProgram(std::string_view source, std::string_view options) {
  return {TypeOptions(DType::kU8) + std::string(options), {kSource, source}, /*needs_long=*/false};
}

}  // namespace tensord::quantized
