// prod: vector kernels and their table.
#include "kernels/reduce/strategies.h"
#include "kernels/reduce/tables.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

// A double holds the product of this many terms of any other type, with a factor of 2 to spare.
constexpr int64_t kMostPlainTerms = 6;

// Multiplies in lanes of one number. Integers wrap.
template <typename T, typename Lane>
struct PlainReducer : PlainTotal<PlainReducer<T, Lane>, Lane> {
  using Input = T;
  using Acc = Vec<Lane>;
  static constexpr int64_t kCount = kLanes<Lane>;
  static constexpr int64_t kMaxRows = 4096;
  static constexpr int64_t kMaxTerms =
      std::is_integral_v<Lane> ? ReduceKernel::kNoLimit : kMostPlainTerms;
  static constexpr TotalsFormat kFormat = {kDTypeOf<Lane>};

  explicit PlainReducer(const ReduceArgs& /*args*/) {}

  static HWY_INLINE Acc Identity() { return hn::Set(Tag<Lane>(), 1); }
  static HWY_INLINE Acc Neutral() { return Identity(); }
  static HWY_INLINE Acc Load(const std::byte* from) { return LoadAs<T>(Tag<Lane>(), from); }
  static HWY_INLINE Acc Combine(Acc a, Acc b) { return hn::Mul(a, b); }
  static HWY_INLINE Acc Step(Acc acc, Acc x, int64_t /*row*/) { return Combine(acc, x); }
  static HWY_INLINE void Store(Acc acc, Totals totals, int64_t at) {
    StoreBytes(acc, totals.first + at * sizeof(Lane));
  }
  static HWY_INLINE Lane Reduce(const Acc (&acc)[kChains]) { return CombineAll<PlainReducer>(acc); }
  static HWY_INLINE Lane Join(Lane a, Lane b) { return a * b; }
};

// Keeps the exponent apart from the mantissa. Otherwise a lane that took every 2 of [2, 0.5, 2,
// 0.5, ...] would overflow, though the product is 1.
template <typename T>
class ScaledReducer : public PairTotal<ScaledReducer<T>, double, int64_t> {
 public:
  using Input = T;
  using Total = typename ScaledReducer::PairTotal::Total;
  struct Acc {
    Vec<double> mantissa;
    Vec<int64_t> exponent;
  };
  static constexpr int64_t kCount = kLanes<double>;
  static constexpr int64_t kMaxRows = 4096;
  static constexpr int64_t kMaxTerms = ReduceKernel::kNoLimit;
  static constexpr TotalsFormat kFormat = {DType::kF64, TotalsFormat::Second::kExponents};

  explicit ScaledReducer(const ReduceArgs& args)
      : zero_point_(hn::Set(D(), static_cast<double>(args.zero_point))) {}

  static HWY_INLINE Vec<double> Neutral() { return hn::Set(D(), 1); }
  static HWY_INLINE Acc Identity() { return {Neutral(), hn::Zero(DI())}; }
  HWY_INLINE Vec<double> Load(const std::byte* from) const {
    const Vec<double> x = LoadAs<T>(D(), from);
    return std::is_integral_v<T> ? hn::Sub(x, zero_point_) : x;
  }
  static HWY_INLINE Acc Step(Acc acc, Vec<double> x, int64_t row) {
    if constexpr (std::is_same_v<T, double>) {
      // Only a double can be too near the ends of a double's range to multiply as it is.
      const auto small = hn::Lt(hn::Abs(x), Neutral());
      x = hn::Mul(x, hn::IfThenElse(small, hn::Set(D(), 0x1p64), hn::Set(D(), 0x1p-64)));
      acc.exponent = hn::Add(acc.exponent, hn::IfThenElse(hn::RebindMask(DI(), small),
                                                          hn::Set(DI(), -64), hn::Set(DI(), 64)));
    } else if ((row & 3) != 0) {
      // Going along a row, `row` is always 0, so Reduce gets normalized accumulators.
      static_assert(kMostPlainTerms >= 4);
      return {hn::Mul(acc.mantissa, x), acc.exponent};
    }
    return Normalized(hn::Mul(acc.mantissa, x), acc.exponent);
  }
  static HWY_INLINE void Store(Acc acc, Totals totals, int64_t at) {
    if constexpr (!std::is_same_v<T, double>) acc = Normalized(acc.mantissa, acc.exponent);
    StoreBytes(acc.mantissa, totals.first + at * 8);
    StoreBytes(acc.exponent, totals.second + at * 8);
  }
  static HWY_INLINE Vec<double> Combine(Vec<double> a, Vec<double> b) { return hn::Mul(a, b); }
  static HWY_INLINE Total Reduce(const Acc (&acc)[kChains]) {
    Vec<double> mantissas[kChains];
    Vec<int64_t> exponent = hn::Zero(DI());
    for (int i = 0; i < kChains; ++i) {
      mantissas[i] = acc[i].mantissa;
      exponent = hn::Add(exponent, acc[i].exponent);
    }
    return {CombineAll<ScaledReducer>(mantissas), hn::GetLane(hn::SumOfLanes(DI(), exponent))};
  }
  static HWY_INLINE Total Join(Total a, Total b) {
    const Scaled product = Scaled{a.first, a.second} * Scaled{b.first, b.second};
    return {product.mantissa, product.exponent};
  }

