// What the operators that only move elements share.
#ifndef TENSORD_KERNELS_MOVEMENT_MOVEMENT_H_
#define TENSORD_KERNELS_MOVEMENT_MOVEMENT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "kernels/movement/moves.h"
#include "kernels/operator.h"

namespace tensord {

using Coordinate = std::array<int64_t, kMaxRank>;

// Between a coordinate and its place in row-major order.
Coordinate Unravel(int64_t position, const Shape& shape);
int64_t Ravel(const Coordinate& at, const Shape& shape);
// The byte at which an element starts.
int64_t OffsetAt(const TensorInfo& info, const Coordinate& at);

// Each of `axes` from 0 to rank - 1, in the order given. None may repeat.
StatusOr<std::vector<int>> NormalizeAxes(const Ints& axes, int rank);

// A dense tensor for elements of `input`, with its type, channels and quantization.
StatusOr<TensorInfo> WithShape(const TensorInfo& input, Shape shape);
// The same as a shape rule's answer.
StatusOr<std::vector<TensorInfo>> OneOutput(const TensorInfo& input, Shape shape);
// `like`, placed by `strides` and `offset`, which must be sound.
TensorInfo WithStrides(const TensorInfo& like, std::vector<int64_t> strides, int64_t offset);

// An operator's definition. It turns the coordinate of an output's element into that of the input
// element that goes there, and returns the input's number; or -1, where there is none.
using Origin = std::function<int(const CpuOperands& operands, int output, Coordinate& at)>;

// The scalar reference. Each value of an element with no origin gets the low bytes of `fill`.
CpuPlan PlanMoveReference(std::string_view name, const Call& call, Origin origin,
                          uint64_t fill = 0);

// An operator for every type, whose kernels are the shared ones.
struct Movement {
  OperatorDescription description;  // The types are filled in.
  std::function<StatusOr<std::vector<TensorInfo>>(const Call&)> infer;
  std::function<Origin(const Call&)> define;
  // If this is left out, each output is copied from its view, which must always exist.
  std::function<std::vector<Move>(const Call&)> moves = {};
  std::function<std::optional<TensorInfo>(const Call&, int output)> view = {};
  Operator::Order order = Operator::Order::kAny;
};
Operator MakeOperator(Movement movement);

// A program, the same for all types, in which `source` can use values.cl.
GpuProgram MovementProgram(std::string_view source);

}  // namespace tensord

#endif  // TENSORD_KERNELS_MOVEMENT_MOVEMENT_H_
