// Shapes and axis numbers, in NumPy's order: axis 0 is outermost. Every layer uses them, mostly
// through TensorInfo, and this is one of the client library's public headers. The functions are
// pure, so any thread may call them.
#ifndef TENSORD_CORE_SHAPE_H_
#define TENSORD_CORE_SHAPE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/status.h"

namespace tensord {

inline constexpr int kMaxRank = 8;

// The extent of a dimension that is not known yet.
inline constexpr int64_t kDynamic = -1;

// One extent for each axis. TensorInfo checks it.
using Shape = std::vector<int64_t>;

// "[2,?,5]", where ? is a dynamic dimension.
std::string ShapeToString(std::span<const int64_t> shape);

// Maps an axis in [-rank, rank) to [0, rank).
StatusOr<int> NormalizeAxis(int64_t axis, int rank);

}  // namespace tensord

#endif  // TENSORD_CORE_SHAPE_H_
