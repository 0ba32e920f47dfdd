// The parts of the epilogue that run on sums that have already been stored, while they are still in
// the cache: the activations, and the residual after XNNPACK.
#include <cstring>

#include "kernels/base/vector_math.h"
#include "kernels/conv/micro.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

using gemm::Activation;
using gemm::kFloat;
using V = Vec<float>;

// Replaces each vector v of y by apply(v, the vector at the same place in `other`).
template <typename Apply>
HWY_INLINE void MapRows(gemm::RowsOf<std::byte> y, gemm::Rows other, int64_t rows, int64_t columns,
                        Apply apply) {
  const Tag<float> d;
  int64_t bytes = columns * kFloat;
  if (y.stride == bytes && other.stride == bytes) bytes *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* to = y.start + row * y.stride;
    const std::byte* from = other.start + row * other.stride;
    int64_t at = 0;
    // Two at once, for cores that run in order.
    for (; at + 2 * kVectorBytes <= bytes; at += 2 * kVectorBytes) {
      const int64_t next = at + kVectorBytes;
      const V first = apply(LoadBytes(d, to + at), LoadBytes(d, from + at));
      const V second = apply(LoadBytes(d, to + next), LoadBytes(d, from + next));
      StoreBytes(first, to + at);
      StoreBytes(second, to + next);
    }
    if (at + kVectorBytes <= bytes) {
      StoreBytes(apply(LoadBytes(d, to + at), LoadBytes(d, from + at)), to + at);
      at += kVectorBytes;
    }
    if (at == bytes) continue;
    std::byte rest[2][kVectorBytes] = {};
    std::memcpy(rest[0], to + at, bytes - at);
    std::memcpy(rest[1], from + at, bytes - at);
    StoreBytes(apply(LoadBytes(d, rest[0]), LoadBytes(d, rest[1])), rest[0]);
    std::memcpy(to + at, rest[0], bytes - at);
  }
}

void Activate(const gemm::Target& target, int64_t rows, int64_t columns) {
  const auto map = [&](auto apply) INLINE_LAMBDA {
    MapRows(target.y, {target.y.start, target.y.stride}, rows, columns, apply);
  };
  const V alpha = SplatFloat(target.epilogue.alpha);
  switch (target.epilogue.activation) {
    case Activation::kNone:
    case Activation::kClamp:
      return;
    case Activation::kLeakyRelu:
      return map([alpha](V x, V)
                     INLINE_LAMBDA { return hn::IfThenElse(x < SplatFloat(0), x * alpha, x); });
    case Activation::kSilu:
      return map([](V x, V) INLINE_LAMBDA { return Silu(x); });
    case Activation::kHardSwish:
      return map([](V x, V) INLINE_LAMBDA { return HardSwish(x); });
    case Activation::kSigmoid:
      return map([](V x, V) INLINE_LAMBDA { return Sigmoid(x); });
    case Activation::kGelu:
      return map([](V x, V) INLINE_LAMBDA { return Gelu(x); });
  }
}

void AddAndClamp(const gemm::Target& target, int64_t rows, int64_t columns) {
  const float min = target.epilogue.min;
  const float max = target.epilogue.max;
  MapRows(target.y, target.residual, rows, columns,
          [min, max](V sum, V residual) INLINE_LAMBDA { return Clip(sum + residual, min, max); });
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::gemm {

void ActivateRows(const Target& target, int64_t rows, int64_t columns) {
  simd::Activate(target, rows, columns);
}

void AddResidualRows(const Target& target, int64_t rows, int64_t columns) {
  simd::AddAndClamp(target, rows, columns);
}

}  // namespace tensord::gemm
