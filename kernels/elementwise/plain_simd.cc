// The micro-kernels on integer and f64 lanes: plain loops, which the compiler vectorizes.
#include <cstring>
#include <utility>

#include "kernels/base/simd.h"
#include "kernels/elementwise/micro_kernels.h"
#include "kernels/elementwise/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::formula {
namespace {

template <typename T>
HWY_INLINE T Get(const std::byte* values, int64_t index) {
  T value;
  std::memcpy(&value, values + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
HWY_INLINE void Put(T value, std::byte* values, int64_t index) {
  std::memcpy(values + index * sizeof(T), &value, sizeof(T));
}

// kFloor stands for itself and all later codes, which would gain little from loops of their own.
template <typename T, Code kCode>
void Loop(const std::byte* a, const std::byte* b, const std::byte* c, std::byte* to, int64_t count,
          const Settings& given) {
  const Settings settings = given;
  const Code code = kCode == Code::kFloor ? settings.code : kCode;
  // Rounding tells the compiler that there is no tail.
  for (int64_t i = 0; i < (count & -kStep); ++i) {
    const T x = Get<T>(a, i);
    const T y = Get<T>(b, i);
    if constexpr (kCode == Code::kSelect) {
      Put(Get<int32_t>(c, i) != 0 ? x : y, to, i);
    } else if constexpr (IsTest(kCode)) {
      Put<int32_t>(Test(code, x, y), to, i);
    } else {
      Put(Apply(code, x, y, settings), to, i);
    }
  }
}

}  // namespace
}  // namespace tensord::formula
HWY_AFTER_NAMESPACE();

namespace tensord::formula {
namespace {

template <typename T, Code kCode = Code::kSelect>
MicroKernel Find(Code code) {
  constexpr bool kReal = std::is_floating_point_v<T>;
  if constexpr (kCode == (kReal ? Code::kFloor : Code::kSign)) {
    return Loop<T, kCode>;
  } else if constexpr (kCode == (kReal ? Code::kAnd : Code::kIsNan)) {
    return Find < T, kReal ? Code::kAdd : Code::kAnd > (code);
  } else {
    constexpr auto kNext = static_cast<Code>(static_cast<int>(kCode) + 1);
    return code == kCode ? Loop<T, kCode> : Find<T, kNext>(code);
  }
}

template <typename T, Code... kCodes>
MicroKernel FindAmong(Code code) {
  MicroKernel found = nullptr;
  ((found = code == kCodes ? Loop<T, kCodes> : found), ...);
  return found;
}

}  // namespace

MicroKernel ByteKernel(Code code, DType dtype) {
  using enum Code;
  if (dtype != DType::kU8 && dtype != DType::kI8) return nullptr;
  if (code == kMinimum || code == kMaximum || code == kClip) {
    return dtype == DType::kU8 ? FindAmong<uint8_t, kMinimum, kMaximum, kClip>(code)
                               : FindAmong<int8_t, kMinimum, kMaximum, kClip>(code);
  }
  return FindAmong<uint8_t, kAnd, kOr, kXor, kNot, kAdd, kSubtract, kMultiply>(code);
}

MicroKernel PlainKernel(Code code, DType lane) {
  if (lane == DType::kI32) return Find<int32_t>(code);
  if (lane == DType::kI64) return Find<int64_t>(code);
  return lane == DType::kU64 ? Find<uint64_t>(code) : Find<double>(code);
}

}  // namespace tensord::formula
