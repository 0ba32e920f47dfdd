// The table of pooling micro-kernels that tap_kernel.h declares.
#include <limits>

#include "kernels/base/simd.h"
#include "kernels/pool/tap_kernel.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

template <typename T>
using LaneFor = std::conditional_t<kIsHalf<T>, float, T>;

enum class Tap : uint8_t { kMax, kSum, kMean };

// The greater, or NaN if either is.
template <class V>
HWY_INLINE V Greatest(V best, V x) {
  if constexpr (!std::is_floating_point_v<hn::TFromV<V>>) {
    return hn::Max(best, x);
  } else {
#if defined(__aarch64__)
    if constexpr (sizeof(x.raw) == 16) {
      return V(vmaxq_f32(best.raw, x.raw));
    } else {
      return V(vmax_f32(best.raw, x.raw));
    }
#else
    // With a NaN, x86 returns the second operand; and all ones is a NaN.
    return hn::Or(hn::Max(x, best), hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(x)));
#endif
  }
}

// kCount vectors of one row.
template <Tap kTap, typename In, typename Out, int kCount, class D>
HWY_INLINE void CombineVectors(D d, const TapRows& rows, const std::byte* from, std::byte* to) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  hn::Vec<D> v[kCount];
  for (int i = 0; i < kCount; ++i) v[i] = LoadAs<In>(d, from + i * kStep * sizeof(In));
  for (int64_t outer = 0, inner = 1; outer < rows.outer.count; ++outer, inner = 0) {
    for (; inner < rows.inner.count; ++inner) {
      const std::byte* tap = from + outer * rows.outer.stride + inner * rows.inner.stride;
      for (int i = 0; i < kCount; ++i) {
        const auto x = LoadAs<In>(d, tap + i * kStep * sizeof(In));
        v[i] = kTap == Tap::kMax ? Greatest(v[i], x) : hn::Add(v[i], x);
      }
    }
  }
  for (int i = 0; i < kCount; ++i) {
    if constexpr (kTap == Tap::kMean) v[i] = hn::Div(v[i], hn::Set(d, rows.divisor));
    StoreAs<Out>(v[i], to + i * kStep * sizeof(Out));
  }
}

// A row's last vector overlaps the one before. Rows shorter than a vector take narrower ones.
template <Tap kTap, typename In, typename Out, int64_t kStep = kLanes<LaneFor<In>>>
void Combine(const TapRows& given, const std::byte* from, std::byte* to) {
  if constexpr (kStep > 1) {
    if (given.length < kStep) return Combine<kTap, In, Out, (kStep > 4 ? 4 : 1)>(given, from, to);
  }
  const TapRows rows = given;  // A copy that stores cannot alias.
  const hn::CappedTag<LaneFor<In>, kStep> d;
  for (int64_t row = 0; row < rows.rows; ++row) {
    const std::byte* source = from + row * rows.from_stride;
    std::byte* target = to + row * rows.to_stride;
    int64_t i = 0;
    if constexpr (kStep == kLanes<LaneFor<In>>) {
      for (; i + 4 * kStep <= rows.length; i += 4 * kStep)
        CombineVectors<kTap, In, Out, 4>(d, rows, source + i * sizeof(In),
                                         target + i * sizeof(Out));
    }
    for (; i < rows.length; i += kStep) {
      const int64_t at = std::min(i, rows.length - kStep);
      CombineVectors<kTap, In, Out, 1>(d, rows, source + at * sizeof(In),
                                       target + at * sizeof(Out));
    }
  }
}

template <typename Lane, bool kMax>
void Clear(std::byte* to, int64_t lanes) {
  using Limits = std::numeric_limits<Lane>;
  constexpr Lane kLeast = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  std::fill_n(reinterpret_cast<Lane*>(to), lanes, kMax ? kLeast : Lane{0});
}

template <typename T, bool kMax>
constexpr TapKernel kRow = {kSimdIsa,
                            kDTypeOf<T>,
                            kMax,
                            sizeof(LaneFor<T>),
                            Combine<(kMax ? Tap::kMax : Tap::kSum), T, LaneFor<T>>,
                            Combine<(kMax ? Tap::kMax : Tap::kMean), LaneFor<T>, T>,
                            Clear<LaneFor<T>, kMax>};

constexpr TapKernel kKernels[] = {kRow<float, true>,    kRow<Float16, true>,  kRow<BFloat16, true>,
                                  kRow<int8_t, true>,   kRow<uint8_t, true>,  kRow<float, false>,
                                  kRow<Float16, false>, kRow<BFloat16, false>};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord {

std::span<const TapKernel> TapKernels() { return simd::kKernels; }

}  // namespace tensord
