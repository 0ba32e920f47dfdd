#include "kernels/base/geometry.h"

#include <algorithm>

#include "core/errors.h"
#include "kernels/base/validation.h"

namespace tensord {

Coordinate Unravel(int64_t position, const Shape& shape) {
  Coordinate at = {};
  for (int64_t i = std::ssize(shape) - 1; i >= 0; position /= shape[i--])
    at[i] = position % shape[i];
  return at;
}

int64_t Ravel(const Coordinate& at, const Shape& shape) {
  int64_t position = 0;
  for (size_t i = 0; i < shape.size(); ++i) position = position * shape[i] + at[i];
  return position;
}

int64_t OffsetAt(const TensorInfo& info, const Coordinate& at) {
  int64_t offset = info.offset();
  for (int i = 0; i < info.rank(); ++i) offset += at[i] * info.strides()[i];
  return offset;
}

StatusOr<std::vector<int>> NormalizeAxes(const Ints& axes, int rank) {
  std::vector<int> normal;
  for (const int64_t given : axes) {
    TD_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given, rank));
    if (std::ranges::count(normal, axis) > 0)
      return InvalidArgument("axis %d is given twice", axis);
    normal.push_back(axis);
  }
  return normal;
}

StatusOr<TensorInfo> WithShape(const TensorInfo& input, Shape shape) {
  TD_RETURN_IF_ERROR(RequirePerTensorQuantization(input));
  if (const auto negative = std::ranges::find(shape, kDynamic); negative != shape.end())
    return InvalidArgument("dimension %d is -1; it must be at least 0", negative - shape.begin());
  TD_ASSIGN_OR_RETURN(TensorInfo output,
                      TensorInfo::Dense(input.dtype(), std::move(shape), input.channels()));
  output.set_layout(input.layout());
  TD_RETURN_IF_ERROR(output.SetQuantization(input.quantization()));
  return output;
}

Outputs OneOutput(const TensorInfo& input, Shape shape) {
  TD_ASSIGN_OR_RETURN(TensorInfo output, WithShape(input, std::move(shape)));
  return std::vector{std::move(output)};
}

TensorInfo WithStrides(const TensorInfo& like, std::vector<int64_t> strides, int64_t offset) {
  TensorInfo placed =
      TensorInfo::Strided(like.dtype(), like.shape(), std::move(strides), offset, like.channels())
          .value();
  placed.set_layout(like.layout());
  placed.SetQuantization(like.quantization()).OrThrow();
  return placed;
}

StatusOr<Shape> BroadcastShape(std::span<const TensorInfo> inputs) {
  Shape shape;
  for (const TensorInfo& input : inputs) {
    const Shape before = shape;
    shape.insert(shape.begin(), std::max<int64_t>(input.rank() - std::ssize(shape), 0), 1);
    for (int i = 1; i <= input.rank(); ++i) {
      const int64_t given = input.shape().end()[-i];
      int64_t& extent = shape.end()[-i];
      if (extent == 1) extent = given;
      if (given == extent || given == 1) continue;
      return InvalidArgument(
          "the shapes %s and %s have extents %d and %d on axis %d; they must match, or one be 1",
          ShapeToString(before), ShapeToString(input.shape()), extent, given, -i);
    }
  }
  return shape;
}

std::vector<int64_t> BroadcastStrides(const TensorInfo& info, int rank) {
  std::vector<int64_t> strides(rank);
  for (int i = 0; i < info.rank(); ++i)
    strides[rank - info.rank() + i] = info.shape()[i] > 1 ? info.strides()[i] : 0;
  return strides;
}

bool HasAlignedStrides(const TensorInfo& info) {
  const int size = SizeOf(info.dtype());
  return std::ranges::all_of(info.strides(), [size](int64_t stride) { return stride % size == 0; });
}

TensorInfo PackedInOrder(const TensorInfo& info, const Ints& axes) {
  if (std::ranges::is_sorted(axes)) return info.Packed();
  Ints back(axes.size());
  for (int64_t i = 0; i < std::ssize(axes); ++i) back[axes[i]] = i;
  TensorInfo packed = *info.Permute(axes)->Packed().Permute(back);
  packed.set_layout(info.layout());
  return packed;
}

StatusOr<int> AxisOf(const OpContext& context) {
  return NormalizeAxis(context.Get<int64_t>("axis"), context.inputs[0].rank());
}

}  // namespace tensord
