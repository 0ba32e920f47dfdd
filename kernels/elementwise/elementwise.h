// Function is the definition of an element-wise operator: a shape rule and an expression.
// elementwise.cc makes an Operator of each, and quantize.cc supplies two of them. Their functions
// are pure, and are called by the threads that compile and plan.
#ifndef TENSORD_KERNELS_ELEMENTWISE_ELEMENTWISE_H_
#define TENSORD_KERNELS_ELEMENTWISE_ELEMENTWISE_H_

#include <functional>
#include <vector>

#include "kernels/base/operator.h"
#include "kernels/elementwise/expr.h"

namespace tensord::ops::elementwise {

struct Function {
  OperatorDescription description;
  // Checks the inputs, and returns the output's shape.
  std::function<StatusOr<Shape>(const OpContext&)> check;
  // Returns the expression, for a call that `check` accepted.
  std::function<expr::Expr(const OpContext&)> spell;
};

std::vector<Function> QuantizationFunctions();

}  // namespace tensord::ops::elementwise

#endif  // TENSORD_KERNELS_ELEMENTWISE_ELEMENTWISE_H_
