// The ways to run a convolution or a matmul with our own vector kernels, defined in gemm.cc,
// lines.cc and winograd.cc. cpu_plan.cc tries them in turn, on the thread that plans the program.
//
// Each needs kSimdIsa, and tensors of 1 to kMaxElements elements. A planner returns nullopt if it
// cannot take the problem, or expects to be slower than another.
#ifndef TENSORD_KERNELS_CONV_STRATEGIES_H_
#define TENSORD_KERNELS_CONV_STRATEGIES_H_

#include <optional>

#include "kernels/conv/problem.h"

namespace tensord::gemm {

// Keeps the sizes of copies, and counts of multiply-adds, from overflowing.
inline constexpr int64_t kMaxElements = int64_t{1} << 36;
// The most taps that one output of the kernels may sum, because a window builds its indirection
// buffer on the stack.
inline constexpr int64_t kMaxTaps = 1024;
inline constexpr int64_t kMaxRunsPerWindow = 8 * kMaxTaps;
// A depthwise multiply-add needs a load of its own, so it costs as much as this many in a GEMM.
inline constexpr int64_t kDepthwiseCost = 3;

CpuPlan PlanGemm(const OpContext& context, const MatMulProblem& problem);
// An indirect GEMM: the rows of its left operand are the input's patches, which are read through
// pointers and never copied out as im2col would.
std::optional<CpuPlan> PlanPatches(const OpContext& context, const ConvProblem& problem);
// An indirect GEMM for each phase (phase.h) of a transposed convolution.
std::optional<CpuPlan> PlanPhases(const OpContext& context, const ConvProblem& problem);
std::optional<CpuPlan> PlanDepthwise(const OpContext& context, const ConvProblem& problem);
// For 3 x 3 with constant weights.
std::optional<CpuPlan> PlanWinograd(const OpContext& context, const ConvProblem& problem);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_STRATEGIES_H_
