#ifndef TENSORD_COMPILER_INDEX_CHECK_H_
#define TENSORD_COMPILER_INDEX_CHECK_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "core/status.h"

namespace tensord {

// Kernels cannot fail, so a plan also computes the least and the greatest of a node's indices, and
// the run fails afterwards if they were out of range.
struct IndexCheck {
  // InvalidArgument, naming the node and the index, unless each is from -extent to extent - 1.
  Status Apply(const std::byte* arena) const;
  // The same, for one index along the axis that has extents[axis].
  Status Apply(size_t axis, int64_t index) const;

  std::string where;  // The node and the operator.
  DType dtype = DType::kI64;
  std::vector<int64_t> extents;
  bool of_exponents = false;  // Whether they are a power's, and need only not be negative.
  // Offsets in the arena of a number for each extent.
  int64_t least = 0;
  int64_t greatest = 0;
};

}  // namespace tensord

#endif  // TENSORD_COMPILER_INDEX_CHECK_H_
