#include "core/shape.h"

#include "absl/strings/str_join.h"
#include "core/errors.h"

namespace tensord {

std::string ShapeToString(std::span<const int64_t> shape) {
  const auto format = [](std::string* out, int64_t extent) {
    *out += extent == kDynamic ? "?" : std::to_string(extent);
  };
  constexpr size_t kMost = size_t{2} * kMaxRank;  // A bad shape can be of any length.
  const bool cut = shape.size() > kMost;
  return "[" + absl::StrJoin(cut ? shape.first(kMost) : shape, ",", format) + (cut ? ",...]" : "]");
}

StatusOr<int> NormalizeAxis(int64_t axis, int rank) {
  if (rank == 0) return InvalidArgument("axis %d is out of range: a scalar has no axes", axis);
  if (axis < -rank || axis >= rank) {
    return InvalidArgument("axis %d is out of range for rank %d; it must be from %d to %d", axis,
                           rank, -rank, rank - 1);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace tensord
