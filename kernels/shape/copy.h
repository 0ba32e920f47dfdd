// Exposes the copy operator, whose planners copy a tensor from any strides to any others. Operators
// of other families use it when their work is a copy of some view, as in kernels/image. The
// Operator is immutable and lives as long as the process, so any thread may use it.
#ifndef TENSORD_KERNELS_SHAPE_COPY_H_
#define TENSORD_KERNELS_SHAPE_COPY_H_

#include "kernels/base/operator.h"

namespace tensord::ops::reshape {

const Operator& CopyOperator();

}  // namespace tensord::ops::reshape

#endif  // TENSORD_KERNELS_SHAPE_COPY_H_
