// The CPU strategies that work on one line of output pixels at a time: depthwise convolution, and
// transposed convolution.
#include <algorithm>

#include "kernels/base/float_flags.h"
#include "kernels/conv/blocking.h"
#include "kernels/conv/images.h"
#include "kernels/conv/patches.h"
#include "kernels/conv/phase.h"
#include "kernels/conv/repair.h"
#include "kernels/conv/strategies.h"

namespace tensord::gemm {
namespace {

constexpr int64_t kMaxDepthwiseChannels = 2048;

// The pixels of one row of one image that lie in one phase.
struct Line {
  static int64_t Count(const ConvProblem& p) {
    return p.batch * p.height.out * Phase::Count(p.width, p.transposed);
  }
  // No line has more pixels.
  static int64_t Longest(const ConvProblem& p) { return Phase(p.width, p.transposed, 0).outputs; }

  Line(const ConvProblem& p, int64_t index)
      : n(index / Phase::Count(p.width, p.transposed) / p.height.out),
        h(index / Phase::Count(p.width, p.transposed) % p.height.out),
        down(p.height, p.transposed, p.transposed ? h % p.height.stride : 0),
        across(p.width, p.transposed, index % Phase::Count(p.width, p.transposed)),
        row(h / down.out_step),
        rows(down.TapsOf(row)) {}

