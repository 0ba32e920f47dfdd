#include "core/model_description.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"

namespace tensord {

Status ModelDescription::Port::Check(const TensorInfo& info) const {
  const auto fits = [](int64_t wanted, int64_t given) {
    return wanted == kDynamic || wanted == given;
  };
  if (info.dtype() == dtype && (!shape || std::ranges::equal(*shape, info.shape(), fits)))
    return {};
  return InvalidArgument("input %s is %s; it must be %s%s", Quoted(name), info.ToString(),
                         DTypeName(dtype), shape ? ShapeToString(*shape) : "");
}

}  // namespace tensord
