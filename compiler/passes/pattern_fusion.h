#ifndef TENSORD_COMPILER_PASSES_PATTERN_FUSION_H_
#define TENSORD_COMPILER_PASSES_PATTERN_FUSION_H_

#include "compiler/graph_builder.h"

namespace tensord {

// Puts single operators in place of what exporters write out in f32 nodes: silu, gelu,
// hard_sigmoid, hard_swish, relu, clip and layer_norm. Also bypasses casts that change nothing.
void FusePatterns(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_PATTERN_FUSION_H_
