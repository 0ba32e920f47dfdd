// range and shape: the operators that read no memory. The compiler nearly always folds them into
// constants, so their CPU kernels are plain loops.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/shape/movement.h"

namespace tensord::ops::range {
namespace {

constexpr std::string_view kSource =
#include "kernels/shape/range.cl.inc"
    ;

constexpr std::string_view kWideSource =
#include "kernels/base/wide.cl.inc"
    ;

// Beyond this, a double cannot tell whole numbers apart.
constexpr double kMaxWhole = 0x1p53;

// Evenly spaced values in part of the output. As Params in range.cl.
struct Ramp {
  int64_t count;
  int64_t offset;
  int64_t stride;
  int64_t size;
  int64_t fraction_bits;
  // Integers; or the bits of doubles, for an f64 output; or else those of floats.
  int64_t start;
  int64_t delta;
};

uint64_t ValueAt(const Ramp& ramp, int64_t index) {
  if (ramp.fraction_bits == 0) return ramp.start + index * ramp.delta;
  if (ramp.size == sizeof(double)) {
    // The product is rounded, as in NumPy. Writing it as an fma keeps the C++ compiler from fusing
    // it with the sum below.
    const double step =
        std::fma(static_cast<double>(index), std::bit_cast<double>(ramp.delta), 0.0);
    return std::bit_cast<uint64_t>(std::bit_cast<double>(ramp.start) + step);
  }
  const auto real = [](int64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); };
  const float value = std::fma(static_cast<float>(index), real(ramp.delta), real(ramp.start));
  if (ramp.size == sizeof(float)) return std::bit_cast<uint32_t>(value);
  return ramp.fraction_bits == FractionBits(DType::kF16) ? Float16::From(value).bits
                                                         : BFloat16::From(value).bits;
}

Outputs InferRange(const OpContext& context) {
  const DType dtype = *ParseDType(context.Get<std::string>("dtype"));
  const double start = context.Get<double>("start");
  const double delta = context.Get<double>("delta");
  for (const char* name : {"start", "limit", "delta"}) {
    const double value = context.Get<double>(name);
    if (!std::isfinite(value)) return InvalidArgument("%s is %g; it must be finite", name, value);
    if (IsInteger(dtype) && (value != std::trunc(value) || std::abs(value) > kMaxWhole)) {
      return InvalidArgument("%s is %.17g; for %s it must be whole, and within 2^53", name, value,
                             DTypeName(dtype));
    }
  }
  if (delta == 0) return InvalidArgument("delta is 0; it must not be");
  const double count = std::max(std::ceil((context.Get<double>("limit") - start) / delta), 0.0);
  if (count > kMaxWhole) return InvalidArgument("it has %g values; it may have 2^53", count);
  const double last = start + (count - 1) * delta;
  if (IsInteger(dtype) && count > 0 &&
      (std::min(start, last) < static_cast<double>(LowestOf(dtype)) ||
       std::max(start, last) > static_cast<double>(HighestOf(dtype)))) {
    return InvalidArgument("it goes from %.17g to %.17g; %s must be able to hold both", start, last,
                           DTypeName(dtype));
  }
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(dtype, {static_cast<int64_t>(count)}));
  return std::vector{std::move(output)};
}

std::vector<Ramp> RangeRamps(const OpContext& context) {
  const TensorInfo& output = context.outputs[0];
  const DType dtype = output.dtype();
  const auto encode = [&](const char* name) -> int64_t {
    const double value = context.Get<double>(name);
    if (dtype == DType::kF64) return std::bit_cast<int64_t>(value);
    if (IsFloat(dtype)) return std::bit_cast<uint32_t>(static_cast<float>(value));
    return static_cast<int64_t>(value);
  };
  return {{output.num_elements(), output.offset(), output.strides()[0], SizeOf(dtype),
           FractionBits(dtype), encode("start"), encode("delta")}};
}

Shape ChosenExtents(const OpContext& context) {
  const Shape& shape = context.inputs[0].shape();
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t axis) {
    return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto* end = context.Find<int64_t>("end");
  const auto first = place(context.Get<int64_t>("start"));
  return {first, std::max(first, place(end != nullptr ? *end : rank))};
}

Outputs InferShape(const OpContext& context) {
  return std::vector{*TensorInfo::Dense(DType::kI64, {std::ssize(ChosenExtents(context))})};
}

std::vector<Ramp> ShapeRamps(const OpContext& context) {
  std::vector<Ramp> ramps;
  int64_t offset = context.outputs[0].offset();
  for (const int64_t extent : ChosenExtents(context)) {
    ramps.push_back({1, offset, 0, sizeof(int64_t), 0, extent, 0});
    offset += context.outputs[0].strides()[0];
  }
  return ramps;
}

using Ramps = std::vector<Ramp> (*)(const OpContext&);

CpuPlan PlanCpu(Ramps ramps, const OpContext& context, IsaSet /*isa*/) {
  CpuPlan plan = {.kernel = "scalar/range"};
  for (const Ramp& ramp : ramps(context)) {
    Window values({0, ramp.offset});
    values.Append({ramp.count, {1, ramp.stride}});
    const auto run = [ramp](const CpuOperands& operands, const Window& tile) {
      tile.ForEach(0, [&](const Window::Offsets& at) {
        const uint64_t bits = ValueAt(ramp, at[0]);
        std::memcpy(operands.outputs[0] + at[1], &bits, ramp.size);
      });
    };
    plan.loops.push_back({values, kWindowBytes / 16, run});
  }
  return plan;
}

StatusOr<GpuPlan> PlanGpu(Ramps ramps, const OpContext& context, const GpuLimits& limits) {
  GpuProgram program = MovementProgram(kSource);
  program.sources.insert(program.sources.begin(), kWideSource);
  GpuPlan plan = {.kernel = "opencl/range"};
  for (const Ramp& ramp : ramps(context)) {
    plan.launches.push_back({.program = program,
                             .kernel = "ramp",
                             .operands = {kOutputOperand},
                             .params = ParamBytes(ramp),
                             .group_size = limits.tuned_group_size,
                             .groups = CeilDiv(ramp.count, limits.tuned_group_size),
                             .values_per_group = limits.tuned_group_size});
  }
  return plan;
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  std::vector<std::string> numbers;
  for (const DType dtype : kAllDTypes) {
    if (IsFloat(dtype) || IsInteger(dtype)) numbers.emplace_back(DTypeName(dtype));
  }
  return {
      {.description = {.name = "range",
                       .help = "Makes evenly spaced numbers.",
                       .inputs = {},
                       .attributes = {{"start", kFloat, "The first.", false, 0.0},
                                      {"limit", kFloat, "The number to stop before.", true},
                                      {"delta", kFloat, "The spacing.", false, 1.0},
                                      {"dtype", kString, "Their type.", false, "i64", numbers}}},
       .infer = InferRange,
       .plan_cpu = std::bind_front(PlanCpu, RangeRamps),
       .plan_gpu = std::bind_front(PlanGpu, RangeRamps)},
      {.description = {.name = "shape",
                       .help = "Gives the extents, as i64.",
                       .attributes = {{"start", kInt, "The first axis, clamped.", false,
                                       int64_t{0}},
                                      {"end", kInt, "The axis to stop before. Default: the rank."}},
                       .types = {kAllDTypes.begin(), kAllDTypes.end()}},
       .infer = InferShape,
       .plan_cpu = std::bind_front(PlanCpu, ShapeRamps),
       .plan_gpu = std::bind_front(PlanGpu, ShapeRamps),
       .reads_inputs = false}};
}

}  // namespace tensord::ops::range
