// The element-wise operators, each defined by an expression.
#ifndef TENSORD_KERNELS_ELEMENTWISE_ELEMENTWISE_H_
#define TENSORD_KERNELS_ELEMENTWISE_ELEMENTWISE_H_

#include <functional>
#include <vector>

#include "kernels/base/operator.h"
#include "kernels/elementwise/expr.h"

namespace tensord::ops::elementwise {

// An operator that one expression defines.
struct Function {
  OperatorDescription description;
  // Checks the inputs, and returns the output's shape.
  std::function<StatusOr<Shape>(const OpContext&)> check;
  // For a call that has been checked.
  std::function<expr::Expr(const OpContext&)> spell;
};

std::vector<Function> QuantizationFunctions();

}  // namespace tensord::ops::elementwise

#endif  // TENSORD_KERNELS_ELEMENTWISE_ELEMENTWISE_H_
