// The CPU plan of matmul for the types of wide.h.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "core/element.h"
#include "kernels/base/widening.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/wide.h"

namespace tensord::gemm {
namespace {

// A block's values are widened on the stack, a slice of the depth at a time.
constexpr int64_t kMostRows = 64;
constexpr int64_t kMostColumns = 64;
constexpr int64_t kSliceDepth = 64;
constexpr int64_t kWindowTerms = int64_t{1} << 21;

struct WideGemm {
  // Where an element of an operand lies.
  int64_t OffsetOf(const MatrixStrides& s, int64_t matrix, int64_t row, int64_t column) const {
    return p.OffsetOf(s, matrix) + row * s.row + column * s.column;
  }

  // The scalar reference, for one output.
  template <typename Wide>
  void RunOne(const CpuOperands& operands, int64_t index) const {
    using Signed = std::conditional_t<std::is_integral_v<Wide>, int64_t, Wide>;
    const int64_t matrix = index / p.n / p.m;
    const int64_t row = index / p.n % p.m;
    const int64_t column = index % p.n;
    const auto load = [&](int input, DType dtype, const MatrixStrides& s, int64_t i, int64_t j) {
      return static_cast<Wide>(
          LoadAs<Signed>(dtype, operands.inputs[input] + OffsetOf(s, matrix, i, j)));
    };
    Wide sum = 0;
    for (int64_t k = 0; k < p.k; ++k)
      sum += load(0, a_type, p.a, row, k) * load(1, b_type, p.b, k, column);
    if (p.epilogue.has_bias) sum += load(kBiasInput, y_type, p.bias, row, column);
    if (p.epilogue.has_residual) sum += load(kResidualInput, y_type, p.residual, row, column);
    StoreAs(y_type, sum, operands.outputs[0] + OffsetOf(p.y, matrix, row, column));
  }

  template <typename Wide>
  void RunBlock(const CpuOperands& operands, int64_t index) const {
    const int64_t across = CeilDiv(p.n, block_columns);
    const int64_t down = CeilDiv(p.m, block_rows);
    const int64_t matrix = index / across / down;
    const int64_t row = index / across % down * block_rows;
    const int64_t column = index % across * block_columns;
    const int64_t rows = std::min(block_rows, p.m - row);
    const int64_t columns = std::min(block_columns, p.n - column);
    const int64_t pitch = RoundUp(columns, kWideTileColumns);
    alignas(64) Wide a[kMostRows * kSliceDepth];
    alignas(64) Wide b[kSliceDepth * kMostColumns];
    alignas(64) Wide sums[kMostRows * kMostColumns];
    std::fill_n(b, std::min(p.k, kSliceDepth) * pitch, 0);
    std::fill_n(sums, rows * pitch, 0);
    for (int64_t k = 0; k < p.k; k += kSliceDepth) {
      const int64_t depth = std::min(kSliceDepth, p.k - k);
      Widen({a_type, rows, depth, p.a.row, p.a.column, depth},
            operands.inputs[0] + OffsetOf(p.a, matrix, row, k), a);
      Widen({b_type, depth, columns, p.b.row, p.b.column, pitch},
            operands.inputs[1] + OffsetOf(p.b, matrix, k, column), b);
      MultiplyWide(a, b, rows, depth, columns, pitch, sums);
    }
    const auto add = [&](int input, const MatrixStrides& s) {
      for (int64_t i = 0; i < rows; ++i) {
        Widen({y_type, 1, columns, 0, s.column, 0},
              operands.inputs[input] + OffsetOf(s, matrix, row + i, column), b);
        for (int64_t j = 0; j < columns; ++j) sums[i * pitch + j] += b[j];
      }
    };
    if (p.epilogue.has_bias) add(kBiasInput, p.bias);
    if (p.epilogue.has_residual) add(kResidualInput, p.residual);
    Narrow({y_type, rows, columns, p.y.row, p.y.column, pitch}, sums,
           operands.outputs[0] + OffsetOf(p.y, matrix, row, column));
  }

  MatMulProblem p;
  DType a_type;
  DType b_type;
  DType y_type;
  int64_t block_rows = 1;
  int64_t block_columns = 1;
};

// The largest block that does not make a window long.
void ChooseBlock(WideGemm& gemm) {
  int64_t rows = kMostRows;
  int64_t columns = kMostColumns;
  while (rows > 1 && std::min(rows, gemm.p.m) * columns * gemm.p.k > kWindowTerms) {
    (columns > std::max(rows, kWideTileColumns) ? columns : rows) /= 2;
  }
  gemm.block_rows = std::min(rows, gemm.p.m);
  gemm.block_columns = std::min(columns, gemm.p.n);
}

}  // namespace

CpuPlan PlanWideCpu(const OpContext& context, IsaSet isa) {
  WideGemm gemm = {MatMulOf(context), context.inputs[0].dtype(), context.inputs[1].dtype(),
                   context.outputs[0].dtype()};
  const MatMulProblem& p = gemm.p;
  const DType dtype = gemm.y_type;
  CpuPlan plan = {.kernel = "scalar/matmul"};
  if (p.num_outputs() == 0) return plan;
  auto run = IsFloat(dtype) ? &WideGemm::RunOne<double> : &WideGemm::RunOne<uint64_t>;
  int64_t cost = 64 * (p.k + 16);
  if (isa.Has(kSimdIsa)) {
    ChooseBlock(gemm);
    plan.kernel = absl::StrFormat("%s/matmul_%s/wide", IsaName(kSimdIsa), DTypeName(dtype));
    run = IsFloat(dtype)       ? &WideGemm::RunBlock<double>
          : SizeOf(dtype) == 8 ? &WideGemm::RunBlock<uint64_t>
                               : &WideGemm::RunBlock<uint32_t>;
    cost = (gemm.block_rows + 8) * (gemm.block_columns + 16) * (p.k + 16);
  }
  const int64_t blocks =
      p.num_matrices() * CeilDiv(p.m, gemm.block_rows) * CeilDiv(p.n, gemm.block_columns);
  plan.loops = {{Window::Counting(blocks), CeilDiv(kWindowTerms / 4, cost),
                 [gemm, run](const CpuOperands& operands, const Window& tile) {
                   tile.ForEach(0,
                                [&](const Window::Offsets& at) { (gemm.*run)(operands, at[0]); });
                 }}};
  return plan;
}

}  // namespace tensord::gemm
