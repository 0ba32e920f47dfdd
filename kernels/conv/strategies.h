// The ways to run a convolution or a matmul of floats with vector kernels, defined in gemm.cc,
// lines.cc and winograd.cc. cpu_plan.cc tries them in turn, on the thread that plans the program.
//
// Each needs tensors of 1 to kMaxElements elements. A planner returns nullopt if it cannot take the
// problem, or expects to be slower than another.
#ifndef TENSORD_KERNELS_CONV_STRATEGIES_H_
#define TENSORD_KERNELS_CONV_STRATEGIES_H_

#include <optional>

#include "kernels/conv/float_kernels.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {

// Keeps the sizes of copies, and counts of multiply-adds, from overflowing.
inline constexpr int64_t kMaxElements = int64_t{1} << 36;
// A depthwise multiply-add needs a load of its own, so it costs as much as this many in a GEMM.
inline constexpr int64_t kDepthwiseCost = 3;

// Whether every tensor has from 1 to kMaxElements elements.
bool HasFairSizes(const OpContext& context);

CpuPlan PlanGemm(const OpContext& context, const MatMulProblem& problem,
                 const Arithmetic& arithmetic);
// An indirect GEMM (patches.h).
std::optional<CpuPlan> PlanPatches(const OpContext& context, const ConvProblem& problem,
                                   const Arithmetic& arithmetic);
// An indirect GEMM for each phase (phase.h) of a transposed convolution.
std::optional<CpuPlan> PlanPhases(const OpContext& context, const ConvProblem& problem,
                                  const Arithmetic& arithmetic);
std::optional<CpuPlan> PlanDepthwise(const OpContext& context, const ConvProblem& problem,
                                     const Arithmetic& arithmetic);
// For 3 x 3 with constant weights, and a stride of 1 or 2.
std::optional<CpuPlan> PlanWinograd(const OpContext& context, const ConvProblem& problem,
                                    const Arithmetic& arithmetic);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_STRATEGIES_H_
