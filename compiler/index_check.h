// IndexCheck fails a run whose indices were out of range, as in a gather. Kernels cannot fail, so
// the compiler adds nodes that compute the least and the greatest index (passes/index_bounds.h),
// and the scheduler's job applies the check to them when the run has ended. Constant indices are
// checked while compiling. Apply is const, so any thread may call it.
#ifndef TENSORD_COMPILER_INDEX_CHECK_H_
#define TENSORD_COMPILER_INDEX_CHECK_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "core/status.h"

namespace tensord {

struct IndexCheck {
  // Reads the bounds from a run's arena. Returns InvalidArgument, naming the node and the index,
  // unless each is from -extent to extent - 1.
  Status Apply(const std::byte* arena) const;
  // The same, for one index along the axis that has extents[axis].
  Status Apply(size_t axis, int64_t index) const;

  std::string where;  // The node and the operator.
  DType dtype = DType::kI64;
  std::vector<int64_t> extents;
  bool of_exponents = false;  // They are integer exponents, which need only be at least 0.
  // Where the least and the greatest indices lie in the arena. Each is an array with one number for
  // each of `extents`.
  int64_t least = 0;
  int64_t greatest = 0;
};

}  // namespace tensord

#endif  // TENSORD_COMPILER_INDEX_CHECK_H_
