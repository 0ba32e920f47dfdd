// floor: vector kernels and their table.
#include "hwy/cache_control.h"
#include "kernels/base/map.h"
#include "kernels/base/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

template <typename T>
using LaneFor = std::conditional_t<kIsHalf<T>, float, T>;

constexpr int kUnroll = 4;

template <typename T, bool kStream>
void Floor(const std::byte* from, std::byte* to, int64_t count) {
  const Tag<LaneFor<T>> d;
  constexpr int64_t kBytes = kLanes<LaneFor<T>> * sizeof(T);
  for (const std::byte* end = from + count * sizeof(T); from < end;
       from += kUnroll * kBytes, to += kUnroll * kBytes) {
    Prefetch(Ahead(from), kUnroll * kBytes);
    if (!kStream) Prefetch(Ahead(to), kUnroll * kBytes);
    Vec<LaneFor<T>> v[kUnroll];
    for (int i = 0; i < kUnroll; ++i) v[i] = hn::Floor(LoadAs<T>(d, from + i * kBytes));
    for (int i = 0; i < kUnroll; ++i) StoreAs<T, kStream>(v[i], to + i * kBytes);
  }
  if (kStream) hwy::FlushStream();
}

template <typename T>
constexpr MapKernel kRow = {kSimdIsa, kDTypeOf<T>, kUnroll* kLanes<LaneFor<T>>, Floor<T, false>,
                            kNeedsStreaming ? Floor<T, kNeedsStreaming> : nullptr};

constexpr MapKernel kKernels[] = {kRow<float>, kRow<Float16>, kRow<BFloat16>, kRow<double>};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::ops::floor {

std::span<const MapKernel> SimdKernels() { return simd::kKernels; }

}  // namespace tensord::ops::floor