  int64_t n;
  int64_t h;
  Phase down;
  Phase across;
  int64_t row;  // Within its phase.
  Phase::Taps rows;
};

// The most taps that one output has along an axis.
int64_t MostTaps(const ConvAxis& axis, bool transposed) {
  return CeilDiv(axis.kernel, transposed ? axis.stride / std::gcd(axis.stride, axis.dilation) : 1);
}

int64_t MostTaps(const ConvProblem& p) {
  return MostTaps(p.height, p.transposed) * MostTaps(p.width, p.transposed);
}

bool HasFewTaps(const ConvProblem& p) {
  return std::max({p.height.kernel, p.width.kernel, MostTaps(p)}) <= kMaxTaps;
}

// What a plan's windows share.
struct Layer {
  ConvProblem given;
  ConvProblem p;  // Its strides describe `places`.
  Places places;
  Arithmetic arithmetic;
};

bool UsesAvx512(const ConvProblem& p, const Arithmetic& arithmetic) {
  return arithmetic.gemm->needs == Isa::kAvx512 && p.groups >= arithmetic.gemm->lanes;
}

void RepairLine(const Layer& layer, const CpuOperands& operands, const Line& line, Range pixels,
                Range channels) {
  const auto& [given, p, places, arithmetic] = layer;
  const Repair repair(given, operands, channels, arithmetic.dtype());
  for (int64_t i = pixels.begin; i < std::min(pixels.begin + pixels.count, line.across.outputs);
       ++i) {
    const int64_t w = line.across.Output(i);
    repair({line.n, line.h, w},
           places.y.At(operands, OffsetOf(p.y, line.n, line.h, w, channels.begin)));
  }
}

// The weights are [tap][channel].
void SumDepthwise(const Layer& layer, const Target& target, const CpuOperands& operands,
                  const Line& line, Range pixels, Range channels) {
  const auto& [given, p, places, arithmetic] = layer;
  const Phase& across = line.across;
  const int64_t tap_bytes = p.groups * arithmetic.size();
  const int64_t end = pixels.begin + pixels.count;
  const DepthwiseFunction sum =
      UsesAvx512(p, arithmetic) ? kDepthwiseAvx512 : arithmetic.floats->depthwise;
  for (int64_t pixel = pixels.begin; pixel < end;) {
    const Phase::Taps taps = across.TapsOf(pixel);
    const bool interior = taps.count == across.taps && taps.count > 0;
    DepthwiseRun run = {.pixels = interior ? std::min(across.InteriorEnd(), end) - pixel : 1,
                        .channels = channels.count,
                        .x = {Zeros()},
                        .weights = Zeros()};
    if (taps.count > 0 && line.rows.count > 0) {
      const int64_t first = OffsetOf(p.x, line.n, line.down.Input(line.row, line.rows.begin),
                                     across.Input(pixel, taps.begin), channels.begin);
      const int64_t tap = line.down.Tap(line.rows.begin) * p.width.kernel + across.Tap(taps.begin);
      // A stride that is never used is set to 0, because computing it could overflow.
      run.x = {places.x.At(operands, first), run.pixels > 1 ? across.in_step * p.x.w : 0};
      run.weights =
          places.weights.At(operands, tap * tap_bytes + channels.begin * arithmetic.size());
      run.down = {line.rows.count, line.rows.count > 1 ? line.down.in_tap_step * p.x.h : 0,
                  line.down.tap_step * p.width.kernel * tap_bytes};
      run.across = {taps.count, taps.count > 1 ? across.in_tap_step * p.x.w : 0,
                    across.tap_step * tap_bytes};
    }
    sum(run, target.From(pixel - pixels.begin));
    pixel += run.pixels;
  }
}

void RunDepthwise(const Layer& layer, const CpuOperands& operands, const Line& line, Range pixels,
                  Range channels) {
  const Phase& across = line.across;
  pixels.count = std::min(pixels.count, across.outputs - pixels.begin);
  if (pixels.count <= 0) return;
  const Target target = TargetAt(layer.p, layer.places, operands, line.n, line.h,
                                 across.Output(pixels.begin), channels.begin, across.out_step);
  const bool raised =
      RaisesFloatFlags([&] { SumDepthwise(layer, target, operands, line, pixels, channels); });
  layer.arithmetic.Activate(target, pixels.count, channels.count);
  if (raised) RepairLine(layer, operands, line, pixels, channels);
}

void RunPhase(const Layer& layer, const CpuOperands& operands, const Blocking::Piece& piece) {
  const ConvProblem& p = layer.p;
  const Places& places = layer.places;
  const GemmKernel& kernel = *layer.arithmetic.gemm;
  const int64_t group = piece.matrix % p.groups;
  const Line line(p, piece.matrix / p.groups);
  const Phase& across = line.across;
  const std::byte* runs[kMaxRunsPerWindow];
  int64_t tap_offsets[kMaxTaps];
  Block block = {.rows = std::min(piece.rows.count, across.outputs - piece.rows.begin),
                 .columns = piece.columns.count,
                 .depth = p.group_in,
                 .taps = line.rows.count * across.taps,
                 .runs = runs,
                 .panel_stride = p.taps() * p.group_in * kernel.term_bytes(),
                 .tap_offsets = tap_offsets};
  if (block.rows <= 0) return;
  block.runs_per_tap = block.rows;
  block.b =
      places.weights.At(operands, group * PanelBytes(kernel, p.taps() * p.group_in, p.group_out) +
                                      piece.columns.begin / kernel.panel() * block.panel_stride);
  const std::byte* x = places.x.At(operands, 0);
  for (int64_t tap = 0; tap < block.taps; ++tap) {
    const int64_t i = line.rows.begin + tap / across.taps;
    const int64_t j = tap % across.taps;
    tap_offsets[tap] =
        (line.down.Tap(i) * p.width.kernel + across.Tap(j)) * p.group_in * kernel.term_bytes();
    for (int64_t row = 0; row < block.rows; ++row) {
      const int64_t w = across.Input(piece.rows.begin + row, j);
      runs[tap * block.rows + row] =
          w >= 0 && w < p.width.in
              ? x + OffsetOf(p.x, line.n, line.down.Input(line.row, i), w, group * p.group_in)
              : Zeros();
    }
  }
  const Range channels = {group * p.group_out + piece.columns.begin, piece.columns.count};
  const Target target = TargetAt(p, places, operands, line.n, line.h,
                                 across.Output(piece.rows.begin), channels.begin, across.out_step);
  if (block.taps == 0) return FinishEmptySums(layer.arithmetic, target, block.rows, block.columns);
  const bool raised = RaisesFloatFlags([&] { Multiply(kernel, block, target); });
  layer.arithmetic.Activate(target, block.rows, block.columns);
  if (raised || HasNan(kernel.a, target.y.start, block.columns))
    RepairLine(layer, operands, line, piece.rows, channels);
}

}  // namespace

std::optional<CpuPlan> PlanDepthwise(const OpContext& context, const ConvProblem& problem,
                                     const Arithmetic& arithmetic) {
  ConvProblem p = problem;
  if (!IsDepthwise(p) || !HasFewTaps(p)) return std::nullopt;
  PlanBuilder builder(context, arithmetic.dtype());
  Window move({p.weights.offset});
  move.Append({p.height.kernel, {p.weights.h}});
  move.Append({p.width.kernel, {p.weights.w}});
  move.Append({p.groups, {p.weights.group}});
  move.MakeDense(1, builder.size());
  Places places = {.x = ReadImage(builder, p),
                   .weights = builder.Pack(move.size() * builder.size(), {move})};
  PlaceOutputs(builder, p, false, places);

  const int64_t bands = CeilDiv(p.groups, kMaxDepthwiseChannels);
  const int64_t pixel_cost = std::max<int64_t>(p.groups / bands, 64) * MostTaps(p) * kDepthwiseCost;
  const int64_t longest = Line::Longest(p);
  const int64_t work = WorkPerWindow(Line::Count(p) * bands * longest * pixel_cost);
  const int64_t parts = CeilDiv(longest, std::max<int64_t>(work / pixel_cost, 1));
  builder.Add(
      Line::Count(p) * parts * bands, work / (longest * pixel_cost + kMaxTaps),
      [layer = Layer{problem, p, places, arithmetic}, longest, parts, bands](
          const CpuOperands& operands, int64_t index) {
        // Most layers have one part and one band, and divisions are slow.
        const bool whole = parts * bands == 1;
        const Line line(layer.p, whole ? index : index / bands / parts);
        const int64_t groups = layer.p.groups;
        const Range pixels =
            whole ? Range{0, longest} : PartOf(longest, 1, index / bands % parts, parts);
        const Range channels = whole ? Range{0, groups} : PartOf(groups, 32, index % bands, bands);
        RunDepthwise(layer, operands, line, pixels, channels);
      });
  const bool is_like_gemm = arithmetic.dtype() == DType::kF16 || UsesAvx512(p, arithmetic);
  return std::move(builder).Finish(is_like_gemm ? arithmetic.gemm->needs : kSimdIsa,
                                   p.transposed ? "conv_transpose" : "conv", "depthwise");
}

std::optional<CpuPlan> PlanPhases(const OpContext& context, const ConvProblem& problem,
                                  const Arithmetic& arithmetic) {
  ConvProblem p = problem;
  if (!p.transposed || !HasFewTaps(p) || std::max(p.group_in, p.group_out) > kMaxDepth ||
      MostTaps(p) * p.group_in > 4 * kMaxDepth) {
    return std::nullopt;
  }
  PlanBuilder builder(context, arithmetic.dtype());
  Places places = {.x = ReadImage(builder, p),
                   .weights = PackFilters(builder, *arithmetic.gemm, p)};
  PlaceOutputs(builder, p, false, places);
  const Blocking blocks(*arithmetic.gemm, Line::Count(p) * p.groups, Line::Longest(p), p.group_out,
                        MostTaps(p) * p.group_in, MostListedRows(MostTaps(p)));
  builder.Add(blocks.count(), blocks.grain(),
              [layer = Layer{problem, p, places, arithmetic}, blocks](const CpuOperands& operands,
                                                                      int64_t index) {
                RunPhase(layer, operands, blocks[index]);
              });
  return std::move(builder).Finish(arithmetic.gemm->needs, "conv_transpose", "phases");
}

}  // namespace tensord::gemm
