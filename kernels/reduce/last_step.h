// The last step of every reduction, which turns a total into an output element: the division of a
// mean, the scales and zero points of quantized tensors, and the rounding to the output type. A
// Reduction sets it up while planning, and the CPU workers apply it. last_step.cl does the same on
// OpenCL.
#ifndef TENSORD_KERNELS_REDUCE_LAST_STEP_H_
#define TENSORD_KERNELS_REDUCE_LAST_STEP_H_

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"

namespace tensord {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

// mantissa * 2^exponent: a double whose products neither overflow nor vanish on the way.
struct Scaled {
  // Has a mantissa of magnitude in [1, 2), unless it is zero, infinite or NaN.
  static Scaled Of(double value, int64_t exponent = 0);

  Scaled operator*(Scaled other) const {
    return Of(mantissa * other.mantissa, exponent + other.exponent);
  }
  Scaled Power(int64_t n) const;
  double ToDouble() const;

  double mantissa = 1;
  int64_t exponent = 0;
};

struct LastStep {
  enum class Mode : uint8_t {
    kInteger,     // total / divisor, truncated toward zero, then wrapped.
    kReal,        // (total - offset) * gain / divisor, rounded to a float type.
    kRequantize,  // The same rounded to even, plus the zero point, saturated.
  };

  // Each writes one element, at any alignment.
  void StoreWhole(Int128 total, std::byte* to) const;
  void StoreReal(Scaled total, std::byte* to) const;

  Mode mode = Mode::kReal;
  DType output = DType::kF32;
  int64_t divisor = 1;
  Int128 offset = 0;
  Scaled gain;
  int64_t zero_point = 0;
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCE_LAST_STEP_H_
