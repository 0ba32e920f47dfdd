#include "kernels/shape/movement.h"

#include <cstring>
#include <memory>

namespace tensord {
namespace {

constexpr std::string_view kValuesSource =
#include "kernels/shape/values.cl.inc"
    ;

}  // namespace

CpuPlan PlanMoveReference(std::string_view name, const OpContext& context, Origin origin,
                          uint64_t fill) {
  struct Shared {
    std::vector<TensorInfo> inputs;
    Origin origin;
  };
  const auto shared = std::make_shared<const Shared>(
      Shared{{context.inputs.begin(), context.inputs.end()}, std::move(origin)});
  CpuPlan plan = {.kernel = "scalar/" + std::string(name)};
  for (int i = 0; i < std::ssize(context.outputs); ++i) {
    const TensorInfo& output = context.outputs[i];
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
    plan.loops.push_back({positions, kWindowBytes / 64, run});
  }
  return plan;
}

Operator MakeOperator(Movement movement) {
  if (!movement.moves) {
    movement.moves = [view = movement.view](const OpContext& context) {
      std::vector<Move> moves;
      moves.reserve(context.outputs.size());
      for (int i = 0; i < std::ssize(context.outputs); ++i) {
        moves.push_back({.window = Window::Over(view(context, i).value(), context.outputs[i]),
                         .to = {GpuOperand::Kind::kOutput, i}});
      }
      return moves;
    };
  }
  movement.description.types = {kAllDTypes.begin(), kAllDTypes.end()};
  const auto plan_cpu = [name = movement.description.name, define = movement.define,
                         moves = movement.moves](const OpContext& context, IsaSet isa) {
    if (!isa.Has(kSimdIsa)) return PlanMoveReference(name, context, define(context));
    return PlanCpuMoves(moves(context), SizeOf(context.inputs[0].dtype()), isa);
  };
  const auto plan_gpu = [moves = movement.moves](const OpContext& context,
                                                 const GpuLimits& limits) {
    return StatusOr<GpuPlan>(
        PlanGpuMoves(moves(context), SizeOf(context.inputs[0].dtype()), limits));
  };
  return {movement.description, movement.infer, plan_cpu, plan_gpu, movement.order, movement.view};
}

GpuProgram MovementProgram(std::string_view source) {
  return {TypeOptions(DType::kU8), {kValuesSource, source}};
}

}  // namespace tensord
