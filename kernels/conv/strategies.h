// The ways to run a convolution or a matrix product with vector instructions.
//
// Each needs kSimdIsa, and tensors of 1 to kMaxElements elements. One that returns nothing does not
// serve the problem, or does not expect to gain on it.
#ifndef TENSORD_KERNELS_CONV_STRATEGIES_H_
#define TENSORD_KERNELS_CONV_STRATEGIES_H_

#include <optional>

#include "kernels/conv/problem.h"

namespace tensord::gemm {

// Keeps the sizes of copies, and counts of multiply-adds, from overflowing.
inline constexpr int64_t kMaxElements = int64_t{1} << 36;
// The most taps that one output of the kernels may sum, as a window lists them on its stack.
inline constexpr int64_t kMaxTaps = 1024;
inline constexpr int64_t kMaxRunsPerWindow = 8 * kMaxTaps;
// A depthwise multiply-add has a load to itself, so it takes this many of a product's.
inline constexpr int64_t kDepthwiseCost = 3;

CpuPlan PlanGemm(const OpContext& context, const MatMulProblem& problem);
// A product whose left side is the input's patches, which are never copied out.
std::optional<CpuPlan> PlanPatches(const OpContext& context, const ConvProblem& problem);
// A product for each phase of a transposed convolution.
std::optional<CpuPlan> PlanPhases(const OpContext& context, const ConvProblem& problem);
std::optional<CpuPlan> PlanDepthwise(const OpContext& context, const ConvProblem& problem);
// For 3 x 3 with constant weights.
std::optional<CpuPlan> PlanWinograd(const OpContext& context, const ConvProblem& problem);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_STRATEGIES_H_
