// pad, and tile, which is padding that wraps: descriptions, shape rules and definitions.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/validation.h"
#include "kernels/shape/movement.h"
#include "kernels/shape/padded_copy.h"

namespace tensord::ops::pad {
namespace {

using Mode = PaddedCopy::Mode;

constexpr int64_t kMaxPad = int64_t{1} << 60;

// The bits of the nearest value that `info` can hold.
uint64_t Encode(double value, const TensorInfo& info) {
  if (const std::optional<Quantization>& quantization = info.quantization()) {
    value = std::nearbyint(value / quantization->scales[0]) +
            static_cast<double>(quantization->zero_points[0]);
  }
  uint64_t bits = 0;
  StoreAs(info.dtype(), value, reinterpret_cast<std::byte*>(&bits));
  return bits;
}

StatusOr<PaddedCopy> ParsePad(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  TD_RETURN_IF_ERROR(RequirePerTensorQuantization(input));
  std::vector<int> axes(input.rank());
  for (int i = 0; i < input.rank(); ++i) axes[i] = i;
  if (const Ints* given = context.Find<Ints>("axes")) {
    TD_ASSIGN_OR_RETURN(axes, NormalizeAxes(*given, input.rank()));
  }
  const Ints& pads = context.Get<Ints>("pads");
  if (pads.size() != 2 * axes.size()) {
    return InvalidArgument("pads has %d values; for %d axes it must have %d", pads.size(),
                           axes.size(), 2 * axes.size());
  }
  for (const int64_t pad : pads) {
    if (pad < -kMaxPad || pad > kMaxPad)
      return InvalidArgument("a pad is %d; its magnitude may be at most 2^60", pad);
  }
  const std::string& mode = context.Get<std::string>("mode");
  PaddedCopy copy = {.mode = mode == "edge"      ? Mode::kEdge
                             : mode == "reflect" ? Mode::kReflect
                             : mode == "wrap"    ? Mode::kWrap
                                                 : Mode::kConstant,
                     .fill = Encode(context.Get<double>("value"), input)};
  for (const int64_t extent : input.shape()) copy.axes.push_back({0, extent, 0, extent});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extent = input.shape()[axes[i]];
    const int64_t before = pads[i];
    const int64_t after = pads[axes.size() + i];
    if (extent + before + after < 0) {
      return InvalidArgument("pads %d and %d take more than the %d elements of axis %d", before,
                             after, extent, axes[i]);
    }
    const int64_t first = std::clamp<int64_t>(-before, 0, extent);
    const int64_t end = std::clamp(extent + after, first, extent);
    copy.axes[axes[i]] = {first, end - first, before + first, extent + before + after};
  }
  return copy;
}

StatusOr<PaddedCopy> ParseTile(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const Ints& repeats = context.Get<Ints>("repeats");
  if (std::ssize(repeats) != input.rank()) {
    return InvalidArgument("repeats has %d values; it needs one for each axis of %s",
                           repeats.size(), input.ToString());
  }
  PaddedCopy copy = {.mode = Mode::kWrap};
  for (int i = 0; i < input.rank(); ++i) {
    const Checked extent = Checked(input.shape()[i]) * repeats[i];
    if (repeats[i] < 0 || !extent.ok()) {
      return InvalidArgument("axis %d repeats %d times; that must be at least 0, and not overflow",
                             i, repeats[i]);
    }
    copy.axes.push_back({0, input.shape()[i], 0, extent.value()});
  }
  return copy;
}

using Parse = StatusOr<PaddedCopy> (*)(const OpContext&);

Outputs Infer(Parse parse, const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const PaddedCopy copy, parse(context));
  Shape shape;
  for (const PaddedCopy::Axis& axis : copy.axes) shape.push_back(axis.extent);
  const auto empty = std::ranges::find(copy.axes, 0, &PaddedCopy::Axis::count);
  if (copy.mode != Mode::kConstant && empty != copy.axes.end() &&
      std::ranges::count(shape, 0) == 0) {
    return InvalidArgument("axis %d of %s keeps no element to repeat; mode must be constant",
                           empty - copy.axes.begin(), context.inputs[0].ToString());
  }
  return OneOutput(context.inputs[0], shape);
}

Origin Define(const PaddedCopy& copy) {
  return [copy](const CpuOperands&, int, Coordinate& at) {
    for (size_t i = 0; i < copy.axes.size(); ++i) {
      const int64_t count = copy.axes[i].count;
      int64_t index = at[i] - copy.axes[i].before;
      if (copy.mode == Mode::kEdge || (copy.mode == Mode::kReflect && count == 1)) {
        index = std::clamp<int64_t>(index, 0, count - 1);
      } else if (copy.mode == Mode::kWrap) {
        index = (index % count + count) % count;
      } else if (copy.mode == Mode::kReflect) {
        index = count - 1 - std::abs(std::abs(index) % (2 * count - 2) - (count - 1));
      }
      if (index < 0 || index >= count) return -1;
      at[i] = copy.axes[i].first + index;
    }
    return 0;
  };
}

Operator Make(OperatorDescription description, Parse parse) {
  description.types = {kAllDTypes.begin(), kAllDTypes.end()};
  const auto plan_cpu = [parse, name = description.name](const OpContext& context, IsaSet isa) {
    const PaddedCopy copy = *parse(context);
    if (!isa.Has(kSimdIsa)) return PlanMoveReference(name, context, Define(copy), copy.fill);
    return PlanCpuPaddedCopy(copy, context.inputs[0], context.outputs[0]);
  };
  const auto plan_gpu = [parse](const OpContext& context,
                                const GpuLimits& limits) -> StatusOr<GpuPlan> {
    return PlanGpuPaddedCopy(*parse(context), context.inputs[0], context.outputs[0], limits);
  };
  return {std::move(description), std::bind_front(Infer, parse), plan_cpu, plan_gpu,
          Operator::Order::kAsInput};
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  return {Make({.name = "pad",
                .help = "Adds elements at the ends of some axes.",
                .attributes = {{"pads", kInts,
                                "How many go before each axis, then how many after each. Negative "
                                "ones crop first.",
                                true},
                               {"axes", kInts, "The axes to pad. Default: all."},
                               {"mode",
                                kString,
                                "What the new elements hold.",
                                false,
                                "constant",
                                {"constant", "edge", "reflect", "wrap"}},
                               {"value", kFloat,
                                "The constant. For a quantized input, a real value.", false, 0.0}}},
               ParsePad),
          Make({.name = "tile",
                .help = "Repeats the whole tensor along each axis.",
                .attributes = {{"repeats", kInts, "How many times, for each axis.", true}}},
               ParseTile)};
}

}  // namespace tensord::ops::pad
