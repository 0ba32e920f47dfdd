// The step that runs a formula made by fusion.
#ifndef TENSORD_KERNELS_FORMULA_CHAIN_H_
#define TENSORD_KERNELS_FORMULA_CHAIN_H_

#include "kernels/formula/formula.h"
#include "kernels/operator.h"

namespace tensord::formula {

// Named "chain". It trusts its attributes, so it must stay out of the registry.
const Operator& ChainOperator();

// For a formula that Fits, and whose inputs broadcast to the shape and channels of `output`.
Attributes ChainAttributes(const Formula& formula, const TensorInfo& output);

}  // namespace tensord::formula

#endif  // TENSORD_KERNELS_FORMULA_CHAIN_H_
