// sum, mean and sum_square: the table of vector kernels.
#include "kernels/reduce/sum_reducer.h"
#include "kernels/reduce/tables.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

// The exact sum of 64-bit integers, as the sums of their low and of their high halves.
template <typename T>
struct HalvesReducer : PairTotal<HalvesReducer<T>, int64_t, int64_t> {
  using Input = T;
  using Total = typename HalvesReducer::PairTotal::Total;
  struct Acc {
    Vec<T> low;
    Vec<T> high;
  };
  static constexpr int64_t kCount = kLanes<T>;
  static constexpr int64_t kMaxRows = 4096;
  static constexpr int64_t kMaxTerms = int64_t{1} << 31;
  static constexpr TotalsFormat kFormat = {DType::kI64, TotalsFormat::Second::kHighHalves};

  explicit HalvesReducer(const ReduceArgs& /*args*/) {}

  static HWY_INLINE Vec<T> Neutral() { return hn::Zero(Tag<T>()); }
  static HWY_INLINE Acc Identity() { return {Neutral(), Neutral()}; }
  static HWY_INLINE Vec<T> Load(const std::byte* from) { return LoadBytes(Tag<T>(), from); }
  static HWY_INLINE Acc Step(Acc acc, Vec<T> x, int64_t /*row*/) {
    return {hn::Add(acc.low, hn::And(x, hn::Set(Tag<T>(), 0xffffffff))),
            hn::Add(acc.high, hn::ShiftRight<32>(x))};
  }
  static HWY_INLINE void Store(Acc acc, Totals totals, int64_t at) {
    StoreBytes(acc.low, totals.first + at * 8);
    StoreBytes(acc.high, totals.second + at * 8);
  }
  static HWY_INLINE Total Reduce(const Acc (&acc)[kChains]) {
    Acc all = Identity();
    for (const Acc& chain : acc) all = {hn::Add(all.low, chain.low), hn::Add(all.high, chain.high)};
    return {static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(Tag<T>(), all.low))),
            static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(Tag<T>(), all.high)))};
  }
  static HWY_INLINE Total Join(Total a, Total b) {
    return {a.first + b.first, a.second + b.second};
  }
};

// Where the output wraps, the cheaper rows that wrap too come first.
constexpr ReduceKernel kKernels[] = {
    SumRow<float, float>(),
    SumRow<Float16, float>(),
    SumRow<BFloat16, float>(),
    SumRow<double, double>(),
    SumRow<bool, int16_t>(),
    SumRow<int8_t, int16_t>(),
    SumRow<uint8_t, int16_t>(),
    SumRow<int16_t, int32_t>(),
    SumRow<uint16_t, int32_t>(),
    SumRow<uint32_t, uint32_t>(DType::kI32, 32),
    SumRow<uint32_t, uint32_t>(DType::kU32, 32),
    SumRow<int32_t, uint64_t>(),
    SumRow<uint32_t, uint64_t>(),
    SumRow<uint64_t, uint64_t>(DType::kI64, 64),
    SumRow<uint64_t, uint64_t>(DType::kU64, 64),
    MakeRow<HalvesReducer<int64_t>>(Reducer::kSum, DType::kI64),
    MakeRow<HalvesReducer<uint64_t>>(Reducer::kSum, DType::kU64),

    SquareRow<float, float>(),
    SquareRow<Float16, float>(),
    SquareRow<BFloat16, float>(),
    SquareRow<double, double>(),
    MakeRow<SumReducer<bool, int16_t, false>>(Reducer::kSumSquare, DType::kBool),
    SquareRow<int8_t, int32_t>(),
    SquareRow<uint8_t, int32_t>(),
    SquareRow<int16_t, uint64_t>(),
    SquareRow<uint16_t, uint64_t>(),
    SquareRow<uint32_t, uint32_t>(DType::kI32, 32),
    SquareRow<uint32_t, uint32_t>(DType::kU32, 32),
    SquareRow<int32_t, uint64_t>(DType::kI32, 64),
    SquareRow<uint32_t, uint64_t>(DType::kU32, 64),
    SquareRow<uint64_t, uint64_t>(DType::kI64, 64),
    SquareRow<uint64_t, uint64_t>(DType::kU64, 64),
    SquareRow<int32_t, double>(),
    SquareRow<uint32_t, double>(),
    SquareRow<int64_t, double>(),
    SquareRow<uint64_t, double>(),
};

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

std::span<const tensord::ReduceKernel> tensord::ops::reduce::SumKernels() { return simd::kKernels; }
