// transpose, slice, split and expand: the operators whose outputs can always be described as
// strided views of their input.
#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/shape/movement.h"

namespace tensord::ops::view {
namespace {

constexpr int64_t kMaxParts = 1024;

Ints Permutation(const OpContext& context) {
  if (const Ints* given = context.Find<Ints>("axes")) return *given;
  Ints axes(context.inputs[0].rank());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return axes;
}

StatusOr<TensorInfo> Transposed(const OpContext& context) {
  const Ints axes = Permutation(context);
  TD_RETURN_IF_ERROR(NormalizeAxes(axes, context.inputs[0].rank()).status());
  TD_ASSIGN_OR_RETURN(TensorInfo view, context.inputs[0].Permute(axes));
  view.ResetValidRegion();
  return view;
}

Movement Transpose() {
  return {
      .description = {.name = "transpose",
                      .help = "Reorders the axes.",
                      .attributes = {{"axes", AttributeType::kInts,
                                      "For each output axis, the input's. Default: reversed."}}},
      .infer = [](const OpContext& context) -> Outputs {
        TD_ASSIGN_OR_RETURN(const TensorInfo view, Transposed(context));
        return std::vector{view.Packed()};
      },
      .define = [](const OpContext& context) -> Origin {
        return [axes = *NormalizeAxes(Permutation(context), context.inputs[0].rank())](
                   const CpuOperands&, int, Coordinate& at) {
          const Coordinate to = at;
          for (size_t i = 0; i < axes.size(); ++i) at[axes[i]] = to[i];
          return 0;
        };
      },
      .view = [](const OpContext& context, int) { return *Transposed(context); }};
}

// The indices that a slice takes along one axis.
struct Stretch {
  int64_t start;
  int64_t step;
  int64_t count;
};

Stretch Clamp(int64_t start, int64_t end, int64_t step, int64_t extent, bool clamp_start) {
  if (extent == 0 || (step < 0 && start < -extent && !clamp_start)) return {0, 1, 0};
  step = std::clamp(step, -extent, extent);
  const int64_t back = step < 0 ? 1 : 0;
  start = std::clamp<int64_t>(start < 0 ? start + extent : start, 0, extent - back);
  end = std::clamp(end < 0 ? end + extent : end, -back, extent - back);
  const int64_t distance = step < 0 ? start - end : end - start;
  if (distance <= 0) return {0, 1, 0};
  const int64_t count = CeilDiv(distance, std::abs(step));
  return {start, count > 1 ? step : 1, count};
}

// One for each axis of the input.
StatusOr<std::vector<Stretch>> Stretches(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const Ints& starts = context.Get<Ints>("starts");
  for (const char* name : {"ends", "axes", "steps"}) {
    const Ints* list = context.Find<Ints>(name);
    if (list == nullptr || list->size() == starts.size()) continue;
    return InvalidArgument("%s has %d values; it must have as many as starts, %d", name,
                           list->size(), starts.size());
  }
  Ints first_axes(starts.size());
  std::iota(first_axes.begin(), first_axes.end(), 0);
  const Ints* given = context.Find<Ints>("axes");
  TD_ASSIGN_OR_RETURN(const std::vector<int> axes,
                      NormalizeAxes(given != nullptr ? *given : first_axes, input.rank()));
  std::vector<Stretch> stretches;
  for (const int64_t extent : input.shape()) stretches.push_back({0, 1, extent});
  const Ints* steps = context.Find<Ints>("steps");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t step = steps != nullptr ? (*steps)[i] : 1;
    if (step == 0) return InvalidArgument("the step along axis %d is 0; it must not be", axes[i]);
    stretches[axes[i]] = Clamp(starts[i], context.Get<Ints>("ends")[i], step,
                               input.shape()[axes[i]], context.Get<bool>("clamp_start"));
  }
  return stretches;
}

TensorInfo Sliced(const OpContext& context, int /*output*/) {
  const TensorInfo& input = context.inputs[0];
  if (context.outputs[0].num_elements() == 0) return context.outputs[0].Packed();
  const std::vector<Stretch> stretches = *Stretches(context);
  std::vector<int64_t> strides = input.strides();
  int64_t offset = input.offset();
  for (int i = 0; i < input.rank(); ++i) {
    offset += stretches[i].start * strides[i];
    strides[i] *= stretches[i].step;
  }
  return WithStrides(context.outputs[0], strides, offset);
}

Movement Slice() {
  using enum AttributeType;
  return {.description =
              {.name = "slice",
               .help = "Takes evenly spaced indices along some axes.",
               .attributes =
                   {{"starts", kInts,
                     "The first indices, as in NumPy: negative ones count from the end.", true},
                    {"ends", kInts, "The indices to stop before, likewise.", true},
                    {"axes", kInts, "The axes to slice. Default: 0, 1 and so on."},
                    {"steps", kInts, "The spacings; negative to go backward. Default: 1."},
                    {"clamp_start", kBool,
                     "Whether going backward from before index 0 takes that element, as in ONNX.",
                     false, false}}},
          .infer = [](const OpContext& context) -> Outputs {
            TD_ASSIGN_OR_RETURN(const std::vector<Stretch> stretches, Stretches(context));
            Shape shape;
            for (const Stretch& stretch : stretches) shape.push_back(stretch.count);
            return OneOutput(context.inputs[0], shape);
          },
          .define = [](const OpContext& context) -> Origin {
            return [stretches = *Stretches(context)](const CpuOperands&, int, Coordinate& at) {
              for (size_t i = 0; i < stretches.size(); ++i)
                at[i] = stretches[i].start + at[i] * stretches[i].step;
              return 0;
            };
          },
          .view = Sliced,
          .order = Operator::Order::kAsInput};
}

StatusOr<Ints> PartSizes(const OpContext& context, int64_t extent) {
  const int64_t parts = context.Get<int64_t>("parts");
  if (parts < 1 || parts > kMaxParts)
    return InvalidArgument("parts is %d; it must be from 1 to %d", parts, kMaxParts);
  const Ints* given = context.Find<Ints>("sizes");
  if (given == nullptr) {
    Ints sizes(parts, CeilDiv(extent, parts));
    sizes.back() = extent - (parts - 1) * sizes[0];
    if (sizes.back() >= 0) return sizes;
    return InvalidArgument("parts is %d; an extent of %d must fill all but the last, at %d each",
                           parts, extent, sizes[0]);
  }
  if (std::ssize(*given) != parts)
    return InvalidArgument("sizes has %d values; it needs one for each of %d parts", given->size(),
                           parts);
  Checked total = 0;
  for (const int64_t size : *given) {
    if (size < 0) return InvalidArgument("a size is %d; it must be at least 0", size);
    total = total + size;
  }
  if (total.ok() && total.value() == extent) return *given;
  return InvalidArgument("sizes is %s; they must add up to the axis's extent, %d",
                         ShapeToString(*given), extent);
}

Outputs InferSplit(const OpContext& context) {
  Shape shape = context.inputs[0].shape();
  TD_ASSIGN_OR_RETURN(const int axis, AxisOf(context));
  TD_ASSIGN_OR_RETURN(const Ints sizes, PartSizes(context, shape[axis]));
  std::vector<TensorInfo> outputs;
  for (const int64_t size : sizes) {
    shape[axis] = size;
    TD_ASSIGN_OR_RETURN(outputs.emplace_back(), WithShape(context.inputs[0], shape));
  }
  return outputs;
}

// For each part, its first index along the axis.
Ints PartStarts(const OpContext& context, int axis) {
  Ints starts = *PartSizes(context, context.inputs[0].shape()[axis]);
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
  return starts;
}

TensorInfo Part(const OpContext& context, int output) {
  const TensorInfo& input = context.inputs[0];
  if (context.outputs[output].num_elements() == 0) return context.outputs[output].Packed();
  const int axis = *AxisOf(context);
  return WithStrides(context.outputs[output], input.strides(),
                     input.offset() + PartStarts(context, axis)[output] * input.strides()[axis]);
}

Movement Split() {
  using enum AttributeType;
  return {.description =
              {.name = "split",
               .help = "Cuts one axis into parts.",
               .attributes = {{"parts", kInt, "The number of outputs, at most 1024.", true},
                              {"axis", kInt, "The axis to cut.", false, int64_t{0}},
                              {"sizes", kInts,
                               "Each part's extent. Default: equal, but the last may be smaller."}},
               .outputs_from = "parts"},
          .infer = InferSplit,
          .define = [](const OpContext& context) -> Origin {
            const int axis = *AxisOf(context);
            return [axis, starts = PartStarts(context, axis)](const CpuOperands&, int output,
                                                              Coordinate& at) {
              at[axis] += starts[output];
              return 0;
            };
          },
          .view = Part,
          .order = Operator::Order::kAsInput};
}

Outputs InferExpand(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  const Ints& given = context.Get<Ints>("shape");
  Shape shape = given;
  if (std::ssize(shape) < input.rank()) shape.insert(shape.begin(), input.rank() - shape.size(), 1);
  for (int i = 0; i < input.rank(); ++i) {
    int64_t& extent = shape[shape.size() - input.rank() + i];
    if (extent == 1) extent = input.shape()[i];
    if (extent == input.shape()[i] || input.shape()[i] == 1) continue;
    return InvalidArgument("shape is %s; it must broadcast with %s", ShapeToString(given),
                           input.ToString());
  }
  return OneOutput(input, shape);
}

TensorInfo Expanded(const OpContext& context, int /*output*/) {
  const TensorInfo& input = context.inputs[0];
  const TensorInfo& output = context.outputs[0];
  return WithStrides(output, BroadcastStrides(input, output.rank()), input.offset());
}

Movement Expand() {
  return {.description = {.name = "expand",
                          .help = "Broadcasts with a shape.",
                          .attributes = {{"shape", AttributeType::kInts,
                                          "The extents. A 1 keeps the input's.", true}}},
          .infer = InferExpand,
          .define = [](const OpContext& context) -> Origin {
            return [from = context.inputs[0].shape(), rank = context.outputs[0].rank()](
                       const CpuOperands&, int, Coordinate& at) {
              for (size_t i = 0; i < from.size(); ++i)
                at[i] = from[i] == 1 ? 0 : at[rank - from.size() + i];
              return 0;
            };
          },
          .view = Expanded,
          .order = Operator::Order::kAsInput};
}

}  // namespace

std::vector<Operator> Operators() {
  return {MakeOperator(Transpose()), MakeOperator(Slice()), MakeOperator(Split()),
          MakeOperator(Expand())};
}

}  // namespace tensord::ops::view
