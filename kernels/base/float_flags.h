// Detects overflow and invalid operations from the CPU's floating-point status flags, at no cost to
// a kernel's loops. The convolution, GEMM and pooling kernels use it to learn whether a fast path's
// results need checking. The flags are per thread, so it is called on the thread that runs the
// tile.
#ifndef TENSORD_KERNELS_BASE_FLOAT_FLAGS_H_
#define TENSORD_KERNELS_BASE_FLOAT_FLAGS_H_

#include <cfenv>

namespace tensord {

// Calls run(), and returns whether it overflowed or did something invalid, such as 0 times infinity
// or x86's minimum of a NaN. Unused vector lanes raise the flags too, so true means only that the
// results need a closer look. The arithmetic must be in another source file, or the compiler may
// move it past the test.
template <typename Run>
bool RaisesFloatFlags(const Run& run) {
  constexpr int kFlags = FE_INVALID | FE_OVERFLOW;
  // Testing is much quicker than clearing.
  if (std::fetestexcept(kFlags) != 0) std::feclearexcept(kFlags);
  run();
  return std::fetestexcept(kFlags) != 0;
}

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_FLOAT_FLAGS_H_
