// The step that runs an expression made by fusion.
#ifndef TENSORD_KERNELS_ELEMENTWISE_FUSED_OPERATOR_H_
#define TENSORD_KERNELS_ELEMENTWISE_FUSED_OPERATOR_H_

#include "kernels/base/operator.h"
#include "kernels/elementwise/expr.h"

namespace tensord::expr {

// Named "chain". It trusts its attributes, so it must stay out of the registry.
const Operator& FusedOperator();

// For an expression that Fits, and whose inputs broadcast to the shape and channels of `output`.
Attributes FusedAttributes(const Expr& expr, const TensorInfo& output);

}  // namespace tensord::expr

#endif  // TENSORD_KERNELS_ELEMENTWISE_FUSED_OPERATOR_H_
