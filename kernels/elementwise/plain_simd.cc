// The micro-kernels on integer and f64 lanes: plain loops, which the compiler vectorizes.
#include <cstring>
#include <utility>

#include "kernels/base/simd.h"
#include "kernels/elementwise/micro_kernels.h"
#include "kernels/elementwise/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::expr {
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

// kFloor stands for itself and all later opcodes, which would gain little from loops of their own.
template <typename T, Opcode kCode>
void Loop(const std::byte* a, const std::byte* b, const std::byte* c, std::byte* to, int64_t count,
          const Settings& given) {
  const Settings settings = given;
  const Opcode code = kCode == Opcode::kFloor ? settings.code : kCode;
  // Rounding tells the compiler that there is no tail.
  for (int64_t i = 0; i < (count & -kStep); ++i) {
    const T x = Get<T>(a, i);
    const T y = Get<T>(b, i);
    if constexpr (kCode == Opcode::kSelect) {
      Put(Get<int32_t>(c, i) != 0 ? x : y, to, i);
    } else if constexpr (IsTest(kCode)) {
      Put<int32_t>(Test(code, x, y), to, i);
    } else {
      Put(Apply(code, x, y, settings), to, i);
    }
  }
}

}  // namespace
}  // namespace tensord::expr
HWY_AFTER_NAMESPACE();

namespace tensord::expr {
namespace {

template <typename T, Opcode kCode = Opcode::kSelect>
MicroKernel Find(Opcode code) {
  constexpr bool kReal = std::is_floating_point_v<T>;
  if constexpr (kCode == (kReal ? Opcode::kFloor : Opcode::kSign)) {
    return Loop<T, kCode>;
  } else if constexpr (kCode == (kReal ? Opcode::kAnd : Opcode::kIsNan)) {
    return Find < T, kReal ? Opcode::kAdd : Opcode::kAnd > (code);
  } else {
    constexpr auto kNext = static_cast<Opcode>(static_cast<int>(kCode) + 1);
    return code == kCode ? Loop<T, kCode> : Find<T, kNext>(code);
  }
}

template <typename T, Opcode... kCodes>
MicroKernel FindAmong(Opcode code) {
  MicroKernel found = nullptr;
  ((found = code == kCodes ? Loop<T, kCodes> : found), ...);
  return found;
}

}  // namespace

MicroKernel ByteKernel(Opcode code, DType dtype) {
  using enum Opcode;
  if (dtype != DType::kU8 && dtype != DType::kI8) return nullptr;
  if (code == kMinimum || code == kMaximum || code == kClip) {
    return dtype == DType::kU8 ? FindAmong<uint8_t, kMinimum, kMaximum, kClip>(code)
                               : FindAmong<int8_t, kMinimum, kMaximum, kClip>(code);
  }
  return FindAmong<uint8_t, kAnd, kOr, kXor, kNot, kAdd, kSubtract, kMultiply>(code);
}

MicroKernel PlainKernel(Opcode code, DType lane) {
  if (lane == DType::kI32) return Find<int32_t>(code);
  if (lane == DType::kI64) return Find<int64_t>(code);
  return lane == DType::kU64 ? Find<uint64_t>(code) : Find<double>(code);
}

}  // namespace tensord::expr
