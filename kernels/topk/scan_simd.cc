// The vector loops of top_k and nms that scan.h declares.
#include <cstring>

#include "kernels/base/simd.h"
#include "kernels/topk/scan.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

constexpr Tag<float> kD;
constexpr int64_t kStep = kLanes<float>;

int64_t Scan(const std::byte* floats, int64_t count, float sign, float bar, uint16_t* hits) {
  const auto misses = [&](int64_t i) INLINE_LAMBDA {
    return hn::Le(hn::Mul(LoadBytes(kD, floats + i * sizeof(float)), hn::Set(kD, sign)),
                  hn::Set(kD, bar));
  };
  int64_t found = 0;
  const auto list = [&](int64_t i) INLINE_LAMBDA {
    uint8_t bits[8];
    hn::StoreMaskBits(kD, hn::Not(misses(i)), bits);
    for (unsigned rest = bits[0]; rest != 0; rest &= rest - 1)
      hits[found++] = static_cast<uint16_t>(i + std::countr_zero(rest));
  };
  int64_t i = 0;
  for (; i + 4 * kStep <= count; i += 4 * kStep) {
    const auto all = hn::And(hn::And(misses(i), misses(i + kStep)),
                             hn::And(misses(i + 2 * kStep), misses(i + 3 * kStep)));
    if (hn::AllTrue(kD, all)) continue;
    for (int v = 0; v < 4; ++v) list(i + v * kStep);
  }
  for (; i + kStep <= count; i += kStep) list(i);
  for (; i < count; ++i) {
    float x;
    std::memcpy(&x, floats + i * sizeof(float), sizeof(float));
    if (!(x * sign <= bar)) hits[found++] = static_cast<uint16_t>(i);
  }
  return found;
}

bool Overlaps(const Box& box, const BoxBlock* blocks, int64_t count, float bar) {
  for (const BoxBlock* block = blocks; block < blocks + count; ++block) {
    for (int64_t i = 0; i < BoxBlock::kSize; i += kStep) {
      const auto side = [&](int axis) INLINE_LAMBDA {
        const auto high =
            hn::Min(hn::LoadU(kD, block->high[axis] + i), hn::Set(kD, box.high[axis]));
        const auto low = hn::Max(hn::LoadU(kD, block->low[axis] + i), hn::Set(kD, box.low[axis]));
        return hn::Max(hn::Sub(high, low), hn::Zero(kD));
      };
      // A NaN among the corners may be lost above, but not in the areas.
      const auto both = hn::Mul(side(0), side(1));
      const auto either =
          hn::Sub(hn::Add(hn::Set(kD, box.area), hn::LoadU(kD, block->area + i)), both);
      // A cheap test that avoids the division. Rounding is monotonic, so it never skips a box that
      // the division would find.
      if (hn::AllFalse(kD, hn::Ge(both, hn::Mul(either, hn::Set(kD, bar))))) continue;
      if (!hn::AllFalse(kD, hn::Gt(hn::Div(both, either), hn::Set(kD, bar)))) return true;
    }
  }
  return false;
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord {

int64_t FindAbove(const std::byte* floats, int64_t count, float sign, float bar, uint16_t* hits) {
  return simd::Scan(floats, count, sign, bar, hits);
}

bool OverlapsAny(const Box& box, const BoxBlock* blocks, int64_t count, float bar) {
  return simd::Overlaps(box, blocks, count, bar);
}

}  // namespace tensord
