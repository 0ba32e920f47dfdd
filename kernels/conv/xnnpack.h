// XNNPACK's convolution, as windows on the daemon's own threads. No other file knows its API.
#ifndef TENSORD_KERNELS_CONV_XNNPACK_H_
#define TENSORD_KERNELS_CONV_XNNPACK_H_

#include <optional>
#include <string_view>

#include "kernels/conv/problem.h"

namespace tensord::gemm {

// Whether the build found the API of February 2022, which Debian 12 has, and the library started.
bool HasXnnpack();

// As the planners of strategies.h. It serves constant weights and biases, within the quota. On x86,
// XNNPACK turns a NaN into the lowest value that the activation allows.
std::optional<CpuPlan> PlanXnnpack(const OpContext& context, const ConvProblem& problem,
                                   std::string_view op);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_XNNPACK_H_
