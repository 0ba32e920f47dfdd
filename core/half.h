// The two 16-bit float formats, f16 and bf16, as storage types: arithmetic goes through float. They
// are the C++ element types of those DTypes, in kernels and in the client library's public headers.
// The conversions are portable scalar code, which any thread may call.
#ifndef TENSORD_CORE_HALF_H_
#define TENSORD_CORE_HALF_H_

#include <cstdint>

namespace tensord {

// IEEE 754 binary16.
struct Float16 {
  // Rounds to nearest, ties to even.
  static Float16 From(double value);
  explicit operator float() const;

  uint16_t bits;
};

// The upper half of a float.
struct BFloat16 {
  // Rounds to nearest, ties to even.
  static BFloat16 From(double value);
  explicit operator float() const;

  uint16_t bits;
};

}  // namespace tensord

#endif  // TENSORD_CORE_HALF_H_
