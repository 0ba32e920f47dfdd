// Attention fusion makes one `attention` node of two matrix products with a softmax between them,
// with the scaling and the masks that exporters put before the softmax. FuseLayers calls it, on the
// thread that compiles, before epilogue fusion can take those nodes apart.
#ifndef TENSORD_COMPILER_PASSES_ATTENTION_FUSION_H_
#define TENSORD_COMPILER_PASSES_ATTENTION_FUSION_H_

#include "compiler/graph_builder.h"

namespace tensord {

void FuseAttention(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_ATTENTION_FUSION_H_
