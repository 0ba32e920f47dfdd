// Gives the reduction operators to other families whose work is one of them: pool.cc runs a global
// pool as a mean or a max. Any thread may call it.
#ifndef TENSORD_KERNELS_REDUCE_REDUCE_H_
#define TENSORD_KERNELS_REDUCE_REDUCE_H_

#include <string_view>

#include "kernels/base/operator.h"

namespace tensord::ops::reduce {

// `name` is one of sum, mean, prod, sum_square, min and max.
const Operator& ReductionOperator(std::string_view name);

}  // namespace tensord::ops::reduce

#endif  // TENSORD_KERNELS_REDUCE_REDUCE_H_
