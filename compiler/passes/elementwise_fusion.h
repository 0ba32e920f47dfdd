#ifndef TENSORD_COMPILER_PASSES_ELEMENTWISE_FUSION_H_
#define TENSORD_COMPILER_PASSES_ELEMENTWISE_FUSION_H_

#include "compiler/graph_builder.h"

namespace tensord {

// Fuses connected element-wise nodes into single passes, as far as an expression's limits allow. No
// value is computed twice, and each is rounded as before.
void FuseElementwise(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_ELEMENTWISE_FUSION_H_
