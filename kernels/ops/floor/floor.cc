// floor: description, shape rule, reference and plans.
#include <cmath>
#include <cstring>

#include "kernels/cpu/map.h"
#include "kernels/operator.h"

namespace tensord::ops::floor {

std::span<const MapKernel> Fp16Kernels();
std::span<const MapKernel> SimdKernels();

namespace {

constexpr std::string_view kSource =
#include "kernels/ops/floor/floor.cl.inc"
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

Outputs Infer(const Call& call) {
  TensorInfo output = call.inputs[0].Packed();
  output.ResetValidRegion();
  return std::vector{output};
}

CpuPlan PlanCpu(const Call& call, IsaSet isa) {
  const MapKernel* kernel = SelectKernel<MapKernel>(
      {Fp16Kernels(), SimdKernels(), kReference}, isa,
      [&](const MapKernel& row) { return row.dtype == call.inputs[0].dtype(); });
  return PlanMap("floor", *kernel, call.inputs[0], call.outputs[0]);
}

StatusOr<GpuPlan> PlanGpu(const Call& call, const GpuLimits& limits) {
  const DType dtype = call.inputs[0].dtype();
  const Window window = Window::Over(call.inputs[0], call.outputs[0]);
  return GpuPlan{.kernel = std::string("opencl/floor_") + DTypeName(dtype),
                 .launches = MapLaunches(kSource, dtype, window, limits)};
}

formula::Formula Spell(const Call& call) {
  return formula::OfOne(formula::Code::kFloor, call.inputs[0].dtype());
}

}  // namespace

std::vector<Operator> Operators() {
  return {{.description = {.name = "floor",
                           .help = "Rounds each value down to a whole number.",
                           .types = {DType::kF32, DType::kF16, DType::kBF16, DType::kF64},
                           .in_place = true},
           .infer = Infer,
           .plan_cpu = PlanCpu,
           .plan_gpu = PlanGpu,
           .formula = Spell}};
}

}  // namespace tensord::ops::floor
