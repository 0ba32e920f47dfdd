// sum, mean and sum_square of bytes along a row, for Arm cores with the dot product, which takes 16
// terms in one instruction. It adds neighbours, so it is no help across rows.
#include "kernels/reduce/tables.h"

#if defined(__aarch64__)
#include "kernels/reduce/sum_reducer.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

template <typename T, bool kSquare>
class DotReducer : public PlainTotal<DotReducer<T, kSquare>, double> {
 public:
  using Input = T;
  using Total = double;
  using Acc = Vec<uint32_t>;
  static constexpr int64_t kCount = kLanes<T>;
  static constexpr int64_t kMaxRows = 512;  // 64 * 512 squares below 2^16 fit 31 bits.

  explicit DotReducer(const ReduceArgs& args)
      : zero_point_(hn::Set(Tag<T>(), static_cast<T>(args.zero_point))) {}

  static HWY_INLINE Acc Identity() { return hn::Zero(Tag<uint32_t>()); }
  HWY_INLINE Vec<T> Neutral() const { return zero_point_; }
  static HWY_INLINE Vec<T> Load(const std::byte* from) { return LoadBytes(Tag<T>(), from); }
  HWY_INLINE Acc Step(Acc acc, Vec<T> x, int64_t /*row*/) const {
    if constexpr (kSquare) {
      uint8x16_t distance;
      if constexpr (std::is_signed_v<T>) {
        distance = vreinterpretq_u8_s8(vabdq_s8(x.raw, zero_point_.raw));
      } else {
        distance = vabdq_u8(x.raw, zero_point_.raw);
      }
      return Acc(vdotq_u32(acc.raw, distance, distance));
    } else if constexpr (std::is_signed_v<T>) {
      return Acc(
          vreinterpretq_u32_s32(vdotq_s32(vreinterpretq_s32_u32(acc.raw), x.raw, vdupq_n_s8(1))));
    } else {
      return Acc(vdotq_u32(acc.raw, x.raw, vdupq_n_u8(1)));
    }
  }
  static HWY_INLINE Acc Combine(Acc a, Acc b) { return hn::Add(a, b); }
  static HWY_INLINE Total Reduce(const Acc (&acc)[kChains]) {
    return static_cast<int32_t>(CombineAll<DotReducer>(acc));
  }
  static HWY_INLINE Total Join(Total a, Total b) { return a + b; }

 private:
  Vec<T> zero_point_;
};

// A type of this file's own, so that its loops have their own symbols. Otherwise the linker could
// give the baseline table this file's copy, which may need the dot product.
template <class F>
struct Local : F {
  using F::F;
};

template <typename T, bool kSquare>
constexpr ReduceKernel DotRow() {
  using Widening = Local<SumReducer<T, std::conditional_t<kSquare, int32_t, int16_t>, kSquare>>;
  using Dot = DotReducer<T, kSquare>;
  ReduceKernel row = MakeRow<Widening>(kSquare ? Reducer::kSumSquare : Reducer::kSum, kDTypeOf<T>,
                                       0, Isa::kNeonDotProd);
  row.along = Along<Dot>;
  row.merge = Dot::Merge;
  row.lanes = Dot::kCount;
  row.shortest_row = 2 * Dot::kCount;
  return row;
}

constexpr ReduceKernel kKernels[] = {DotRow<int8_t, false>(), DotRow<uint8_t, false>(),
                                     DotRow<int8_t, true>(), DotRow<uint8_t, true>()};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

std::span<const tensord::ReduceKernel> tensord::ops::reduce::SumDotProdKernels() {
  return simd::kKernels;
}
#else
std::span<const tensord::ReduceKernel> tensord::ops::reduce::SumDotProdKernels() { return {}; }
#endif
