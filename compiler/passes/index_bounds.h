// Adds the min and max reductions that let a run find an index out of range, or a negative integer
// exponent, although kernels cannot fail. Compile has a RunChecks for each graph that it builds, on
// its own thread.
#ifndef TENSORD_COMPILER_PASSES_INDEX_BOUNDS_H_
#define TENSORD_COMPILER_PASSES_INDEX_BOUNDS_H_

#include <string>
#include <vector>

#include "compiler/graph_builder.h"
#include "compiler/index_check.h"

namespace tensord {

// Whether the node has indices that must be in range.
bool HasIndices(const Node& node);

// Constants are checked at once, and an error names the node by `label`, which may be empty.
struct RunChecks {
  // For a power of integers. Call it before the node is added, since a power that runs in place may
  // overwrite its exponents.
  Status AddForExponents(GraphBuilder& builder, const Node& node, const std::string& label);
  // For a node that `builder` has accepted, and that HasIndices.
  Status AddForIndices(GraphBuilder& builder, const Node& node, const std::string& label);

  // The checks that must wait for a run, and for each the builder's two values that hold the least
  // and the greatest number.
  std::vector<IndexCheck> checks;
  std::vector<int> values;
};

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_INDEX_BOUNDS_H_
