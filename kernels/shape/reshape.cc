// copy, reshape, flatten, squeeze and expand_dims: the operators that keep the elements' order.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/shape/copy.h"
#include "kernels/shape/movement.h"

namespace tensord::ops::reshape {
namespace {

Outputs InferCopy(const OpContext& context) {
  TensorInfo output = context.inputs[0].Packed();
  output.ResetValidRegion();
  return std::vector{output};
}

Outputs InferReshape(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const Ints& given = context.Get<Ints>("shape");
  if (given.size() > kMaxRank)
    return InvalidArgument("shape has %d extents; it may have at most %d", given.size(), kMaxRank);
  const auto refuse = [&](const std::string& why) {
    return InvalidArgument("shape is [%s]; %s", absl::StrJoin(given, ","), why);
  };
  Shape shape = given;
  Checked known = 1;
  int64_t* open = nullptr;
  for (int i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] == 0 && context.Get<bool>("copy_zeros")) {
      if (i >= input.rank())
        return refuse(absl::StrFormat("%s has no axis %d to copy", input.ToString(), i));
      shape[i] = input.shape()[i];
    }
    if (shape[i] >= 0) {
      known = known * shape[i];
    } else if (shape[i] == -1 && open == nullptr) {
      open = &shape[i];
    } else {
      return refuse("its extents must be at least 0, but for one -1");
    }
  }
  if (open != nullptr && known.ok()) {
    if (known.value() == 0) return refuse("beside a 0, the -1 could be any extent");
    *open = input.num_elements() / known.value();
    known = known * *open;
  }
  if (!known.ok() || known.value() != input.num_elements()) {
    return refuse(absl::StrFormat("it must hold the %d elements of %s", input.num_elements(),
                                  input.ToString()));
  }
  return OneOutput(input, shape);
}

Outputs InferFlatten(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  int64_t axis = context.Get<int64_t>("axis");
  if (axis < -input.rank() || axis > input.rank()) {
    return InvalidArgument("axis is %d; for rank %d it must be from %d to %d", axis, input.rank(),
                           -input.rank(), input.rank());
  }
  if (axis < 0) axis += input.rank();
  Shape shape = {1, 1};
  for (int i = 0; i < input.rank(); ++i) shape[i < axis ? 0 : 1] *= input.shape()[i];
  return OneOutput(input, shape);
}

Outputs InferSqueeze(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  Shape shape = input.shape();
  const Ints* given = context.Find<Ints>("axis");
  if (given == nullptr) {
    std::erase(shape, 1);
    return OneOutput(input, shape);
  }
  TD_ASSIGN_OR_RETURN(const std::vector<int> axes, NormalizeAxes(*given, input.rank()));
  for (const int axis : axes) {
    if (shape[axis] != 1) {
      return InvalidArgument("axis %d of %s has extent %d; it must have extent 1", axis,
                             input.ToString(), shape[axis]);
    }
    shape[axis] = -1;
  }
  std::erase(shape, -1);
  return OneOutput(input, shape);
}

Outputs InferExpandDims(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const Ints& given = context.Get<Ints>("axis");
  const int64_t rank = input.rank() + std::ssize(given);
  if (rank > kMaxRank)
    return InvalidArgument("the output's rank would be %d; it must be at most %d", rank, kMaxRank);
  TD_ASSIGN_OR_RETURN(std::vector<int> axes, NormalizeAxes(given, static_cast<int>(rank)));
  std::ranges::sort(axes);
  Shape shape = input.shape();
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return OneOutput(input, shape);
}

// A view of `tensor` in the shape of `like`. There is one only if each new axis lies within a group
// of old axes that are contiguous with each other.
std::optional<TensorInfo> InShape(const TensorInfo& tensor, const TensorInfo& like) {
  if (tensor.shape() == like.shape()) return WithStrides(like, tensor.strides(), tensor.offset());
  if (tensor.num_elements() == 0) return like.Packed();
  Window runs = Window::Over(tensor);
  runs.Remove(tensor.rank());
  runs = runs.Collapsed();
  std::vector<int64_t> strides(like.rank());
  Window::Dim left = {1, {tensor.element_size()}};  // Of the run that is being divided.
  for (int i = like.rank() - 1; i >= 0; --i) {
    const int64_t extent = like.shape()[i];
    if (left.extent == 1 && extent > 1) left = runs.Remove(runs.rank() - 1);
    if (left.extent % extent != 0) return std::nullopt;
    strides[i] = left.strides[0];
    left.extent /= extent;
    if (left.extent > 1) left.strides[0] *= extent;
  }
  return WithStrides(like, strides, tensor.offset());
}

std::optional<TensorInfo> View(const OpContext& context, int /*output*/) {
  return InShape(context.inputs[0], context.outputs[0]);
}

std::vector<Move> Moves(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const TensorInfo& output = context.outputs[0];
  if (const auto view = InShape(input, output)) return {{Window::Over(*view, output)}};
  if (const auto view = InShape(output, input)) return {{Window::Over(input, *view)}};
  return {{Window::Over(input, input.Packed()), kInputOperand, kScratchOperand},
          {Window::Over(output.Packed(), output), kScratchOperand, kOutputOperand}};
}

Origin Define(const OpContext& context) {
  return [from = context.inputs[0].shape(), to = context.outputs[0].shape()](const CpuOperands&,
                                                                             int, Coordinate& at) {
    at = Unravel(Ravel(at, to), from);
    return 0;
  };
}

}  // namespace

const Operator& CopyOperator() {
  static const auto* const kCopy = new Operator(MakeOperator(
      {{.name = "copy", .help = "Copies the elements, from any strides to any others."},
       InferCopy,
       Define,
       Moves,
       View,
       Operator::Order::kAsInput}));
  return *kCopy;
}

std::vector<Operator> Operators() {
  using enum AttributeType;
  const auto make = [](OperatorDescription description, Outputs (*infer)(const OpContext&)) {
    return MakeOperator({std::move(description), infer, Define, Moves, View});
  };
  return {CopyOperator(),
          make({.name = "reshape",
                .help = "Gives the same elements, in row-major order, another shape.",
                .attributes = {{"shape", kInts, "The new extents. One may be -1, for what is left.",
                                true},
                               {"copy_zeros", kBool, "A 0 in shape takes the input's extent there.",
                                false, false}}},
               InferReshape),
          make({.name = "flatten",
                .help = "Reshapes to a matrix.",
                .attributes = {{"axis", kInt, "The first of the axes that become the columns.",
                                false, int64_t{1}}}},
               InferFlatten),
          make({.name = "squeeze",
                .help = "Removes axes of extent 1.",
                .attributes = {{"axis", kInts, "The axes to remove. Default: all of extent 1."}}},
               InferSqueeze),
          make({.name = "expand_dims",
                .help = "Inserts axes of extent 1.",
                .attributes = {{"axis", kInts, "The new axes, as numbered in the output.", true}}},
               InferExpandDims)};
}

}  // namespace tensord::ops::reshape
