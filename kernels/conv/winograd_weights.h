// The weights of a 3 x 3 convolution, transformed for Winograd's method. winograd.cc asks for them
// on the thread that plans the program.
#ifndef TENSORD_KERNELS_CONV_WINOGRAD_WEIGHTS_H_
#define TENSORD_KERNELS_CONV_WINOGRAD_WEIGHTS_H_

#include "kernels/base/operator.h"
#include "kernels/conv/float_kernels.h"

namespace tensord::gemm {

// The transformed filter has a value for each point of an axis, but two points of a strided one
// share theirs.
constexpr int CountFilters(WinogradAxis axis) { return axis.stride > 1 ? 4 : axis.points; }
constexpr int FilterOf(WinogradAxis axis, int point) {
  return axis.stride == 1 || point < 3 ? point : point == 3 ? 1 : 3;
}

// The weights as [panel][filter down][filter across][input channel][column]. Null if one of them is
// not finite, or if the quota has no room to spare. Input 1 must be packable.
ConstantPtr WinogradWeights(const OpContext& context, const ConvProblem& p, const GemmKernel& gemm,
                            const WinogradKernels& kernels);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_WINOGRAD_WEIGHTS_H_
