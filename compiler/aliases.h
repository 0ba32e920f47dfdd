// Finds the outputs of a graph that may lie in the memory of an input. That is how a recurrent cell
// or a key-value cache stays in its client's buffer from one run to the next. Compile calls it, on
// the thread of the request.
#ifndef TENSORD_COMPILER_ALIASES_H_
#define TENSORD_COMPILER_ALIASES_H_

#include <utility>
#include <vector>

#include "compiler/lowered_graph.h"

namespace tensord {

// Pairs of an input and one of the first `num_outputs` outputs, each by its own index, in order.
std::vector<std::pair<int, int>> FindAliases(const LoweredGraph& graph, int num_outputs);

}  // namespace tensord

#endif  // TENSORD_COMPILER_ALIASES_H_
