// Attention describes a validated call of scaled dot-product attention as sizes and strides.
// attention.cc builds it on the thread that plans the program, and hands it to the planners
// declared here; the CPU workers read a plan's copy.
#ifndef TENSORD_KERNELS_ATTENTION_ATTENTION_H_
#define TENSORD_KERNELS_ATTENTION_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "kernels/base/operator.h"

namespace tensord::ops::attention {

// The most values in a query, a key or a value, so that a block of each fits on the stack.
inline constexpr int64_t kMaxDepth = 512;

struct Attention {
  // A matrix for each head. Strides are in bytes, and are 0 along what is broadcast.
  struct Operand {
    int64_t At(int64_t head, const Shape& heads) const;

    int input = 0;
    int64_t offset = 0;
    std::vector<int64_t> heads = {};
    int64_t row = 0;
    int64_t column = 0;
  };

  int64_t num_heads() const;

  Shape heads;  // All the axes before the last two.
  int64_t queries;
  int64_t keys;
  int64_t depth;        // Of a query and of a key.
  int64_t value_depth;  // Of a value and of a result.
  Operand q = {};
  Operand k = {};  // A row is a key.
  Operand v = {};
  Operand y = {};
  std::optional<Operand> mask = {};
  std::optional<Operand> bias = {};
  float scale = 1;
  float fill = 0;
  bool keeps = true;  // The value of the mask that keeps a score.
  bool zeros_nan = false;
};

// Needs kSimdIsa, and no extent of 0.
CpuPlan PlanSimd(const Attention& attention, IsaSet isa);
StatusOr<GpuPlan> PlanGpu(const Attention& attention, const GpuLimits& limits);

}  // namespace tensord::ops::attention

#endif  // TENSORD_KERNELS_ATTENTION_ATTENTION_H_
