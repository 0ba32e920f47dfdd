// Type promotion: the types that arithmetic gives, by the rules of NumPy 2. Shape rules use these
// to choose an output's type, and the compiler to insert casts. They are pure, so any thread may
// call them. None of them takes complex64.
#ifndef TENSORD_KERNELS_BASE_PROMOTION_H_
#define TENSORD_KERNELS_BASE_PROMOTION_H_

#include "core/dtype.h"

namespace tensord {

// The type of sqrt or exp: a float's own, or else the narrowest float that holds each value. For
// 64-bit integers, which none holds, it is f64.
constexpr DType FloatOf(DType dtype) {
  if (IsFloat(dtype)) return dtype;
  return SizeOf(dtype) == 1 ? DType::kF16 : SizeOf(dtype) == 2 ? DType::kF32 : DType::kF64;
}

// The type of a + b, as numpy.promote_types: the narrowest that holds the values of both. It is f64
// for u64 and a signed integer. bf16, which NumPy lacks, holds 8-bit integers but not f16.
constexpr DType Promote(DType a, DType b) {
  using enum DType;
  if (a == b || b == kBool) return a;
  if (a == kBool || (IsFloat(b) && !IsFloat(a))) return Promote(b, a);
  if (IsFloat(a)) {
    if (SizeOf(b) == 1) return a;
    return a == kF64 || FloatOf(b) == kF64 ? kF64 : kF32;
  }
  if (IsSignedInteger(a) == IsSignedInteger(b)) return SizeOf(a) > SizeOf(b) ? a : b;
  if (IsSignedInteger(b)) return Promote(b, a);
  if (SizeOf(a) > SizeOf(b)) return a;
  return b == kU8 ? kI16 : b == kU16 ? kI32 : b == kU32 ? kI64 : kF64;
}

// The type of a sum or a product along an axis.
constexpr DType TotalOf(DType dtype) {
  if (IsFloat(dtype)) return dtype;
  return dtype == DType::kBool || IsSignedInteger(dtype) ? DType::kI64 : DType::kU64;
}

// The type of a quotient or a mean.
constexpr DType QuotientOf(DType dtype) { return IsFloat(dtype) ? dtype : DType::kF64; }

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_PROMOTION_H_
