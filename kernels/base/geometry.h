// Helpers for coordinates, axes and strides. Operators use them in their shape rules, planners and
// reference kernels, and layout assignment and the OpenCL backend use them to order a tensor's axes
// in memory. They are pure, so any thread may call them.
#ifndef TENSORD_KERNELS_BASE_GEOMETRY_H_
#define TENSORD_KERNELS_BASE_GEOMETRY_H_

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/base/operator.h"

namespace tensord {

using Coordinate = std::array<int64_t, kMaxRank>;

// Between a coordinate and its place in row-major order.
Coordinate Unravel(int64_t position, const Shape& shape);
int64_t Ravel(const Coordinate& at, const Shape& shape);
// The byte at which an element starts.
int64_t OffsetAt(const TensorInfo& info, const Coordinate& at);

// Each of `axes` from 0 to rank - 1, in the order given. None may repeat.
StatusOr<std::vector<int>> NormalizeAxes(const Ints& axes, int rank);
// The attribute `axis`, as an axis of the first input.
StatusOr<int> AxisOf(const OpContext& context);

// A dense tensor for elements of `input`, with its type, channels and quantization.
StatusOr<TensorInfo> WithShape(const TensorInfo& input, Shape shape);
// WithShape, as the one output of a shape rule.
Outputs OneOutput(const TensorInfo& input, Shape shape);
// `like` with other strides and another offset, which must be valid for TensorInfo::Strided.
TensorInfo WithStrides(const TensorInfo& like, std::vector<int64_t> strides, int64_t offset);
// Without gaps, and with `axes` in memory from the outermost to the innermost.
TensorInfo PackedInOrder(const TensorInfo& info, const Ints& axes);

// The shape to which all of `inputs` broadcast, as in NumPy.
StatusOr<Shape> BroadcastShape(std::span<const TensorInfo> inputs);
// The strides of `info` broadcast to rank `rank`: 0 for each axis that it lacks or whose extent is
// 1.
std::vector<int64_t> BroadcastStrides(const TensorInfo& info, int rank);
// Whether every stride is a multiple of the element type's size.
bool HasAlignedStrides(const TensorInfo& info);

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_GEOMETRY_H_
