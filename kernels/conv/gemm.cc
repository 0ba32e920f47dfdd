// The CPU strategies that are one batch of GEMMs: matmul, and convolution as an indirect GEMM.
#include <algorithm>
#include <cstring>
#include <variant>

#include "core/arithmetic.h"
#include "kernels/base/float_flags.h"
#include "kernels/conv/blocking.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/images.h"
#include "kernels/conv/patches.h"
#include "kernels/conv/repair.h"
#include "kernels/conv/strategies.h"

namespace tensord::gemm {
namespace {

// With fewer channels than these, a row of taps is worth joining into one run.
constexpr int64_t kFewChannels = 8;
// If all the weights fit in the first-level cache, the rows are taken in bands, so that a band of
// the data fits there too.
constexpr int64_t kCachedBytes = 16 << 10;
constexpr int64_t kBandRows = 48;

// The state that a plan's windows share. `given` is the original problem, for Repair. The strides
// of `problem` describe the memory in `places`: those of b are for its packed panels, and k is the
// depth of one tap.
struct Gemm {
  int64_t taps() const { return patches ? patches->taps() : 1; }

  // Adds the slice `depth` of each tap's terms to one block of the output. The sums so far are in
  // y.
  void Run(const CpuOperands& operands, const Blocking::Piece& piece, Range depth) const {
    const MatMulProblem& p = problem;
    const auto rows_of = [&](const Place& place, const MatrixStrides& strides) {
      return Rows{place.At(operands, p.OffsetOf(strides, piece.matrix)), strides.row};
    };
    Target target = {{places.y.At(operands, p.OffsetOf(p.y, piece.matrix)), p.y.row}};
    if (depth.begin == 0) {
      target.bias = rows_of(places.bias, p.bias);
      target.residual = rows_of(places.residual, p.residual);
    } else {
      target.residual = {target.y.start, target.y.stride};
    }
    const bool is_last = depth.begin + depth.count == p.k;
    if (is_last) target.epilogue = p.epilogue;

    const GemmKernel& kernel = *arithmetic.gemm;
    const Rows a = rows_of(places.x, p.a).From(0, depth.begin * arithmetic.size());
    Block block = {.rows = piece.rows.count,
                   .columns = piece.columns.count,
                   .depth = depth.count,
                   .taps = taps(),
                   .panel_stride = taps() * p.k * kernel.term_bytes()};
    block.b = rows_of(places.weights, p.b).start +
              piece.columns.begin / kernel.panel() * block.panel_stride +
              depth.begin * kernel.term_bytes();
    const std::byte* runs[kMaxRunsPerWindow];
    int64_t tap_offsets[kMaxTaps];
    if (patches) {
      patches->List(a.start, Zeros(), piece.rows, runs);
      block.runs = runs;
      block.runs_per_tap = block.rows;
      for (int64_t tap = 0; depth.count < p.k && tap < block.taps; ++tap) {
        tap_offsets[tap] = tap * p.k * kernel.term_bytes();
        block.tap_offsets = tap_offsets;
      }
    } else {
      block.a = a.From(piece.rows.begin);
    }
    target = target.From(piece.rows.begin, piece.columns.begin * arithmetic.size());
    // The floating-point flags of earlier slices are gone, but a sum that overflowed in one is
    // still not finite.
    bool suspect = false;
    for (int64_t i = 0; is_last && depth.begin > 0 && i < block.rows; ++i)
      suspect = suspect || HasNan(kernel.a, target.y.From(i).start, block.columns, true);
    suspect = MultiplyInBands(block, target) || suspect;
    if (is_last && (suspect || (patches && HasNan(kernel.a, target.y.start, block.columns))))
      RepairPiece(operands, piece, target.y);
  }

  // Returns whether a sum raised a floating-point flag.
  bool MultiplyInBands(Block block, const Target& target) const {
    bool raised = false;
    const int64_t rows = block.rows;
    const bool fits = block.taps * block.depth * block.columns * arithmetic.size() <= kCachedBytes;
    for (int64_t row = 0; row < rows; row += block.rows) {
      if (row > 0) block.a = block.a.From(block.rows);
      if (row > 0 && block.runs != nullptr) block.runs += block.rows;
      block.rows = fits && rows - row > kBandRows + kBandRows / 2 ? kBandRows : rows - row;
      const Target band = target.From(row);
      raised = RaisesFloatFlags([&] { Multiply(*arithmetic.gemm, block, band); }) || raised;
      arithmetic.Activate(band, block.rows, block.columns);
    }
    return raised;
  }

  void RepairPiece(const CpuOperands& operands, const Blocking::Piece& piece,
                   RowsOf<std::byte> y) const {
    const auto* conv = std::get_if<ConvProblem>(&given);
    const ConvProblem p =
        conv != nullptr ? *conv : AsPixels(std::get<MatMulProblem>(given), piece.matrix);
    const int64_t first = conv != nullptr ? piece.matrix * p.group_out : 0;
    const Repair repair(p, operands, {first + piece.columns.begin, piece.columns.count},
                        arithmetic.dtype());
    for (int64_t i = 0; i < piece.rows.count; ++i)
      repair(PixelAt(p, piece.rows.begin + i), y.From(i).start);
  }

