#ifndef TENSORD_COMPILER_PASSES_INDEX_BOUNDS_H_
#define TENSORD_COMPILER_PASSES_INDEX_BOUNDS_H_

#include <optional>
#include <vector>

#include "compiler/graph_builder.h"

namespace tensord {

// Values of a builder, each with a number for each of `extents`.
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

// The same for the exponents of a power of integers, which must not be negative. It comes before
// the call is added, since that may overwrite them.
StatusOr<std::optional<IndexBounds>> AddExponentBounds(GraphBuilder& builder, const Operator& op,
                                                       const Attributes& attributes,
                                                       const std::vector<int>& inputs);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_INDEX_BOUNDS_H_
