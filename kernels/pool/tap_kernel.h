// The vector micro-kernels of pooling, which take the maximum or the sum of several rows of values
// (taps), element by element. tap_simd.cc defines them. cpu_plan.cc picks one while planning, and
// calls it on the CPU workers.
#ifndef TENSORD_KERNELS_POOL_TAP_KERNEL_H_
#define TENSORD_KERNELS_POOL_TAP_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/dtype.h"
#include "kernels/base/isa.h"

namespace tensord {

// Rows of `length` contiguous results. Each combines the values that lie at the same place in each
// tap, of which there is at least one. Strides are in bytes.
struct TapRows {
  struct Taps {
    int64_t count = 1;
    int64_t stride = 0;
  };

  int64_t rows;
  int64_t length;
  int64_t from_stride;
  int64_t to_stride;
  Taps inner;
  Taps outer = {};
  float divisor = 1;
};

// Partial results are kept as "lanes": floats for the float types, and bytes for i8 and u8.
// `to_lanes` combines input values into lanes, and `from_lanes` combines lanes into output values.
struct TapKernel {
  using Combine = void (*)(const TapRows& rows, const std::byte* from, std::byte* to);

  Isa needs;
  DType dtype;
  bool is_max;
  int64_t lane_size;
  Combine to_lanes;
  Combine from_lanes;                           // Divides a sum by TapRows::divisor.
  void (*clear)(std::byte* to, int64_t lanes);  // Writes the value that changes no result.
};

std::span<const TapKernel> TapKernels();

}  // namespace tensord

#endif  // TENSORD_KERNELS_POOL_TAP_KERNEL_H_
