// Quantization fusion, which Optimize calls on the thread of the request. A quantized model is
// written as float operators between dequantize and quantize. This pass makes integer operators of
// those patterns, so that values stay in 8 bits from layer to layer. Each result is within one
// level of the pattern's. What it cannot match stays in float.
#ifndef TENSORD_COMPILER_PASSES_QUANTIZATION_FUSION_H_
#define TENSORD_COMPILER_PASSES_QUANTIZATION_FUSION_H_

#include "compiler/graph_builder.h"

namespace tensord {

void FuseQuantized(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_QUANTIZATION_FUSION_H_
