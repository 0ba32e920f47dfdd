// floor: description, shape rule, reference and plans.
#include <cmath>
#include <cstring>

#include "core/errors.h"
#include "kernels/base/map.h"
#include "kernels/base/operator.h"
#include "kernels/base/widening.h"
#include "kernels/elementwise/plans.h"

namespace tensord::ops::floor {

std::span<const MapKernel> Fp16Kernels();
std::span<const MapKernel> SimdKernels();

namespace {

constexpr std::string_view kSource =
#include "kernels/elementwise/floor.cl.inc"
    ;

template <typename T>
void Reference(const std::byte* from, std::byte* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, from + i * sizeof(T), sizeof(T));
    if constexpr (std::is_floating_point_v<T>) {
      value = std::floor(value);
    } else {
      value = T::From(std::floor(static_cast<float>(value)));
    }
    std::memcpy(to + i * sizeof(T), &value, sizeof(T));
  }
}

constexpr MapKernel kReference[] = {
    {Isa::kScalar, DType::kF32, 1, Reference<float>},
    {Isa::kScalar, DType::kF16, 1, Reference<Float16>},
    {Isa::kScalar, DType::kBF16, 1, Reference<BFloat16>},
    {Isa::kScalar, DType::kF64, 1, Reference<double>},
};

// Integers are only copied.
expr::Expr Spell(const OpContext& context) {
  const DType dtype = context.inputs[0].dtype();
  return expr::OfOne(IsFloat(dtype) ? expr::Opcode::kFloor : expr::Opcode::kCast, dtype);
}

Outputs Infer(const OpContext& context) {
  if (context.inputs[0].quantization())
    return InvalidArgument("x is quantized; it must be given as plain numbers");
  TensorInfo output = context.inputs[0].Packed();
  output.ResetValidRegion();
  return std::vector{output};
}

CpuPlan PlanCpu(const OpContext& context, IsaSet isa) {
  if (!IsFloat(context.inputs[0].dtype()))
    return expr::PlanCpu("floor", Spell(context), context, isa);
  const MapKernel* kernel = SelectKernel<MapKernel>(
      {Fp16Kernels(), SimdKernels(), kReference}, isa,
      [&](const MapKernel& row) { return row.dtype == context.inputs[0].dtype(); });
  return PlanMap("floor", *kernel, context.inputs[0], context.outputs[0]);
}

StatusOr<GpuPlan> PlanGpu(const OpContext& context, const GpuLimits& limits) {
  const DType dtype = context.inputs[0].dtype();
  if (!IsFloat(dtype)) return expr::PlanGpu("floor", Spell(context), context, limits);
  const Window window = Window::Over(context.inputs[0], context.outputs[0]);
  return GpuPlan{.kernel = std::string("opencl/floor_") + DTypeName(dtype),
                 .launches = MapLaunches(kSource, dtype, window, limits)};
}

}  // namespace

std::vector<Operator> Operators() {
  return {{.description = {.name = "floor",
                           .help = "Rounds each value down to a whole number.",
                           .types = RealTypes(),
                           .in_place = true},
           .infer = Infer,
           .plan_cpu = PlanCpu,
           .plan_gpu = PlanGpu,
           .expr = Spell}};
}

}  // namespace tensord::ops::floor
