// The element types of tensors: the DType enum, its mapping to C++ types, and each type's size and
// limits. Every layer uses it, and it is one of the client library's public headers. The functions
// are pure, so any thread may call them.
#ifndef TENSORD_CORE_DTYPE_H_
#define TENSORD_CORE_DTYPE_H_

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "core/half.h"

namespace tensord {

// The values are those of the protocol.
enum class DType : uint8_t {
  kF32 = 1,
  kF16,
  kBF16,
  kF64,
  kI8,
  kU8,
  kI16,
  kU16,
  kI32,
  kU32,
  kI64,
  kU64,
  kBool,
  kComplex64,
};

inline constexpr std::array<DType, 14> kAllDTypes = {
    DType::kF32, DType::kF16, DType::kBF16, DType::kF64,      DType::kI8,
    DType::kU8,  DType::kI16, DType::kU16,  DType::kI32,      DType::kU32,
    DType::kI64, DType::kU64, DType::kBool, DType::kComplex64};

// Returns visit(T{}), where T is the C++ type of an element.
template <typename Visit>
constexpr auto VisitDType(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::kF32:
      return visit(float{});
    case DType::kF16:
      return visit(Float16{});
    case DType::kBF16:
      return visit(BFloat16{});
    case DType::kF64:
      return visit(double{});
    case DType::kI8:
      return visit(int8_t{});
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kI16:
      return visit(int16_t{});
    case DType::kU16:
      return visit(uint16_t{});
    case DType::kI32:
      return visit(int32_t{});
    case DType::kU32:
      return visit(uint32_t{});
    case DType::kI64:
      return visit(int64_t{});
    case DType::kU64:
      return visit(uint64_t{});
    case DType::kBool:
      return visit(bool{});
    case DType::kComplex64:
      break;
  }
  return visit(std::complex<float>{});
}

// The DType whose elements are T.
template <typename T>
inline constexpr DType kDTypeOf = [] {
  for (const DType dtype : kAllDTypes) {
    if (VisitDType(dtype,
                   [](auto x) { return std::is_same_v<decltype(x), std::remove_cv_t<T>>; })) {
      return dtype;
    }
  }
  __builtin_unreachable();  // Fails to compile: T is not an element type.
}();

// In bytes.
constexpr int SizeOf(DType dtype) {
  return VisitDType(dtype, [](auto x) { return static_cast<int>(sizeof(x)); });
}

constexpr bool IsFloat(DType dtype) { return dtype <= DType::kF64; }
constexpr bool IsInteger(DType dtype) { return dtype >= DType::kI8 && dtype <= DType::kU64; }
constexpr bool IsSignedInteger(DType dtype) {
  return dtype == DType::kI8 || dtype == DType::kI16 || dtype == DType::kI32 ||
         dtype == DType::kI64;
}

// The stored bits after a float's leading one; 0 for other types.
constexpr int FractionBits(DType dtype) {
  constexpr int kBits[] = {23, 10, 7, 52};
  return IsFloat(dtype) ? kBits[static_cast<int>(dtype) - 1] : 0;
}

// The limits of an integer type.
constexpr uint64_t HighestOf(DType dtype) {
  return ~uint64_t{0} >> (64 - 8 * SizeOf(dtype) + (IsSignedInteger(dtype) ? 1 : 0));
}
constexpr int64_t LowestOf(DType dtype) {
  return IsSignedInteger(dtype) ? -static_cast<int64_t>(HighestOf(dtype)) - 1 : 0;
}

// "f32", "u8", "bool", "complex64" and so on.
const char* DTypeName(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

}  // namespace tensord

#endif  // TENSORD_CORE_DTYPE_H_
