// Turns a micro-kernel for contiguous values into a CPU plan for tensors of any strides. It serves
// element-wise operators of one input whose output has the input's type, and that have kernels of
// their own, as floor does. PlanMap is called when a graph is compiled, and the kernel runs on the
// CPU worker threads.
#ifndef TENSORD_KERNELS_BASE_MAP_H_
#define TENSORD_KERNELS_BASE_MAP_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "core/dtype.h"
#include "core/tensor_info.h"
#include "kernels/base/cpu_plan.h"
#include "kernels/base/isa.h"

namespace tensord {

struct MapKernel {
  Isa needs;
  DType dtype;
  // `run` takes any multiple of this many contiguous values. `to` may be `from`.
  int64_t step;
  void (*run)(const std::byte* from, std::byte* to, int64_t count);
  // Optional: `run` with non-temporal stores, which bypass the caches. `to` is aligned to a cache
  // line.
  void (*stream)(const std::byte* from, std::byte* to, int64_t count) = nullptr;
};

// Applies `kernel` to tensors of any strides. `kernel` must outlive the plan.
CpuPlan PlanMap(const std::string& name, const MapKernel& kernel, const TensorInfo& input,
                const TensorInfo& output);

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_MAP_H_
