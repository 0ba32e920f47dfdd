// The step that runs a formula made by fusion.
#ifndef TENSORD_KERNELS_ELEMENTWISE_FUSED_OPERATOR_H_
#define TENSORD_KERNELS_ELEMENTWISE_FUSED_OPERATOR_H_

#include "kernels/base/operator.h"
#include "kernels/elementwise/expr.h"

namespace tensord::formula {

// Named "chain". It trusts its attributes, so it must stay out of the registry.
const Operator& ChainOperator();

// For a formula that Fits, and whose inputs broadcast to the shape and channels of `output`.
Attributes ChainAttributes(const Formula& formula, const TensorInfo& output);

}  // namespace tensord::formula

#endif  // TENSORD_KERNELS_ELEMENTWISE_FUSED_OPERATOR_H_
