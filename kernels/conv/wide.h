// matmul of f64, integers, bool and mixed types. Values are widened as they are read: to f64 where
// the result is a float (on OpenCL, to f32 unless it is f64), and otherwise to integers, whose sums
// wrap. cpu_plan.cc and gpu_plan.cc call the planners on the thread that plans the program;
// MultiplyWide runs on the CPU workers.
#ifndef TENSORD_KERNELS_CONV_WIDE_H_
#define TENSORD_KERNELS_CONV_WIDE_H_

#include <cstdint>

#include "kernels/base/operator.h"

namespace tensord::gemm {

CpuPlan PlanWideCpu(const OpContext& context, IsaSet isa);
StatusOr<GpuPlan> PlanWideGpu(const OpContext& context, const GpuLimits& limits);

// The size of the tile of sums that stays in registers.
inline constexpr int64_t kWideTileRows = 4;
inline constexpr int64_t kWideTileColumns = 16;  // No type has a wider one.

// sums[rows][columns] += a[rows][depth] b[depth][columns]. A row of b and of the sums has room for
// whole tiles, `pitch` values in all, and its spare values must be initialized. Needs kSimdIsa.
template <typename Wide>
void MultiplyWide(const Wide* a, const Wide* b, int64_t rows, int64_t depth, int64_t columns,
                  int64_t pitch, Wide* sums);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_WIDE_H_
