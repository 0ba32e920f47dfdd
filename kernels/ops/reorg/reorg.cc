// reorg: description, shape rule, reference and plans. It only moves elements, so its vector and
// OpenCL kernels are the shared ones, over a window that splits height and width.
#include <cstring>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/call.h"
#include "kernels/cpu/move.h"
#include "kernels/operator.h"

namespace tensord::ops::reorg {
namespace {

struct Reorg {
  explicit Reorg(const Call& call) : stride(call.Get<int64_t>("stride")) {
    const auto* name = call.Find<std::string>("layout");
    layout = name == nullptr   ? call.inputs[0].layout()
             : *name == "nhwc" ? Layout::kNhwc
                               : Layout::kNchw;
    const int rank = call.inputs[0].rank();
    depth = layout == Layout::kNhwc ? rank - 1 : rank - 3;
    height = layout == Layout::kNhwc ? rank - 3 : rank - 2;
    width = height + 1;
  }

  int64_t stride;
  Layout layout;
  int depth;  // Axis numbers.
  int height;
  int width;
};

StatusOr<std::vector<TensorInfo>> Infer(const Call& call) {
  const TensorInfo& input = call.inputs[0];
  if (input.rank() != 3 && input.rank() != 4) {
    return InvalidArgument("input x is %s, of rank %d; it must have rank 4, or 3 for one image",
                           input.ToString(), input.rank());
  }
  TD_RETURN_IF_ERROR(RequirePerTensorQuantization(input));
  const Reorg reorg(call);
  if (reorg.stride < 1) return InvalidArgument("stride is %d; it must be at least 1", reorg.stride);
  Shape shape = input.shape();
  if (shape[reorg.height] % reorg.stride != 0 || shape[reorg.width] % reorg.stride != 0) {
    return InvalidArgument(
        "stride is %d; it must divide both height %d and width %d of the %s input %s", reorg.stride,
        shape[reorg.height], shape[reorg.width], reorg.layout == Layout::kNhwc ? "nhwc" : "nchw",
        input.ToString());
  }
  const Checked depth = Checked(shape[reorg.depth]) * reorg.stride * reorg.stride;
  if (!depth.ok())
    return InvalidArgument("stride is %d, which overflows the output's size", reorg.stride);
  shape[reorg.depth] = depth.value();
  shape[reorg.height] /= reorg.stride;
  shape[reorg.width] /= reorg.stride;
  TD_ASSIGN_OR_RETURN(TensorInfo output, TensorInfo::Dense(input.dtype(), shape, input.channels()));
  output.set_layout(reorg.layout);
  TD_RETURN_IF_ERROR(output.SetQuantization(input.quantization()));
  return std::vector{output};
}

// Follows the definition: out[n, (dy*s + dx)*C + c, y, x] = in[n, c, y*s + dy, x*s + dx].
CpuPlan PlanReference(const Call& call) {
  const auto run = [reorg = Reorg(call), input = call.inputs[0], output = call.outputs[0]](
                       const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& position) {
      std::array<int64_t, 4> at = {};
      for (int64_t i = input.rank() - 1, rest = position[0]; i >= 0; rest /= input.shape()[i--]) {
        at[i] = rest % input.shape()[i];
      }
      const std::span<const int64_t> coordinate(at.data(), input.rank());
      const int64_t from = *input.OffsetOf(coordinate);
      const int64_t s = reorg.stride;
      at[reorg.depth] +=
          (at[reorg.height] % s * s + at[reorg.width] % s) * input.shape()[reorg.depth];
      at[reorg.height] /= s;
      at[reorg.width] /= s;
      std::memcpy(operands.outputs[0] + *output.OffsetOf(coordinate), operands.inputs[0] + from,
                  input.element_size());
    });
  };
  Window positions;
  positions.Append({call.inputs[0].num_elements(), {1}});
  return {.kernel = "scalar/reorg", .passes = {{positions, kWindowBytes / 64, run}}};
}

// Every value, from the input as operand 0 to the output as operand 1.
Window MakeWindow(const Call& call) {
  const Reorg reorg(call);
  Window window = Window::Over(call.inputs[0], call.outputs[0]);
  if (window.size() == 0) return window;
  const Window::Dim depth = window.dim(reorg.depth);
  int64_t jump = depth.extent * depth.strides[1];
  for (const int axis : {reorg.width, reorg.height}) {
    Window::Dim& dim = window.dim(axis);
    window.Append({reorg.stride, {dim.strides[0], jump}});
    dim.extent /= reorg.stride;
    dim.strides[0] *= reorg.stride;
    jump *= reorg.stride;
  }
  return window.InMemoryOrder(0);
}

CpuPlan PlanCpu(const Call& call, IsaSet isa) {
  if (!isa.Has(kSimdIsa)) return PlanReference(call);
  const int64_t size = SizeOf(call.inputs[0].dtype());
  const auto run = [size](const CpuOperands& operands, const Window& tile) {
    MoveSimd(tile, size, operands.inputs[0], operands.outputs[0]);
  };
  return {.kernel = absl::StrFormat("%s/move_x%d", IsaName(kSimdIsa), 8 * size),
          .passes = {{MakeWindow(call), kWindowBytes / size, run}}};
}

StatusOr<GpuPlan> PlanGpu(const Call& call, const GpuLimits& limits) {
  const int size = SizeOf(call.inputs[0].dtype());
  const DType bits = size == 1   ? DType::kU8
                     : size == 2 ? DType::kU16
                     : size == 4 ? DType::kU32
                                 : DType::kU64;
  return GpuPlan{
      .kernel = absl::StrFormat("opencl/move_x%d", 8 * size),
      .launches = MapLaunches("T apply(T x) { return x; }\n", bits, MakeWindow(call), limits)};
}

}  // namespace

std::vector<Operator> Operators() {
  OperatorDescription description = {
      .name = "reorg",
      .help = "Moves each square block of pixels into depth, as ONNX SpaceToDepth.",
      .attributes = {{.name = "stride",
                      .type = AttributeType::kInt,
                      .help = "The side of a block. It must divide height and width.",
                      .required = true},
                     {.name = "layout",
                      .type = AttributeType::kString,
                      .help = "The order of the axes. Default: the input's layout.",
                      .choices = {"nchw", "nhwc"}}},
      .types = {kAllDTypes.begin(), kAllDTypes.end()}};
  return {{std::move(description), Infer, PlanCpu, PlanGpu}};
}

}  // namespace tensord::ops::reorg
