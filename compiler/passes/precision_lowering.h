// Precision lowering, which Optimize calls on the thread of the request if the CPU has arithmetic
// in f16. Convolutions and matmuls of f32 whose attribute `precision` allows it become ones of f16,
// and values stay in f16 through the pools, sums, activations and movements between them. All else,
// such as normalizations and softmax, stays in f32, as do the program's inputs and outputs.
#ifndef TENSORD_COMPILER_PASSES_PRECISION_LOWERING_H_
#define TENSORD_COMPILER_PASSES_PRECISION_LOWERING_H_

#include "compiler/graph_builder.h"

namespace tensord {

bool AllowsLowerPrecision(const GraphBuilder& builder);
void LowerPrecision(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_PRECISION_LOWERING_H_
