#ifndef TENSORD_COMPILER_PASSES_LAYOUT_ASSIGNMENT_H_
#define TENSORD_COMPILER_PASSES_LAYOUT_ASSIGNMENT_H_

#include "compiler/lowered_graph.h"

namespace tensord {

// Chooses the order of each temporary's axes in memory, so that none is converted between
// convolutions, and drops the nodes whose results can be views of their inputs.
LoweredGraph AssignLayouts(LoweredGraph graph);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_LAYOUT_ASSIGNMENT_H_
