// reorg and its inverse, depth_to_space. They only move elements, so their vector and OpenCL
// kernels are the shared ones, over a window that splits height and width.
#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/shape/movement.h"

namespace tensord::ops::reorg {
namespace {

struct Reorg {
  explicit Reorg(const OpContext& context) : stride(context.Get<int64_t>("stride")) {
    const auto* name = context.Find<std::string>("layout");
    layout = name == nullptr   ? context.inputs[0].layout()
             : *name == "nhwc" ? Layout::kNhwc
                               : Layout::kNchw;
    const int rank = context.inputs[0].rank();
    depth = layout == Layout::kNhwc ? rank - 1 : rank - 3;
    height = layout == Layout::kNhwc ? rank - 3 : rank - 2;
    width = height + 1;
    blocks_inside = context.Get<std::string>("mode") == "crd";
  }

  int64_t stride;
  Layout layout;
  int depth;  // Axis numbers.
  int height;
  int width;
  bool blocks_inside;  // Whether a block's pixels are neighbours in depth.
};

Status Check(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  if (input.rank() != 3 && input.rank() != 4) {
    return InvalidArgument("input x is %s, of rank %d; it must have rank 4, or 3 for one image",
                           input.ToString(), input.rank());
  }
  const int64_t stride = context.Get<int64_t>("stride");
  return stride < 1 ? InvalidArgument("stride is %d; it must be at least 1", stride) : Status();
}

Outputs Output(const OpContext& context, Checked depth, Checked height, Checked width) {
  const Reorg reorg(context);
  if (!depth.ok() || !height.ok() || !width.ok())
    return InvalidArgument("stride is %d, which overflows the output's size", reorg.stride);
  Shape shape = context.inputs[0].shape();
  shape[reorg.depth] = depth.value();
  shape[reorg.height] = height.value();
  shape[reorg.width] = width.value();
  TD_ASSIGN_OR_RETURN(TensorInfo output, WithShape(context.inputs[0], shape));
  output.set_layout(reorg.layout);
  return std::vector{output};
}

Outputs InferReorg(const OpContext& context) {
  TD_RETURN_IF_ERROR(Check(context));
  const Reorg reorg(context);
  const Shape& shape = context.inputs[0].shape();
  if (shape[reorg.height] % reorg.stride != 0 || shape[reorg.width] % reorg.stride != 0) {
    return InvalidArgument(
        "stride is %d; it must divide both height %d and width %d of the %s input %s", reorg.stride,
        shape[reorg.height], shape[reorg.width], reorg.layout == Layout::kNhwc ? "nhwc" : "nchw",
        context.inputs[0].ToString());
  }
  return Output(context, Checked(shape[reorg.depth]) * reorg.stride * reorg.stride,
                shape[reorg.height] / reorg.stride, shape[reorg.width] / reorg.stride);
}

Outputs InferInverse(const OpContext& context) {
  TD_RETURN_IF_ERROR(Check(context));
  const Reorg reorg(context);
  const Shape& shape = context.inputs[0].shape();
  const int64_t s = reorg.stride;
  if (shape[reorg.depth] % s != 0 || shape[reorg.depth] / s % s != 0) {
    return InvalidArgument("stride is %d; its square must divide depth %d of the %s input %s", s,
                           shape[reorg.depth], reorg.layout == Layout::kNhwc ? "nhwc" : "nchw",
                           context.inputs[0].ToString());
  }
  return Output(context, shape[reorg.depth] / s / s, Checked(shape[reorg.height]) * s,
                Checked(shape[reorg.width]) * s);
}

// deep[n, (dy*s + dx)*C + c, y, x] = wide[n, c, y*s + dy, x*s + dx]. With blocks inside, the depth
// is c*s*s + dy*s + dx.
Origin DefineReorg(const OpContext& context) {
  const Reorg r(context);
  return [r, depth = context.inputs[0].shape()[r.depth]](const CpuOperands&, int, Coordinate& at) {
    const int64_t area = r.stride * r.stride;
    const int64_t pixel = r.blocks_inside ? at[r.depth] % area : at[r.depth] / depth;
    at[r.depth] = r.blocks_inside ? at[r.depth] / area : at[r.depth] % depth;
    at[r.height] = at[r.height] * r.stride + pixel / r.stride;
    at[r.width] = at[r.width] * r.stride + pixel % r.stride;
    return 0;
  };
}

Origin DefineInverse(const OpContext& context) {
  const Reorg r(context);
  return [r, depth = context.outputs[0].shape()[r.depth]](const CpuOperands&, int, Coordinate& at) {
    const int64_t pixel = at[r.height] % r.stride * r.stride + at[r.width] % r.stride;
    at[r.depth] =
        r.blocks_inside ? at[r.depth] * r.stride * r.stride + pixel : pixel * depth + at[r.depth];
    at[r.height] /= r.stride;
    at[r.width] /= r.stride;
    return 0;
  };
}

// `wide` is the number of the window's operand that has the greater height and width.
std::vector<Move> Moves(int wide, const OpContext& context) {
  const Reorg reorg(context);
  const int deep = 1 - wide;
  Window window = Window::Over(context.inputs[0], context.outputs[0]);
  if (window.size() == 0) return {};
  for (const int axis : {reorg.depth, reorg.height, reorg.width}) {
    window.dim(axis).extent =
        std::min(context.inputs[0].shape()[axis], context.outputs[0].shape()[axis]);
  }
  Window::Dim& depth = window.dim(reorg.depth);
  int64_t jump = depth.strides[deep] * (reorg.blocks_inside ? 1 : depth.extent);
  for (const int axis : {reorg.width, reorg.height}) {
    Window::Dim pixels = {reorg.stride, window.dim(axis).strides};
    pixels.strides[deep] = jump;
    window.Append(pixels);
    window.dim(axis).strides[wide] *= reorg.stride;
    jump *= reorg.stride;
  }
  if (reorg.blocks_inside) depth.strides[deep] = jump;
  return {{window}};
}

OperatorDescription Describe(const char* name, const char* help, const char* stride_help) {
  return {
      .name = name,
      .help = help,
      .attributes = {
          {.name = "stride", .type = AttributeType::kInt, .help = stride_help, .required = true},
          {.name = "layout",
           .type = AttributeType::kString,
           .help = "The order of the axes. Default: the input's layout.",
           .choices = {"nchw", "nhwc"}},
          {.name = "mode",
           .type = AttributeType::kString,
           .help = "What is outermost in depth: the pixel of a block (dcr), or the channel (crd).",
           .default_value = "dcr",
           .choices = {"dcr", "crd"}}}};
}

}  // namespace

std::vector<Operator> Operators() {
  return {MakeOperator(
              {.description = Describe(
                   "reorg", "Moves each square block of pixels into depth, as ONNX SpaceToDepth.",
                   "The side of a block. It must divide height and width."),
               .infer = InferReorg,
               .define = DefineReorg,
               .moves = std::bind_front(Moves, 0),
               .order = Operator::Order::kAsInput}),
          MakeOperator({.description =
                            Describe("depth_to_space", "Moves depth into square blocks of pixels.",
                                     "The side of a block. Its square must divide depth."),
                        .infer = InferInverse,
                        .define = DefineInverse,
                        .moves = std::bind_front(Moves, 1),
                        .order = Operator::Order::kAsInput})};
}

}  // namespace tensord::ops::reorg
