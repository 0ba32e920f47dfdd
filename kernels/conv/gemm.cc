// The CPU strategies that are one batch of GEMMs: matmul, and convolution as an indirect GEMM.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <variant>

#include "core/arithmetic.h"
#include "core/element.h"
#include "kernels/base/float_flags.h"
#include "kernels/conv/blocking.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/images.h"
#include "kernels/conv/repair.h"
#include "kernels/conv/strategies.h"

namespace tensord::gemm {
namespace {

// With fewer channels than these, a row of taps is worth joining into one run.
constexpr int64_t kFewChannels = 8;

// The left operand of an indirect GEMM: row r is the patch of inputs that output pixel r reads.
struct Patches {
  int64_t taps() const { return height.kernel * width.kernel; }

  // Fills the indirection buffer `runs` with where each row starts for each tap, one line of pixels
  // at a time.
  void List(const std::byte* image, Range rows, const std::byte** runs) const {
    const std::byte* zeros = Zeros();
    const ConvAxis across = width;  // A copy, which the stores cannot change.
    const int64_t pixel = x.w;
    for (int64_t done = 0; done < rows.count;) {
      const int64_t line = (rows.begin + done) / across.out;
      const int64_t first = (rows.begin + done) % across.out;
      const int64_t count = std::min(across.out - first, rows.count - done);
      const int64_t top = line % height.out * height.stride - height.pad;
      const std::byte** list = runs + done;
      for (int64_t i = 0; i < height.kernel; ++i) {
        const int64_t h = top + i * height.dilation;
        const bool inside = h >= 0 && h < height.in;
        const std::byte* start = inside ? image + (line / height.out * x.n + h * x.h) : zeros;
        const uint64_t limit = inside ? across.in : 0;
        for (int64_t j = 0; j < across.kernel; ++j, list += rows.count) {
          int64_t w = first * across.stride + j * across.dilation - across.pad;
          for (int64_t k = 0; k < count; ++k, w += across.stride)
            list[k] = static_cast<uint64_t>(w) < limit ? start + w * pixel : zeros;
        }
      }
      done += count;
    }
  }

  ConvAxis height;
  ConvAxis width;
  ImageStrides x;
};

bool AreFinite(Rows sums, const Block& block) {
  for (int64_t i = 0; i < block.rows; ++i) {
    for (int64_t j = 0; j < block.columns; ++j) {
      if (!std::isfinite(LoadElement<float>(sums.From(i, j).start))) return false;
    }
  }
  return true;
}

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

    const Rows a = rows_of(places.x, p.a).From(0, depth.begin);
    Block block = {.rows = piece.rows.count,
                   .columns = piece.columns.count,
                   .depth = depth.count,
                   .taps = taps(),
                   .panel_stride = taps() * p.k * kPanelRowBytes};
    block.b = rows_of(places.weights, p.b).start +
              piece.columns.begin / kPanel * block.panel_stride + depth.begin * kPanelRowBytes;
    const std::byte* runs[kMaxRunsPerWindow];
    int64_t tap_offsets[kMaxTaps];
    if (patches) {
      patches->List(a.start, piece.rows, runs);
      for (int64_t tap = 0; tap < block.taps; ++tap) tap_offsets[tap] = tap * p.k * kPanelRowBytes;
      block.runs = runs;
      block.tap_offsets = tap_offsets;
    } else {
      block.a = a.From(piece.rows.begin, 0);
    }
    target = target.From(piece.rows.begin, piece.columns.begin);
    // The floating-point flags of earlier slices are gone, but a sum that overflowed in one is
    // still not finite.
    const bool was_spoilt = is_last && depth.begin > 0 && !AreFinite(target.residual, block);
    const bool raised = RaisesFloatFlags([&] { Multiply(block, target); });
    if (is_last && (raised || was_spoilt || (patches && HasNan(target.y.start, block.columns))))
      RepairPiece(operands, piece, target.y);
  }

  void RepairPiece(const CpuOperands& operands, const Blocking::Piece& piece,
                   RowsOf<std::byte> y) const {
    const auto* conv = std::get_if<ConvProblem>(&given);
    const ConvProblem p =
        conv != nullptr ? *conv : AsPixels(std::get<MatMulProblem>(given), piece.matrix);
    const int64_t first = conv != nullptr ? piece.matrix * p.group_out : 0;
    const Repair repair(p, operands, {first + piece.columns.begin, piece.columns.count});
    for (int64_t i = 0; i < piece.rows.count; ++i)
      repair(PixelAt(p, piece.rows.begin + i), y.From(i, 0).start);
  }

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
    const Blocking blocks(p.num_matrices(), p.m, p.n, taps * depth.count, kMaxRunsPerWindow / taps);
    builder.Add(blocks.count(), blocks.grain(),
                [gemm, blocks, depth](const CpuOperands& operands, int64_t index) {
                  gemm->Run(operands, blocks[index], depth);
                });
  }
}

