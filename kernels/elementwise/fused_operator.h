// The operator of a node made by element-wise fusion: it runs any expression, which is encoded in
// the node's attributes. Only that pass uses this header, on the thread that compiles; the backends
// then plan the node like any other.
#ifndef TENSORD_KERNELS_ELEMENTWISE_FUSED_OPERATOR_H_
#define TENSORD_KERNELS_ELEMENTWISE_FUSED_OPERATOR_H_

#include "kernels/base/operator.h"
#include "kernels/elementwise/expr.h"

namespace tensord::expr {

// Its name in kernel names and messages is "chain". It trusts its attributes, so it must stay out
// of the registry, where clients could call it.
const Operator& FusedOperator();

// Encodes `expr` as attributes. Fits(expr) must hold, and its inputs must broadcast to the shape
// and channels of `output`.
Attributes FusedAttributes(const Expr& expr, const TensorInfo& output);

}  // namespace tensord::expr

#endif  // TENSORD_KERNELS_ELEMENTWISE_FUSED_OPERATOR_H_
