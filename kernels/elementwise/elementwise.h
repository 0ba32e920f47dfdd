// The element-wise operators, each defined by a formula.
#ifndef TENSORD_KERNELS_ELEMENTWISE_ELEMENTWISE_H_
#define TENSORD_KERNELS_ELEMENTWISE_ELEMENTWISE_H_

#include <functional>
#include <vector>

#include "kernels/base/operator.h"
#include "kernels/elementwise/expr.h"

namespace tensord::ops::elementwise {

// An operator that one formula defines.
struct Function {
  OperatorDescription description;
  // Checks the inputs, and returns the output's shape.
  std::function<StatusOr<Shape>(const Call&)> check;
  // For a call that has been checked.
  std::function<formula::Formula(const Call&)> spell;
};

std::vector<Function> QuantizationFunctions();

}  // namespace tensord::ops::elementwise

#endif  // TENSORD_KERNELS_ELEMENTWISE_ELEMENTWISE_H_
