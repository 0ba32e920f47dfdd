#include "kernels/movement/movement.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/errors.h"
#include "kernels/call.h"

namespace tensord {
namespace {

constexpr std::string_view kValuesSource =
#include "kernels/movement/values.cl.inc"
    ;

}  // namespace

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

StatusOr<std::vector<TensorInfo>> OneOutput(const TensorInfo& input, Shape shape) {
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

CpuPlan PlanMoveReference(std::string_view name, const Call& call, Origin origin, uint64_t fill) {
  struct Shared {
    std::vector<TensorInfo> inputs;
    Origin origin;
  };
  const auto shared = std::make_shared<const Shared>(
      Shared{{call.inputs.begin(), call.inputs.end()}, std::move(origin)});
  CpuPlan plan = {.kernel = "scalar/" + std::string(name)};
  for (int i = 0; i < std::ssize(call.outputs); ++i) {
    const TensorInfo& output = call.outputs[i];
    const auto run = [shared, i, output, fill](const CpuOperands& operands, const Window& tile) {
      const int64_t size = SizeOf(output.dtype());
      tile.ForEach(0, [&](const Window::Offsets& position) {
        Coordinate at = Unravel(position[0], output.shape());
        std::byte* to = operands.outputs[i] + OffsetAt(output, at) + position[1];
        const int input = shared->origin(operands, i, at);
        if (input < 0) return void(std::memcpy(to, &fill, size));
        std::memcpy(to, operands.inputs[input] + OffsetAt(shared->inputs[input], at) + position[1],
                    size);
      });
    };
    Window positions;
    positions.Append({output.num_elements(), {1, 0}});
    positions.Append({output.channels(), {0, SizeOf(output.dtype())}});
    plan.passes.push_back({positions, kWindowBytes / 64, run});
  }
  return plan;
}

Operator MakeOperator(Movement movement) {
  if (!movement.moves) {
    movement.moves = [view = movement.view](const Call& call) {
      std::vector<Move> moves;
      moves.reserve(call.outputs.size());
      for (int i = 0; i < std::ssize(call.outputs); ++i) {
        moves.push_back({.window = Window::Over(view(call, i).value(), call.outputs[i]),
                         .to = {GpuOperand::Kind::kOutput, i}});
      }
      return moves;
    };
  }
  movement.description.types = {kAllDTypes.begin(), kAllDTypes.end()};
  const auto plan_cpu = [name = movement.description.name, define = movement.define,
                         moves = movement.moves](const Call& call, IsaSet isa) {
    if (!isa.Has(kSimdIsa)) return PlanMoveReference(name, call, define(call));
    return PlanCpuMoves(moves(call), SizeOf(call.inputs[0].dtype()), isa);
  };
  const auto plan_gpu = [moves = movement.moves](const Call& call, const GpuLimits& limits) {
    return StatusOr<GpuPlan>(PlanGpuMoves(moves(call), SizeOf(call.inputs[0].dtype()), limits));
  };
  return {movement.description, movement.infer, plan_cpu, plan_gpu, movement.order, movement.view};
}

GpuProgram MovementProgram(std::string_view source) {
  return {TypeOptions(DType::kU8), {kValuesSource, source}};
}

}  // namespace tensord
