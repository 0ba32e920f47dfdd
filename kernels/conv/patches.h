// The left operand of a convolution as an indirect GEMM: row r is the patch of inputs that output
// pixel r reads, given as a pointer for each tap and never copied out as im2col would. The float
// and the quantized strategies make one while planning, and call it on the CPU workers.
#ifndef TENSORD_KERNELS_CONV_PATCHES_H_
#define TENSORD_KERNELS_CONV_PATCHES_H_

#include <cstddef>
#include <cstdint>

#include "kernels/conv/blocking.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {

// The most taps that one output of the kernels may sum, and the most pointers for one window, which
// builds its indirection buffer on the stack.
inline constexpr int64_t kMaxTaps = 1024;
inline constexpr int64_t kMaxRunsPerWindow = 8 * kMaxTaps;

// The most rows of a window with so many taps.
int64_t MostListedRows(int64_t taps);

struct Patches {
  int64_t taps() const { return height.kernel * width.kernel; }

  // Fills `runs`, as [tap][row], with where each row starts for each tap. A tap outside the image
  // gets `padding`.
  void List(const std::byte* image, const std::byte* padding, Range rows,
            const std::byte** runs) const;

  ConvAxis height;
  ConvAxis width;
  ImageStrides x;
};

// If each line of the image has this many pixels of padding on both sides, a row of taps is one run
// of channels.
int64_t MarginOf(const ConvAxis& width);
bool CanJoinTaps(const ConvProblem& p);
// Changes `p` to read such a dense copy of x, whose values have `size` bytes, with one tap across.
void JoinTaps(int64_t size, ConvProblem& p);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_PATCHES_H_
