// Bytecode is an Expr compiled for the CPU: a list of micro-kernel calls that read and write
// numbered slots. cpu_plan.cc makes one while planning, and the CPU worker threads run it on each
// block of values. It is immutable, and each caller of Run brings its own slots.
#ifndef TENSORD_KERNELS_ELEMENTWISE_BYTECODE_H_
#define TENSORD_KERNELS_ELEMENTWISE_BYTECODE_H_

#include <array>
#include <cstddef>
#include <vector>

#include "kernels/elementwise/loop_nest.h"
#include "kernels/elementwise/micro_kernels.h"

namespace tensord::expr {

class Bytecode {
 public:
  // A slot is an array of values. The operands come first, numbered as in a LoopNest and in their
  // own types; then come a spare slot and the expression's registers.
  static constexpr int kMaxSlots = LoopNest::kMaxOperands + kMaxRegisters + 1;
  using Slots = std::array<std::byte*, kMaxSlots>;

  Bytecode(const Expr& expr, int operands);

  // `count` is a multiple of kStep. Only the last kernel writes the output.
  void Run(const Slots& slots, int64_t count) const {
    for (const auto& [kernel, from, to, settings] : calls_)
      kernel(slots[from[0]], slots[from[1]], slots[from[2]], slots[to], count, settings);
  }

  int slots() const { return slots_; }
  // The size of the widest value, in bytes.
  int width() const { return width_; }
  // The estimated time for one output value, where an f32 addition is 1.
  int64_t cost() const { return cost_; }

 private:
  struct KernelCall {
    MicroKernel kernel;
    std::array<int, 3> from;
    int to;
    Settings settings;
  };

  // Returns `to`.
  int Emit(MicroKernel kernel, const ExprNode& node, std::array<int, 3> from, int to);

  std::vector<KernelCall> calls_;
  int slots_;
  int width_ = 0;
  int64_t cost_ = 0;
};

}  // namespace tensord::expr

#endif  // TENSORD_KERNELS_ELEMENTWISE_BYTECODE_H_
