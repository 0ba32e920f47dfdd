// Turns a transposed convolution whose windows do not overlap, and that has few output channels,
// into a pointwise one and depth_to_space. That is how segmenters and text detectors end, and a
// GEMM's tiles would be nearly empty for it. Optimize calls it after epilogue fusion, on the thread
// that compiles.
#ifndef TENSORD_COMPILER_PASSES_DECONVOLUTION_H_
#define TENSORD_COMPILER_PASSES_DECONVOLUTION_H_

#include "compiler/graph_builder.h"

namespace tensord {

void RewriteDeconvolutions(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_DECONVOLUTION_H_
