// Runs XNNPACK's f32 convolution as windows on the daemon's own CPU workers. cpu_plan.cc calls it,
// on the thread that plans the program, for convolutions and for matmuls that can be written as
// one. Only xnnpack.cc uses XNNPACK's API, and it explains how.
#ifndef TENSORD_KERNELS_CONV_XNNPACK_H_
#define TENSORD_KERNELS_CONV_XNNPACK_H_

#include <optional>
#include <string_view>

#include "kernels/conv/problem.h"

namespace tensord::gemm {

// Whether the build found the API of February 2022, which Debian 12 has, and the library started.
bool HasXnnpack();

// Has the contract of the planners in strategies.h. The weights and the bias must be constants, and
// their packed copy must fit the quota. On x86, XNNPACK turns a NaN into the lowest value that the
// activation allows.
std::optional<CpuPlan> PlanXnnpack(const OpContext& context, const ConvProblem& problem,
                                   std::string_view op);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_XNNPACK_H_
