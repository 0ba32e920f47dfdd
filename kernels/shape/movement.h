// What the operators that only move elements share, such as transpose, concat and reshape. Each
// gives a shape rule, a mapping of coordinates for the scalar reference, and a view or a list of
// strided copies; MakeOperator supplies the planners for both devices. The files of this folder
// call it while the registry is built, and the planners may be called from any thread.
#ifndef TENSORD_KERNELS_SHAPE_MOVEMENT_H_
#define TENSORD_KERNELS_SHAPE_MOVEMENT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "kernels/base/geometry.h"
#include "kernels/base/moves.h"
#include "kernels/base/operator.h"

namespace tensord {

// An operator's definition, for the scalar reference. It changes `at` from the coordinate of an
// output element to that of the input element that goes there, and returns the input's number; or
// -1 if the element comes from no input.
using Origin = std::function<int(const CpuOperands& operands, int output, Coordinate& at)>;

// The scalar reference. Each value of an element with no origin gets the low bytes of `fill`.
CpuPlan PlanMoveReference(std::string_view name, const OpContext& context, Origin origin,
                          uint64_t fill = 0);

// An operator for every type, whose kernels are the shared ones.
struct Movement {
  OperatorDescription description;  // The types are filled in.
  std::function<Outputs(const OpContext&)> infer;
  std::function<Origin(const OpContext&)> define;
  // If this is left out, each output is copied from its view, which must always exist.
  std::function<std::vector<Move>(const OpContext&)> moves = {};
  std::function<std::optional<TensorInfo>(const OpContext&, int output)> view = {};
  Operator::Order order = Operator::Order::kAny;
};
Operator MakeOperator(Movement movement);

// A program, the same for all types, in which `source` can use values.cl.
GpuProgram MovementProgram(std::string_view source);

}  // namespace tensord

#endif  // TENSORD_KERNELS_SHAPE_MOVEMENT_H_
