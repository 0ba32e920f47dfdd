// Tells, at no cost to a kernel's loops, whether its float arithmetic went out of range.
#ifndef TENSORD_KERNELS_BASE_FLOAT_FLAGS_H_
#define TENSORD_KERNELS_BASE_FLOAT_FLAGS_H_

#include <cfenv>

namespace tensord {

// Calls run(), and returns whether it overflowed or did something invalid, such as 0 times infinity
// or x86's minimum of a NaN. Spare lanes count too, so a true answer calls only for a closer look.
// The arithmetic must be in another file, or the compiler may move it past the test.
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
