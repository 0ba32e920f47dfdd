// sum, mean and sum_square with totals no wider than the lanes: where the output wraps, or the
// terms are few. With few terms, widening a total costs more than making it.
#include "kernels/reduce/sum_reducer.h"
#include "kernels/reduce/tables.h"

namespace tensord::simd {
namespace {

template <typename T, typename Lane, Reducer kReducer>
constexpr ReduceKernel FewTermsRow() {
  return MakeRow<SumReducer<T, Lane, kReducer == Reducer::kSumSquare, Lane>>(kReducer, kDTypeOf<T>);
}

constexpr ReduceKernel kKernels[] = {
    SumRow<uint8_t, uint8_t>(DType::kI8, 8),
    SumRow<uint8_t, uint8_t>(DType::kU8, 8),
    SumRow<uint16_t, uint16_t>(DType::kI16, 16),
    SumRow<uint16_t, uint16_t>(DType::kU16, 16),
    FewTermsRow<float, float, Reducer::kSum>(),
    FewTermsRow<Float16, float, Reducer::kSum>(),
    FewTermsRow<BFloat16, float, Reducer::kSum>(),
    FewTermsRow<int8_t, int16_t, Reducer::kSum>(),
    FewTermsRow<uint8_t, int16_t, Reducer::kSum>(),
    FewTermsRow<int16_t, int32_t, Reducer::kSum>(),
    FewTermsRow<uint16_t, int32_t, Reducer::kSum>(),

    SquareRow<uint8_t, uint8_t>(DType::kI8, 8),
    SquareRow<uint8_t, uint8_t>(DType::kU8, 8),
    SquareRow<uint16_t, uint16_t>(DType::kI16, 16),
    SquareRow<uint16_t, uint16_t>(DType::kU16, 16),
    FewTermsRow<float, float, Reducer::kSumSquare>(),
    FewTermsRow<Float16, float, Reducer::kSumSquare>(),
    FewTermsRow<BFloat16, float, Reducer::kSumSquare>(),
};

}  // namespace
}  // namespace tensord::simd

std::span<const tensord::ReduceKernel> tensord::ops::reduce::NarrowSumKernels() {
  return simd::kKernels;
}
