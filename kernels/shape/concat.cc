// concat: description, shape rule, definition and moves.
#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/shape/movement.h"

namespace tensord::ops::concat {
namespace {

Outputs Infer(const OpContext& context) {
  const TensorInfo& first = context.inputs[0];
  TD_ASSIGN_OR_RETURN(const int axis, AxisOf(context));
  Shape shape = first.shape();
  Checked total = 0;
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const TensorInfo& input = context.inputs[i];
    if (input.rank() == first.rank()) shape[axis] = input.shape()[axis];
    if (input.shape() != shape || input.dtype() != first.dtype() ||
        input.channels() != first.channels()) {
      return InvalidArgument("input %d is %s; but for axis %d it must match the first, %s", i,
                             input.ToString(), axis, first.ToString());
    }
    if (input.quantization() != first.quantization())
      return InvalidArgument("input %d must have the scale and zero point of the first", i);
    total = total + shape[axis];
  }
  if (!total.ok()) return InvalidArgument("the sum of the extents along axis %d overflows", axis);
  shape[axis] = total.value();
  return OneOutput(first, shape);
}

Origin Define(const OpContext& context) {
  const int axis = *AxisOf(context);
  Ints extents;
  for (const TensorInfo& input : context.inputs) extents.push_back(input.shape()[axis]);
  return [axis, extents](const CpuOperands&, int, Coordinate& at) {
    int input = 0;
    while (at[axis] >= extents[input]) at[axis] -= extents[input++];
    return input;
  };
}

std::vector<Move> Moves(const OpContext& context) {
  const int axis = *AxisOf(context);
  const TensorInfo& output = context.outputs[0];
  std::vector<Move> moves;
  int64_t start = 0;
  for (int i = 0; i < std::ssize(context.inputs); ++i) {
    const int64_t end = start + context.inputs[i].shape()[axis];
    moves.push_back({Window::Over(context.inputs[i], *output.Slice(axis, start, end)),
                     {GpuOperand::Kind::kInput, i}});
    start = end;
  }
  return moves;
}

}  // namespace

std::vector<Operator> Operators() {
  OperatorDescription description = {
      .name = "concat",
      .help = "Joins tensors along one axis.",
      .attributes = {{"axis", AttributeType::kInt, "The axis to join along.", false, int64_t{0}}},
      .repeats_input = true};
  return {MakeOperator({.description = std::move(description),
                        .infer = Infer,
                        .define = Define,
                        .moves = Moves,
                        .order = Operator::Order::kAsInput})};
}

}  // namespace tensord::ops::concat
