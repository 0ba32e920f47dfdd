// Element-wise fusion. It replaces connected element-wise nodes with one node that evaluates their
// joined expression in one trip through memory, as far as the limits in kernels/elementwise/expr.h
// allow. No value is computed twice, and each is rounded as before. Optimize calls it last of the
// fusions, on the thread that compiles.
#ifndef TENSORD_COMPILER_PASSES_ELEMENTWISE_FUSION_H_
#define TENSORD_COMPILER_PASSES_ELEMENTWISE_FUSION_H_

#include "compiler/graph_builder.h"

namespace tensord {

void FuseElementwise(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_ELEMENTWISE_FUSION_H_
