// Phase describes one spatial axis of conv or conv_transpose in the same way. The outputs of a
// transposed convolution fall into `stride` phases, by their remainders, and each phase is a plain
// convolution by some of the taps; a plain convolution has one phase. lines.cc uses it, both while
// planning and on the CPU workers.
#ifndef TENSORD_KERNELS_CONV_PHASE_H_
#define TENSORD_KERNELS_CONV_PHASE_H_

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "core/arithmetic.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {

struct Phase {
  struct Taps {
    int64_t begin;
    int64_t count;
  };

  static int64_t Count(const ConvAxis& axis, bool transposed) {
    return transposed ? std::min(axis.stride, axis.out) : 1;
  }

  Phase(const ConvAxis& axis, bool transposed, int64_t index)
      : inputs(axis.in),
        outputs(axis.out),
        taps(axis.kernel),
        first_in(-axis.pad),
        in_step(axis.stride),
        in_tap_step(axis.dilation) {
    if (!transposed) return;
    first_out = index;
    out_step = axis.stride;
    outputs = CeilDiv(axis.out - index, axis.stride);
    // Taps count down, so that inputs count up.
    const int64_t common = std::gcd(axis.stride, axis.dilation);
    const auto spread = [&] { return index + axis.pad - first_tap * axis.dilation; };
    first_tap = axis.kernel - 1;
    while (first_tap >= 0 && spread() % axis.stride != 0) --first_tap;
    tap_step = -axis.stride / common;
    taps = CeilDiv(first_tap + 1, -tap_step);
    first_in = spread() / axis.stride;
    in_step = 1;
    in_tap_step = axis.dilation / common;
  }

  // Outputs and taps are counted within the phase. These give their indices along the axis.
  int64_t Output(int64_t output) const { return first_out + output * out_step; }
  int64_t Tap(int64_t tap) const { return first_tap + tap * tap_step; }
  int64_t Input(int64_t output, int64_t tap) const {
    return first_in + output * in_step + tap * in_tap_step;
  }

  // The taps of an output that do not fall on padding.
  Taps TapsOf(int64_t output) const {
    const int64_t first = Input(output, 0);
    const int64_t begin = first < 0 ? CeilDiv(-first, in_tap_step) : 0;
    const int64_t end = Input(output, taps - 1) < inputs
                            ? taps
                            : CeilDiv(std::max<int64_t>(inputs - first, 0), in_tap_step);
    return {begin, std::max<int64_t>(end - begin, 0)};
  }

  // One past the last output whose taps all miss the padding. There must be such an output.
  int64_t InteriorEnd() const { return (inputs - 1 - Input(0, taps - 1)) / in_step + 1; }

  int64_t inputs;
  int64_t outputs;
  int64_t taps;
  int64_t first_in;
  int64_t in_step;
  int64_t in_tap_step;
  int64_t first_out = 0;
  int64_t out_step = 1;
  int64_t first_tap = 0;
  int64_t tap_step = 1;
};

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_PHASE_H_
