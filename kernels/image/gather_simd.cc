// Implements Gather (gather.h).
#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "kernels/base/simd.h"
#include "kernels/image/gather.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

constexpr int64_t kPart = 16;
constexpr int64_t kParts = kVectorBytes / kPart;

HWY_INLINE Vec<uint8_t> LoadParts(const std::byte* row, const int64_t* offsets) {
  const hn::Full128<uint8_t> part;
#if defined(__x86_64__)
  return hn::Combine(Tag<uint8_t>(), LoadBytes(part, row + offsets[1]),
                     LoadBytes(part, row + offsets[0]));
#else
  return LoadBytes(part, row + offsets[0]);
#endif
}

// A kDepth of 0 serves any depth.
template <int kDepth>
void Shuffle(const std::byte* row, int64_t ahead, const int64_t* offsets, const uint8_t* shuffles,
             int depth, std::byte* to, int64_t count) {
  const Tag<uint8_t> d;
  if (kDepth != 0) depth = kDepth;
  for (const std::byte* end = to + count; to < end; to += image::Gather::kBlock) {
    Vec<uint8_t> picked[image::Gather::kBlock / kVectorBytes];
    for (Vec<uint8_t>& v : picked) {
      v = hn::TableLookupBytesOr0(LoadParts(row, offsets), hn::LoadU(d, shuffles));
      for (int k = 1; k < depth; ++k) {
        v = hn::Or(v, hn::TableLookupBytesOr0(LoadParts(row, offsets + k * kParts),
                                              hn::LoadU(d, shuffles + k * kVectorBytes)));
      }
      if (ahead != 0) Prefetch(Ahead(row + offsets[0], ahead), depth * kVectorBytes);
      offsets += depth * kParts;
      shuffles += depth * kVectorBytes;
    }
    for (int64_t i = 0; i < std::ssize(picked); ++i) StoreBytes(picked[i], to + i * kVectorBytes);
  }
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::image {

using simd::kPart;
using simd::kParts;

Gather::Gather(std::span<const int64_t> picks) {
  const auto [lowest, highest] = std::ranges::minmax(picks);
  range_ = {lowest, highest + 1};
  const int64_t last_load = std::max<int64_t>(range_.size() - kPart, 0);
  // Calls take(part, k, offset, i) for each pick i, where load k of its part starts at `offset`.
  const auto cover = [&](auto take) {
    for (int64_t part = 0; part * kPart < std::ssize(picks); ++part) {
      const int64_t count = std::min(kPart, std::ssize(picks) - part * kPart);
      int64_t order[kPart];
      for (int64_t i = 0; i < count; ++i) order[i] = part * kPart + i;
      std::ranges::sort(order, order + count, {}, [&](int64_t i) { return picks[i]; });
      int k = -1;
      int64_t offset = -kPart;
      for (const int64_t i : std::span(order, count)) {
        if (picks[i] - range_.begin >= offset + kPart) {
          offset = std::min(picks[i] - range_.begin, last_load);
          ++k;
        }
        take(part, k, offset, i);
      }
    }
  };
  cover([this](int64_t, int k, int64_t, int64_t) { depth_ = std::max(depth_, k + 1); });
  shuffles_.assign(RoundUp(std::ssize(picks), kBlock) * depth_, 0x80);
  offsets_.resize(shuffles_.size() / kPart);
  cover([&](int64_t part, int k, int64_t offset, int64_t i) {
    const int64_t load = (part / kParts * depth_ + k) * kParts + part % kParts;
    offsets_[load] = offset;
    shuffles_[load * kPart + i % kPart] = picks[i] - range_.begin - offset;
  });
}

int64_t Gather::Footprint(int64_t picks, int64_t span) {
  return 2 * RoundUp(picks, kBlock) * std::min(span / picks + 3, kPart);
}

void Gather::Run(const std::byte* row, int64_t ahead, int64_t begin, int64_t count,
                 std::byte* to) const {
  row += range_.begin;
  std::byte short_row[kPart] = {};
  if (range_.size() < kPart) {
    std::memcpy(short_row, row, range_.size());
    row = short_row;
  }
  constexpr decltype(&simd::Shuffle<0>) kKernels[] = {
      simd::Shuffle<0>, simd::Shuffle<1>, simd::Shuffle<2>, simd::Shuffle<3>, simd::Shuffle<4>};
  kKernels[depth_ < std::ssize(kKernels) ? depth_ : 0](
      row, ahead, &offsets_[begin / kPart * depth_], &shuffles_[begin * depth_], depth_, to, count);
}

}  // namespace tensord::image
