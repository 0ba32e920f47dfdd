// The order of the passes. Compile calls these, on the thread of the request, once a graph has its
// outputs.
#ifndef TENSORD_COMPILER_PASSES_OPTIMIZE_H_
#define TENSORD_COMPILER_PASSES_OPTIMIZE_H_

#include "compiler/graph_builder.h"
#include "compiler/lowered_graph.h"

namespace tensord {

// The passes whose work a FusedProgram keeps for other shapes.
void FuseLayers(GraphBuilder& builder);
// Those that run for each set of shapes.
LoweredGraph LowerForShapes(GraphBuilder& builder);

inline LoweredGraph Optimize(GraphBuilder& builder) {
  FuseLayers(builder);
  return LowerForShapes(builder);
}

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_OPTIMIZE_H_
