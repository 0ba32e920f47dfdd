// The order of the optimization passes: image, pattern, epilogue and element-wise fusion, then
// layout assignment. Compile calls it once the graph's outputs are set, on the thread of the
// request.
#ifndef TENSORD_COMPILER_PASSES_OPTIMIZE_H_
#define TENSORD_COMPILER_PASSES_OPTIMIZE_H_

#include "compiler/graph_builder.h"
#include "compiler/lowered_graph.h"

namespace tensord {

// The optimized graph's results differ from those of the builder's nodes by rounding alone.
LoweredGraph Optimize(GraphBuilder& builder);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_OPTIMIZE_H_
