// Layout assignment. It chooses the order of each temporary's axes in memory, so that tensors stay
// channels-last from one convolution to the next, and drops the nodes whose results can be strided
// views of their inputs. Optimize calls it after the fusions, on the thread that compiles.
#ifndef TENSORD_COMPILER_PASSES_LAYOUT_ASSIGNMENT_H_
#define TENSORD_COMPILER_PASSES_LAYOUT_ASSIGNMENT_H_

#include "compiler/lowered_graph.h"

namespace tensord {

LoweredGraph AssignLayouts(LoweredGraph graph);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_LAYOUT_ASSIGNMENT_H_
