// Adds the min and max reductions that let a run find an index out of range, or a negative integer
// exponent, although kernels cannot fail. Compile calls these for each node as it builds the graph,
// on its own thread, and makes an IndexCheck (compiler/index_check.h) of each result.
#ifndef TENSORD_COMPILER_PASSES_INDEX_BOUNDS_H_
#define TENSORD_COMPILER_PASSES_INDEX_BOUNDS_H_

#include <optional>
#include <vector>

#include "compiler/graph_builder.h"

namespace tensord {

// `least` and `greatest` are values of a GraphBuilder. Each holds one number for each of `extents`.
struct IndexBounds {
  int least;
  int greatest;
  Ints extents;
  bool of_exponents = false;
};

// For a call that `builder` has accepted and whose indices must be in range, adds the nodes that
// find their bounds. Nothing for any other call. The results are constants if the indices are.
StatusOr<std::optional<IndexBounds>> AddIndexBounds(GraphBuilder& builder, const Operator& op,
                                                    const Attributes& attributes,
                                                    const std::vector<int>& inputs);

// The same for the exponents of a power of integers, which must not be negative. Call it before the
// power is added, since a power that runs in place may overwrite its exponents.
StatusOr<std::optional<IndexBounds>> AddExponentBounds(GraphBuilder& builder, const Operator& op,
                                                       const Attributes& attributes,
                                                       const std::vector<int>& inputs);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_INDEX_BOUNDS_H_
