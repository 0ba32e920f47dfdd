// Pattern fusion. It recognizes operators that exporters write out as several f32 nodes, and puts
// one node in their place: silu, gelu, hard_sigmoid, hard_swish, relu, clip and layer_norm. It also
// bypasses casts that change nothing. Optimize calls it before epilogue fusion, which can then take
// in the activations; it runs on the thread that compiles.
#ifndef TENSORD_COMPILER_PASSES_PATTERN_FUSION_H_
#define TENSORD_COMPILER_PASSES_PATTERN_FUSION_H_

#include "compiler/graph_builder.h"

namespace tensord {

void FusePatterns(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_PATTERN_FUSION_H_
