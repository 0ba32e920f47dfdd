// LoopNest holds the strided loops over an expression's output and its broadcast inputs. It is like
// a Window, but has room for more operands. The reference, CPU and OpenCL planners each make one;
// it is a plain value, which the CPU worker threads then only read.
#ifndef TENSORD_KERNELS_ELEMENTWISE_LOOP_NEST_H_
#define TENSORD_KERNELS_ELEMENTWISE_LOOP_NEST_H_

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/base/operator.h"
#include "kernels/elementwise/expr.h"

namespace tensord::expr {

// Operand 0 is the output, and operand 1 + i is input i.
struct LoopNest {
  static constexpr int kMaxDims = kMaxRank + 1;
  static constexpr int kMaxOperands = kMaxInputs + 1;
  using PerOperand = std::array<int64_t, kMaxOperands>;

  struct Dim {
    int64_t extent = 1;
    PerOperand strides = {};
  };

  // The fewest loops that visit the output in the order of its memory. There is at least one.
  LoopNest(const Expr& expr, const OpContext& context);

  int rank() const { return static_cast<int>(dims.size()); }

  int operands;
  int64_t positions;
  PerOperand sizes = {};  // Of a value.
  PerOperand origin = {};
  std::vector<Dim> dims;  // Innermost first.
};

}  // namespace tensord::expr

#endif  // TENSORD_KERNELS_ELEMENTWISE_LOOP_NEST_H_
