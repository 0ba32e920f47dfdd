#include "compiler/index_check.h"

#include "core/element.h"
#include "core/errors.h"

namespace tensord {

Status IndexCheck::Apply(const std::byte* arena) const {
  for (size_t i = 0; i < extents.size(); ++i) {
    for (const int64_t offset : {greatest, least}) {
      TD_RETURN_IF_ERROR(Apply(i, LoadAs<int64_t>(dtype, arena + offset + i * SizeOf(dtype))));
    }
  }
  return {};
}

Status IndexCheck::Apply(size_t axis, int64_t index) const {
  if (of_exponents) {
    if (index >= 0) return {};
    return InvalidArgument(
        "%s: an integer to the negative power %d is no integer; give a float dtype", where, index);
  }
  if (index >= -extents[axis] && index < extents[axis]) return {};
  return InvalidArgument("%s: the index %d is out of range for an axis of %d elements", where,
                         index, extents[axis]);
}

}  // namespace tensord
