// The copy operator, for operators of other families whose work is a copy of some view.
#ifndef TENSORD_KERNELS_SHAPE_COPY_H_
#define TENSORD_KERNELS_SHAPE_COPY_H_

#include "kernels/base/operator.h"

namespace tensord::ops::reshape {

const Operator& CopyOperator();

}  // namespace tensord::ops::reshape

#endif  // TENSORD_KERNELS_SHAPE_COPY_H_
