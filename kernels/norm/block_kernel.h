// The vector micro-kernels of softmax and the norms. Some measure the statistics of a block of a
// few groups (see normalization.h), and others rescale the block by them. block_simd.cc defines
// them. cpu_plan.cc picks a set while planning, and calls it on the CPU workers.
#ifndef TENSORD_KERNELS_NORM_BLOCK_KERNEL_H_
#define TENSORD_KERNELS_NORM_BLOCK_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/dtype.h"
#include "kernels/base/isa.h"

namespace tensord {

inline constexpr int64_t kLeastRow = 16;

// Rows of contiguous values, at least kLeastRow in each. If BlockKernel::across is false, a row
// holds one group's terms; if true, it holds one term of each group. Strides are between rows, in
// bytes.
struct NormalizationBlock {
  int64_t rows;
  int64_t length;
  const std::byte* x;
  int64_t x_stride;
  std::byte* y;
  int64_t y_stride;
};

// Arrays with an entry for each group. The centre is the group's greatest value or its mean. The
// spread is the sum of exp(x - centre), or of (x - centre)^2.
struct Statistics {
  float* centres;
  float* spreads;
};

// For each group: y = (x - shift) * scale + offset; or exp(x - shift) * scale.
struct Coefficients {
  const float* shifts;
  const float* scales;
  const float* offsets;
  // Null, or floats for each term, at any alignment. Then y is y * gain + bias.
  const std::byte* gains = nullptr;
  const std::byte* biases = nullptr;
};

struct BlockKernel {
  using Measure = void (*)(const NormalizationBlock&, Statistics);
  using Apply = void (*)(const NormalizationBlock&, const Coefficients&);

  Isa needs;
  DType dtype;
  bool across;
  Measure exponentials;
  Measure excesses;  // For log_softmax: that sum less 1, which keeps the smallest terms.
  Measure moments;
  Measure squares;  // The centre is 0.
  Apply linear;
  Apply exponential;
  // Optional: all of softmax, for whole groups.
  void (*softmax)(const NormalizationBlock&);
};

std::span<const BlockKernel> BlockKernels();

// Replaces each spread by 1 / sqrt(spread / terms + epsilon). Returns whether all spreads were
// finite. Needs kSimdIsa.
bool InvertDeviations(float* spreads, int64_t count, float terms, float epsilon);

}  // namespace tensord

#endif  // TENSORD_KERNELS_NORM_BLOCK_KERNEL_H_
