// The element-wise operators as formulas, for fusing them.
#ifndef TENSORD_KERNELS_OPS_ELEMENTWISE_ELEMENTWISE_H_
#define TENSORD_KERNELS_OPS_ELEMENTWISE_ELEMENTWISE_H_

#include <functional>
#include <string_view>
#include <vector>

#include "kernels/formula/formula.h"
#include "kernels/operator.h"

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

bool IsElementwise(std::string_view op);

// What a sound call of an element-wise operator computes.
formula::Formula FormulaOf(std::string_view op, const Call& call);

}  // namespace tensord::ops::elementwise

#endif  // TENSORD_KERNELS_OPS_ELEMENTWISE_ELEMENTWISE_H_