 private:
  using D = Tag<double>;
  using DI = Tag<int64_t>;

  // `product` is never subnormal. Zero, infinity and NaN stay, and their exponent means nothing.
  static HWY_INLINE Acc Normalized(Vec<double> product, Vec<int64_t> exponent) {
    const Vec<double> field = hn::BitCast(D(), hn::Set(DI(), int64_t{0x7ff} << 52));
    const Vec<double> power = hn::And(product, field);
    const auto regular = hn::And(hn::Gt(power, hn::Zero(D())), hn::Lt(power, field));
    const auto biased = hn::BitCast(DI(), hn::ShiftRight<52>(hn::BitCast(Tag<uint64_t>(), power)));
    return {hn::IfThenElse(regular, hn::Or(hn::AndNot(field, product), Neutral()), product),
            hn::Add(exponent, hn::Sub(biased, hn::Set(DI(), 1023)))};
  }

  Vec<double> zero_point_;
};

template <typename T, typename Lane>
constexpr ReduceKernel WrappingRow(DType dtype = kDTypeOf<T>) {
  return MakeRow<PlainReducer<T, Lane>>(Reducer::kProd, dtype, 8 * sizeof(Lane));
}

template <typename T>
constexpr ReduceKernel ScaledRow() {
  return MakeRow<ScaledReducer<T>>(Reducer::kProd, kDTypeOf<T>);
}

// The first row that matches is used, so a ScaledRow takes any output that no WrappingRow did.
constexpr ReduceKernel kKernels[] = {
    WrappingRow<int8_t, uint32_t>(),
    WrappingRow<uint8_t, uint32_t>(),
    WrappingRow<int16_t, uint32_t>(),
    WrappingRow<uint16_t, uint32_t>(),
    WrappingRow<uint32_t, uint32_t>(DType::kI32),
    WrappingRow<uint32_t, uint32_t>(DType::kU32),
    WrappingRow<bool, uint64_t>(),
    WrappingRow<int8_t, uint64_t>(),
    WrappingRow<uint8_t, uint64_t>(),
    WrappingRow<int16_t, uint64_t>(),
    WrappingRow<uint16_t, uint64_t>(),
    WrappingRow<int32_t, uint64_t>(),
    WrappingRow<uint32_t, uint64_t>(),
    WrappingRow<uint64_t, uint64_t>(DType::kI64),
    WrappingRow<uint64_t, uint64_t>(DType::kU64),
    MakeRow<PlainReducer<float, double>>(Reducer::kProd, DType::kF32),
    MakeRow<PlainReducer<Float16, double>>(Reducer::kProd, DType::kF16),
    ScaledRow<float>(),
    ScaledRow<Float16>(),
    ScaledRow<BFloat16>(),
    ScaledRow<double>(),
    ScaledRow<bool>(),
    ScaledRow<int8_t>(),
    ScaledRow<uint8_t>(),
    ScaledRow<int16_t>(),
    ScaledRow<uint16_t>(),
    ScaledRow<int32_t>(),
    ScaledRow<uint32_t>(),
    ScaledRow<int64_t>(),
    ScaledRow<uint64_t>(),
};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

std::span<const tensord::ReduceKernel> tensord::ops::reduce::ProdKernels() {
  return simd::kKernels;
}