// The zeros that a row needs on its more padded side.
int64_t MarginOf(const ConvAxis& axis) {
  return std::max(axis.pad, (axis.out - 1) * axis.stride + axis.kernel - axis.pad - axis.in);
}

bool ShouldJoinTaps(const ConvProblem& p) {
  return p.groups == 1 && p.group_in < kFewChannels && p.width.kernel > 1 &&
         p.width.dilation == 1 && MarginOf(p.width) <= std::min(p.width.in, kMaxTaps);
}

// Copies x with zeros left and right, so that a row of taps is one run of channels.
Place JoinTaps(PlanBuilder& builder, ConvProblem& p) {
  const int64_t margin = MarginOf(p.width);
  Window all({p.x.offset - margin * p.x.w});
  all.Append({p.batch, {p.x.n}});
  all.Append({p.height.in, {p.x.h}});
  all.Append({p.width.in + 2 * margin, {p.x.w}});
  all.Append({p.group_in, {p.x.c}});
  all.MakeDense(1, kFloat);
  Place copy = builder.Allocate(all.size() * kFloat);
  builder.AddCopy(0, all.Slice(2, margin, margin + p.width.in), copy);

  const int64_t pixel = p.group_in * kFloat;
  const int64_t line = all.dim(1).strides[1];
  const int64_t bytes = margin * pixel;
  builder.Add(margin > 0 ? p.batch * p.height.in : 0, kWindowBytes / (2 * bytes + 128),
              [copy, line, bytes](const CpuOperands& operands, int64_t row) {
                std::memset(copy.At(operands, row * line), 0, bytes);
                std::memset(copy.At(operands, (row + 1) * line - bytes), 0, bytes);
              });
  p.x = {(margin - p.width.pad) * pixel, all.dim(0).strides[1], kFloat, line, pixel};
  p.group_in *= p.width.kernel;
  p.width.in += 2 * margin;
  p.width.kernel = 1;
  p.width.pad = 0;
  return copy;
}

}  // namespace

CpuPlan PlanGemm(const OpContext& context, const MatMulProblem& problem) {
  MatMulProblem p = problem;
  PlanBuilder builder(context);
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
  int64_t bytes = PanelBytes(p.k, p.n);
  for (int64_t i = std::ssize(p.batch) - 1; i >= 0; --i) {
    if (p.b.batch[i] == 0) continue;
    matrices.insert(matrices.begin(), {p.batch[i], {p.b.batch[i]}});
    p.b.batch[i] = std::exchange(bytes, bytes * p.batch[i]);
  }
  places.weights = builder.Pack(
      bytes, PanelMoves(p.b.offset, matrices, {{p.k, {p.b.row}}}, {p.n, {p.b.column}}));
  p.b.offset = 0;
  AddLoops(builder, {problem, std::move(p), std::move(places)});
  return std::move(builder).Finish("matmul", "panels");
}

std::optional<CpuPlan> PlanPatches(const OpContext& context, const ConvProblem& problem) {
  ConvProblem p = problem;
  const bool joined = ShouldJoinTaps(p);
  if (p.transposed || (joined ? p.height.kernel : p.taps()) > kMaxTaps) return std::nullopt;
  PlanBuilder builder(context);
  Gemm gemm = {.given = problem};
  gemm.places.weights = PackFilters(builder, p);
  gemm.places.x = joined ? JoinTaps(builder, p) : ReadImage(builder, p);
  PlaceOutputs(builder, p, true, gemm.places);

  const auto as_matrix = [&](const ImageStrides& image) -> MatrixStrides {
    return {image.offset,
            {p.group_out * kFloat},
            PixelStride(image, p.batch, p.height.out, p.width.out).value_or(0)};
  };
  const std::optional<int64_t> pixel = PixelStride(p.x, p.batch, p.height.in, p.width.in);
  if (!pixel || !IsPointwise(p)) gemm.patches = {p.height, p.width, p.x};
  gemm.problem = {.batch = {p.groups},
                  .m = p.batch * p.height.out * p.width.out,
                  .n = p.group_out,
                  .k = p.group_in,
                  .a = {p.x.offset, {p.group_in * kFloat}, pixel.value_or(0)},
                  .b = {0, {PanelBytes(p.taps() * p.group_in, p.group_out)}},
                  .bias = as_matrix(p.bias),
                  .residual = as_matrix(p.residual),
                  .y = as_matrix(p.y),
                  .epilogue = p.epilogue};
  const char* strategy = joined ? "joined_patches" : gemm.patches ? "patches" : "pointwise";
  AddLoops(builder, std::move(gemm));
  return std::move(builder).Finish("conv", strategy);
}

}  // namespace tensord::gemm
