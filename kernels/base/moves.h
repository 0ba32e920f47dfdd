// Plans strided copies from one layout to another, on either device. Most shape operators are made
// of these alone, and other operators add them to their own plans. The functions are pure, and are
// called by planners. For example, to give a kernel a dense input:
//
//   const Move move = {Window::Over(input, input.Packed()), kInputOperand, kScratchOperand};
//   cpu_plan.loops.push_back(MoveLoop({move}, SizeOf(input.dtype()), isa));
//   AddMoveLaunches(move, SizeOf(input.dtype()), limits, gpu_plan.launches);
#ifndef TENSORD_KERNELS_BASE_MOVES_H_
#define TENSORD_KERNELS_BASE_MOVES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/window.h"
#include "kernels/base/cpu_plan.h"
#include "kernels/base/gpu_plan.h"
#include "kernels/base/isa.h"

namespace tensord {

// The start of an input, an output or the scratch on the CPU.
inline std::byte* MemoryOf(const CpuOperands& operands, GpuOperand operand) {
  if (operand.kind == GpuOperand::Kind::kScratch) return operands.scratch;
  const bool input = operand.kind == GpuOperand::Kind::kInput;
  return (input ? operands.inputs : operands.outputs)[operand.index];
}

// At each position, a value goes from the window's operand 0, in `from`, to its operand 1, in `to`.
struct Move {
  Window window;
  GpuOperand from = kInputOperand;
  GpuOperand to = kOutputOperand;
};

// One parallel loop for moves that do not depend on each other, of values of `size` bytes. Each
// tile is compact in both the source and the target, so transposes are fast.
ParallelLoop MoveLoop(const std::vector<Move>& moves, int64_t size, IsaSet isa);

// `size` is 1, 2, 4 or 8, and divides every offset and stride.
void AddMoveLaunches(const Move& move, int64_t size, const GpuLimits& limits,
                     std::vector<GpuLaunch>& launches);

// Whole plans, named for example "avx2/move_x32". Moves from the scratch come after all others, and
// the plan has the scratch that they need.
CpuPlan PlanCpuMoves(const std::vector<Move>& moves, int64_t size, IsaSet isa);
GpuPlan PlanGpuMoves(const std::vector<Move>& moves, int64_t size, const GpuLimits& limits);

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_MOVES_H_