  Arithmetic arithmetic;
  std::variant<MatMulProblem, ConvProblem> given;
  MatMulProblem problem;
  Places places;
  std::optional<Patches> patches;
};

// A long sum is cut into slices of the depth, with a parallel loop for each, so that no window runs
// long.
void AddLoops(PlanBuilder& builder, Gemm whole) {
  const auto gemm = std::make_shared<const Gemm>(std::move(whole));
  const MatMulProblem& p = gemm->problem;
  const int64_t taps = gemm->taps();
  const int64_t slices = CeilDiv(p.k, kMaxDepth / taps);
  for (int64_t slice = 0; slice < slices; ++slice) {
    const Range depth = PartOf(p.k, 1, slice, slices);
    const Blocking blocks(*gemm->arithmetic.gemm, p.num_matrices(), p.m, p.n, taps * depth.count,
                          MostListedRows(taps));
    builder.Add(blocks.count(), blocks.grain(),
                [gemm, blocks, depth](const CpuOperands& operands, int64_t index) {
                  gemm->Run(operands, blocks[index], depth);
                });
  }
}

// Copies x with zeros left and right, so that a row of taps is one run of channels.
Place CopyWithMargins(PlanBuilder& builder, ConvProblem& p) {
  const int64_t margin = MarginOf(p.width);
  Window all({p.x.offset - margin * p.x.w});
  all.Append({p.batch, {p.x.n}});
  all.Append({p.height.in, {p.x.h}});
  all.Append({p.width.in + 2 * margin, {p.x.w}});
  all.Append({p.group_in, {p.x.c}});
  all.MakeDense(1, builder.size());
  Place copy = builder.Allocate(all.size() * builder.size());
  builder.AddCopy(0, all.Slice(2, margin, margin + p.width.in), copy);

  const int64_t line = all.dim(1).strides[1];
  const int64_t bytes = margin * p.group_in * builder.size();
  builder.Add(margin > 0 ? p.batch * p.height.in : 0, kWindowBytes / (2 * bytes + 128),
              [copy, line, bytes](const CpuOperands& operands, int64_t row) {
                std::memset(copy.At(operands, row * line), 0, bytes);
                std::memset(copy.At(operands, (row + 1) * line - bytes), 0, bytes);
              });
  JoinTaps(builder.size(), p);
  return copy;
}

}  // namespace

CpuPlan PlanGemm(const OpContext& context, const MatMulProblem& problem,
                 const Arithmetic& arithmetic) {
  MatMulProblem p = problem;
  const GemmKernel& kernel = *arithmetic.gemm;
  PlanBuilder builder(context, arithmetic.dtype());
  const auto axes = [&](MatrixStrides& strides, int64_t columns) {
    PlanBuilder::Axes all;
    for (size_t i = 0; i < p.batch.size(); ++i) all.push_back({p.batch[i], &strides.batch[i]});
    all.insert(all.end(), {{p.m, &strides.row}, {columns, &strides.column}});
    return all;
  };
  Places places;
  places.x = builder.Read(0, p.a.offset, axes(p.a, p.k));
  places.bias = builder.Read(kBiasInput, p.bias.offset, axes(p.bias, p.n));
  places.residual = builder.Read(kResidualInput, p.residual.offset, axes(p.residual, p.n));
  places.y = builder.Write(p.y.offset, axes(p.y, p.n));

  std::vector<Window::Dim> matrices;
  int64_t bytes = PanelBytes(kernel, p.k, p.n);
  for (int64_t i = std::ssize(p.batch) - 1; i >= 0; --i) {
    if (p.b.batch[i] == 0) continue;
    matrices.insert(matrices.begin(), {p.batch[i], {p.b.batch[i]}});
    p.b.batch[i] = std::exchange(bytes, bytes * p.batch[i]);
  }
  places.weights = builder.Pack(
      bytes, PanelMoves(kernel, p.b.offset, matrices, {{p.k, {p.b.row}}}, {p.n, {p.b.column}}));
  p.b.offset = 0;
  AddLoops(builder, {arithmetic, problem, std::move(p), std::move(places)});
  return std::move(builder).Finish(kernel.needs, "matmul", "panels");
}

std::optional<CpuPlan> PlanPatches(const OpContext& context, const ConvProblem& problem,
                                   const Arithmetic& arithmetic) {
  ConvProblem p = problem;
  const bool joined = p.group_in < kFewChannels && CanJoinTaps(p);
  if (p.transposed || (joined ? p.height.kernel : p.taps()) > kMaxTaps) return std::nullopt;
  const GemmKernel& kernel = *arithmetic.gemm;
  PlanBuilder builder(context, arithmetic.dtype());
  Gemm gemm = {.arithmetic = arithmetic, .given = problem};
  gemm.places.weights = PackFilters(builder, kernel, p);
  gemm.places.x = joined ? CopyWithMargins(builder, p) : ReadImage(builder, p);
  PlaceOutputs(builder, p, true, gemm.places);

  const auto as_matrix = [&](const ImageStrides& image) -> MatrixStrides {
    return {image.offset,
            {p.group_out * builder.size()},
            PixelStride(image, p.batch, p.height.out, p.width.out).value_or(0)};
  };
  const std::optional<int64_t> pixel = PixelStride(p.x, p.batch, p.height.in, p.width.in);
  if (!pixel || !IsPointwise(p)) gemm.patches = {p.height, p.width, p.x};
  gemm.problem = {.batch = {p.groups},
                  .m = p.batch * p.height.out * p.width.out,
                  .n = p.group_out,
                  .k = p.group_in,
                  .a = {p.x.offset, {p.group_in * builder.size()}, pixel.value_or(0)},
                  .b = {0, {PanelBytes(kernel, p.taps() * p.group_in, p.group_out)}},
                  .bias = as_matrix(p.bias),
                  .residual = as_matrix(p.residual),
                  .y = as_matrix(p.y),
                  .epilogue = p.epilogue};
  const char* strategy = joined ? "joined_patches" : gemm.patches ? "patches" : "pointwise";
  AddLoops(builder, std::move(gemm));
  return std::move(builder).Finish(kernel.needs, "conv", strategy);
}

}  // namespace tensord::gemm
