#ifndef TENSORD_COMPILER_PASSES_OPTIMIZE_H_
#define TENSORD_COMPILER_PASSES_OPTIMIZE_H_

#include "compiler/graph_builder.h"
#include "compiler/lowered_graph.h"

namespace tensord {

// Fuses nodes, then places the temporaries. Results differ from the builder's by rounding alone.
LoweredGraph Optimize(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_OPTIMIZE_H_
