// Makes the FloatKernels of one type, for f32_simd.cc and f16_fp16.cc. Each gives a class L that
// describes a vector:
//
//   T, V                    a value and a vector of them, with the operators +, - and *
//   Load, Store, Set        at any alignment
//   MulAdd, NegMulAdd       a b + c, and c - a b
//   AtLeast, AtMost         they keep a NaN in the first argument
//   Bits, Magnitude(v)      a vector of integers in the order of the magnitudes, with NaN greatest
//   Greatest(bits)          of all lanes, as a float
//   FromExponent(v)         the float whose exponent field is the low bits of v
//   Sigmoid                 for values from kLeastGate up; there it is 0
//   LeakyRelu, HardSwish, Gelu
#ifndef TENSORD_KERNELS_CONV_FLOAT_KERNELS_INL_H_
#define TENSORD_KERNELS_CONV_FLOAT_KERNELS_INL_H_

#include <cstring>
#include <numbers>
#include <utility>

#include "kernels/conv/depthwise_inl.h"
#include "kernels/conv/winograd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {

// exp(-x) as 2^n and f, where it is 2^n 2^f and f is from -0.5 to 0.5. The last two parameters are
// those of the type's format.
template <class L, int kFractionBits, int kBias>
HWY_INLINE auto SplitPower(typename L::V x) {
  using V = typename L::V;
  struct Power {
    V scale;
    V f;
  };
  const V power = L::AtLeast(x * L::Set(-std::numbers::log2e_v<float>), L::Set(1 - kBias));
  // Adding this leaves no room for a fraction, and puts the biased exponent in the low bits.
  const V shift = L::Set(1.5F * (1 << kFractionBits) + kBias);
  const V shifted = power + shift;
  return Power{L::FromExponent(shifted), power - (shifted - shift)};
}

// Replaces each vector v of y by apply(v).
template <class L, typename Apply>
HWY_INLINE void MapRows(gemm::RowsOf<std::byte> y, int64_t rows, int64_t bytes, Apply apply) {
  if (y.stride == bytes) bytes *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* at = y.start + row * y.stride;
    std::byte* const end = at + bytes;
    // Several at once, for cores that run in order.
    for (; end - at >= 4 * kVectorBytes; at += 4 * kVectorBytes) {
      typename L::V v[4];
      for (int i = 0; i < 4; ++i) v[i] = apply(L::Load(at + i * kVectorBytes));
      for (int i = 0; i < 4; ++i) L::Store(v[i], at + i * kVectorBytes);
    }
    for (; end - at >= kVectorBytes; at += kVectorBytes) L::Store(apply(L::Load(at)), at);
    if (at == end) continue;
    std::byte rest[kVectorBytes] = {};
    std::memcpy(rest, at, end - at);
    L::Store(apply(L::Load(rest)), rest);
    std::memcpy(at, rest, end - at);
  }
}

template <class L>
void Activate(const gemm::Target& target, int64_t rows, int64_t columns) {
  using enum gemm::Activation;
  using V = typename L::V;
  const auto map = [&](auto apply) INLINE_LAMBDA {
    MapRows<L>(target.y, rows, columns * sizeof(typename L::T), apply);
  };
  switch (target.epilogue.activation) {
    case kNone:
    case kClamp:
      return;
    case kLeakyRelu:
      return map([alpha = L::Set(target.epilogue.alpha)](V x)
                     INLINE_LAMBDA { return L::LeakyRelu(x, alpha); });
    case kSilu:
      return map([](V x) INLINE_LAMBDA {
        x = L::AtLeast(x, L::Set(L::kLeastGate));
        return x * L::Sigmoid(x);
      });
    case kHardSwish:
      return map([](V x) INLINE_LAMBDA { return L::HardSwish(x); });
    case kSigmoid:
      return map([](V x)
                     INLINE_LAMBDA { return L::Sigmoid(L::AtLeast(x, L::Set(L::kLeastGate))); });
    case kGelu:
      return map([](V x) INLINE_LAMBDA { return L::Gelu(x); });
  }
}

template <class L>
float GreatestMagnitude(const std::byte* values, int64_t count) {
  const int64_t last = count * sizeof(typename L::T) - kVectorBytes;  // It may overlap the others.
  typename L::Bits greatest = L::Magnitude(L::Load(values + last));
  for (int64_t at = 0; at < last; at += kVectorBytes)
    greatest = hn::Max(greatest, L::Magnitude(L::Load(values + at)));
  return L::Greatest(greatest);
}

template <class L>
inline constexpr gemm::FloatKernels kFloatKernels = {
    Depthwise<L>,
    Activate<L>,
    GreatestMagnitude<L>,
    {kWinograd<L, gemm::kTwoOutputs, gemm::kTwoOutputs>,
     kWinograd<L, gemm::kTwoOutputs, gemm::kFourOutputs>,
     kWinograd<L, gemm::kFourOutputs, gemm::kFourOutputs>,
     kWinograd<L, gemm::kTwoStrided, gemm::kTwoStrided>,
     kWinograd<L, gemm::kOneTap, gemm::kFourOutputs>,
     kWinograd<L, gemm::kFourOutputs, gemm::kOneTap>}};

}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_KERNELS_CONV_FLOAT_KERNELS_INL_H_
