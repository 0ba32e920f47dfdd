#include "kernels/conv/gpu_launch.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/gpu_pack.h"

namespace tensord::gemm {
namespace {

constexpr std::string_view kGemmSource =
#include "kernels/conv/gemm.cl.inc"
    ;
constexpr std::string_view kSpotsSource =
#include "kernels/conv/spots.cl.inc"
    ;
constexpr std::string_view kEpilogueSource =
#include "kernels/conv/epilogue.cl.inc"
    ;
constexpr std::string_view kRepairSource =
#include "kernels/conv/repair.cl.inc"
    ;
constexpr std::string_view kBlocksSource =
#include "kernels/conv/blocks.cl.inc"
    ;
constexpr std::string_view kMergeSource =
#include "kernels/conv/merge.cl.inc"
    ;
// In the order of GpuMethod.
constexpr const char* kNames[] = {"strided", "depthwise", "direct", "tiled"};
constexpr std::string_view kSources[] = {
#include "kernels/conv/strided.cl.inc"
    ,
#include "kernels/conv/depthwise.cl.inc"
    ,
#include "kernels/conv/direct.cl.inc"
    ,
#include "kernels/conv/tiled.cl.inc"
};

// Of a work-item's block. With more, a Mali's 64 registers would not hold the main loop.
constexpr int64_t kBlockRows = 4;
// Small enough for any Mali or Adreno at that number of registers.
constexpr int64_t kDirectGroupSize = 64;
// As in tiled.cl.
constexpr int64_t kTiledGroupSize = 128;
constexpr int64_t kTiledLanes = 8;
constexpr int64_t kTiledSteps = 4;
constexpr int64_t kTiledLocalBytes = int64_t{32} << 10;
// Where a sum is split, shorter parts would cost more to merge than to sum.
constexpr int64_t kLeastChunkTerms = 128;

// These two must match Axis and Params in gemm.cl.
struct AxisParams {
  explicit AxisParams(const ConvAxis& axis)
      : out(axis.out),
        kernel(axis.kernel),
        in(static_cast<int32_t>(axis.in)),
        stride(static_cast<int32_t>(axis.stride)),
        dilation(static_cast<int32_t>(axis.dilation)),
        pad(static_cast<int32_t>(axis.pad)) {}

  Divisor out;
  Divisor kernel;
  int32_t in;
  int32_t stride;
  int32_t dilation;
  int32_t pad;
};

struct Params {
  GpuPlace x;
  GpuPlace b;
  GpuPlace bias;
  GpuPlace residual;
  GpuPlace y;
  int64_t partial_at;
  Divisor matrix_axes[kMaxMatrixAxes];
  AxisParams height;
  AxisParams width;
  Divisor matrices;
  Divisor rows;
  Divisor columns;
  Divisor quads;
  Divisor tap_steps;
  Divisor line_strips;
  Divisor row_tiles;
  Divisor column_tiles;
  uint32_t matrix_rank;
  uint32_t lane_bits;
  uint32_t steps;
  uint32_t chunk;
  uint32_t parts;
  uint32_t transposed;
  uint32_t has_bias;
  uint32_t has_residual;
  uint32_t plain;
  uint32_t packed;
  uint32_t depthwise;
  uint32_t taps;
  uint32_t depth;
  uint32_t strips;
  uint32_t four = 4;
  uint32_t unused = 0;
  uint32_t activation;
  uint32_t min;
  uint32_t max;
  uint32_t alpha;
};

// How the work is dealt to groups. A step is a quad of the depth in the kernels that multiply
// blocks, and one term in the others.
struct Tiling {
  int64_t group_size = 1;
  int64_t lanes = 1;  // Work-items side by side along the columns.
  int64_t row_tiles = 1;
  int64_t column_tiles = 1;
  int64_t groups = 0;   // For each part.
  int64_t outputs = 0;  // Of a group.
  int64_t step_terms = 1;
};

int64_t PowerOfTwoOver(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

// As Strip in spots.cl.
int64_t LineStrips(const Gemm& p) { return CeilDiv(p.width.out, kBlockRows); }
int64_t Strips(const Gemm& p) { return p.images * p.height.out * LineStrips(p); }

// The quads in each row of a work-item's block.
int64_t BlockQuads(const Gemm& p, GpuMethod method) {
  return method == GpuMethod::kTiled || (method == GpuMethod::kDirect && p.in_half) ? 2 : 1;
}

int64_t DirectLanes(const Gemm& p, int64_t group_size) {
  const int64_t blocks = CeilDiv(p.columns, kQuad * BlockQuads(p, GpuMethod::kDirect));
  int64_t lanes = std::min<int64_t>(8, group_size);
  while (lanes > 1 && RoundUp(blocks, lanes) - blocks > blocks / 8) lanes /= 2;
  // Few rows leave work-items over for the columns.
  return std::max(lanes, group_size / PowerOfTwoOver(Strips(p)));
}

Tiling TilingOf(const Gemm& p, GpuMethod method, const GpuLimits& limits) {
  Tiling t = {.group_size = std::min(kDirectGroupSize, limits.max_group_size)};
  if (method == GpuMethod::kStrided) {
    t.groups = CeilDiv(p.num_matrices() * p.rows() * p.columns, t.group_size);
    t.outputs = t.group_size;
  } else if (method == GpuMethod::kDepthwise) {
    t.groups = CeilDiv(Strips(p) * CeilDiv(p.columns, kQuad), t.group_size);
    t.outputs = t.group_size * kBlockRows * kQuad;
  } else {
    const int64_t block_columns = kQuad * BlockQuads(p, method);
    if (method == GpuMethod::kTiled) t.group_size = kTiledGroupSize;
    t.lanes = method == GpuMethod::kTiled ? kTiledLanes : DirectLanes(p, t.group_size);
    const int64_t blocks = method == GpuMethod::kTiled ? CeilDiv(p.rows(), kBlockRows) : Strips(p);
    t.row_tiles = CeilDiv(blocks, t.group_size / t.lanes);
    t.column_tiles = CeilDiv(p.columns, t.lanes * block_columns);
    t.groups = p.num_matrices() * t.row_tiles * t.column_tiles;
    t.outputs = t.group_size * kBlockRows * block_columns;
    t.step_terms = kQuad;
  }
  return t;
}

int64_t StepsOf(const Gemm& p, const Tiling& tiling) {
  return CeilDiv(p.depth, tiling.step_terms) * p.taps();
}

// How many steps one work-group takes. If there are too few groups to fill the device, the sums are
// split among more of them (split-K). That changes the sums' last bits, so the size of a batch has
// no say in it.
int64_t ChunkOf(const Gemm& p, const Tiling& tiling, GpuMethod method, const GpuLimits& limits) {
  const int64_t steps = StepsOf(p, tiling);
  if (method == GpuMethod::kDepthwise || steps == 0) return std::max<int64_t>(steps, 1);
  // The tiled kernel hides memory latency by prefetching; the others need more work-items for that.
  const int64_t items_per_core = method == GpuMethod::kTiled ? 128 : 256;
  const int64_t terms = steps * tiling.step_terms;
  const int64_t wanted = limits.compute_units * items_per_core / tiling.group_size / tiling.groups;
  const int64_t parts =
      std::max(std::min(wanted, terms / kLeastChunkTerms), CeilDiv(terms, kMaxChunkTerms));
  return RoundUp(CeilDiv(steps, parts), kTiledSteps);
}

// Whether the operands of the epilogue are whole quads of f32 or f16, in rows that are evenly
// apart.
bool HasPlainEnds(const Gemm& p) {
  const auto is_plain = [&](const GpuPlace& at) {
    return at.c == SizeOf(p.dtype) && at.w % (kQuad * at.c) == 0 &&
           (p.height.out == 1 || at.h == at.w * p.width.out) &&
           (p.images == 1 || at.n == at.w * p.width.out * p.height.out);
  };
  return (p.dtype == DType::kF32 || p.dtype == DType::kF16) && p.columns % kQuad == 0 &&
         is_plain(p.y) && (!p.epilogue.has_bias || (is_plain(p.bias) && p.bias.w == 0)) &&
         (!p.epilogue.has_residual || is_plain(p.residual));
}

Params ParamsOf(const Gemm& p, const Tiling& tiling, GpuMethod method, int64_t chunk,
                int64_t scratch_at) {
  const int64_t tap_steps = CeilDiv(p.depth, tiling.step_terms);
  const int64_t steps = StepsOf(p, tiling);
  Params params = {.x = p.x,
                   .b = p.b,
                   .bias = p.bias,
                   .residual = p.residual,
                   .y = p.y,
                   .partial_at = scratch_at,
                   .height = AxisParams(p.height),
                   .width = AxisParams(p.width),
                   .matrices = Divisor(p.num_matrices()),
                   .rows = Divisor(p.rows()),
                   .columns = Divisor(p.columns),
                   .quads = Divisor(CeilDiv(p.columns, kQuad)),
                   .tap_steps = Divisor(tap_steps),
                   .line_strips = Divisor(LineStrips(p)),
                   .row_tiles = Divisor(tiling.row_tiles),
                   .column_tiles = Divisor(tiling.column_tiles),
                   .matrix_rank = static_cast<uint32_t>(p.matrices.size()),
                   .lane_bits = static_cast<uint32_t>(std::countr_zero<uint64_t>(tiling.lanes)),
                   .steps = static_cast<uint32_t>(steps),
                   .chunk = static_cast<uint32_t>(chunk),
                   .parts = static_cast<uint32_t>(std::max<int64_t>(CeilDiv(steps, chunk), 1)),
                   .transposed = p.transposed,
                   .has_bias = p.epilogue.has_bias,
                   .has_residual = p.epilogue.has_residual,
                   .plain = HasPlainEnds(p),
                   .packed = method != GpuMethod::kStrided,
                   .depthwise = p.depthwise,
                   .taps = static_cast<uint32_t>(p.taps()),
                   .depth = static_cast<uint32_t>(p.depth),
                   .strips = static_cast<uint32_t>(Strips(p)),
                   .activation = static_cast<uint32_t>(p.epilogue.activation),
                   .min = std::bit_cast<uint32_t>(p.epilogue.min),
                   .max = std::bit_cast<uint32_t>(p.epilogue.max),
                   .alpha = std::bit_cast<uint32_t>(p.epilogue.alpha)};
  for (size_t i = 0; i < p.matrices.size(); ++i) params.matrix_axes[i] = Divisor(p.matrices[i]);
  return params;
}

// With gemm.cl and spots.cl.
GpuProgram BaseProgram(DType dtype) {
  return {absl::StrFormat("%s -DROWS=%d", TypeOptions(dtype), kBlockRows),
          {DivisorSource(), kGemmSource, kSpotsSource},
          /*needs_long=*/false};
}

GpuProgram ProgramOf(const Gemm& p, int64_t quads, std::string_view source) {
  GpuProgram program = BaseProgram(p.dtype);
  absl::StrAppendFormat(&program.options, " -DQUADS=%d -DIN_HALF=%d", quads, p.in_half);
  program.sources.insert(program.sources.end(), {RealSource(), QuadsSource(), kEpilogueSource,
                                                 kRepairSource, kBlocksSource, source});
  return program;
}

GpuLaunch LaunchOf(const Tiling& tiling, const Params& params, GpuMethod method) {
  const bool reuses = method == GpuMethod::kDirect || method == GpuMethod::kTiled;
  const int64_t terms = params.chunk * tiling.step_terms;
  return {.kernel = MethodName(method),
          .params = ParamBytes(params),
          .group_size = tiling.group_size,
          .groups = tiling.groups * params.parts,
          .values_per_group = tiling.outputs * (1 + terms / (reuses ? 16 : 2))};
}

}  // namespace

const char* MethodName(GpuMethod method) { return kNames[static_cast<int>(method)]; }

GpuMethod FastMethod(const Gemm& gemm, const GpuLimits& limits) {
  if (gemm.depthwise) return GpuMethod::kDepthwise;
  // A tile is 64 by 64, and is worth it if more than half of each side is used.
  const bool tiled = !gemm.in_half && limits.fast_local_bytes >= kTiledLocalBytes &&
                     limits.max_group_size >= kTiledGroupSize && gemm.rows() > 32 &&
                     gemm.columns > 32;
  return tiled ? GpuMethod::kTiled : GpuMethod::kDirect;
}

bool AddLaunches(const Gemm& gemm, GpuMethod method, GpuOperand x, GpuOperand b, int64_t scratch_at,
                 const GpuLimits& limits, GpuPlan& plan) {
  using enum GpuOperand::Kind;
  const Tiling tiling = TilingOf(gemm, method, limits);
  const Params params =
      ParamsOf(gemm, tiling, method, ChunkOf(gemm, tiling, method, limits), scratch_at);
  // Scratch stands in for the operands that a launch does not use, so that a whole batch can go in
  // one launch.
  const GpuOperand scratch = {kScratch};
  const GpuOperand bias = gemm.epilogue.has_bias ? GpuOperand{kInput, kBiasInput} : scratch;
  const GpuOperand residual =
      gemm.epilogue.has_residual ? GpuOperand{kInput, kResidualInput} : scratch;
  GpuLaunch& launch = plan.launches.emplace_back(LaunchOf(tiling, params, method));
  launch.program = ProgramOf(gemm, BlockQuads(gemm, method), kSources[static_cast<int>(method)]);
  launch.operands = {x, b, bias, residual, {kOutput}};
  if (params.parts == 1) return false;

  launch.operands = {x, b, scratch, scratch, scratch};
  const int64_t quads = gemm.num_matrices() * gemm.rows() * params.quads.extent;
  plan.scratch_bytes = std::max(plan.scratch_bytes, scratch_at + params.parts * quads * kQuadBytes);
  plan.launches.push_back({.program = ProgramOf(gemm, 1, kMergeSource),
                           .kernel = "merge",
                           .operands = {x, b, bias, residual, {kOutput}, scratch},
                           .params = ParamBytes(params),
                           .group_size = limits.tuned_group_size,
                           .groups = CeilDiv(quads, limits.tuned_group_size),
                           .values_per_group = limits.tuned_group_size * kQuad * params.parts});
  return true;
}

GpuLaunch WholeSumsLaunch(const Gemm& gemm, GpuMethod method, int64_t width,
                          const GpuLimits& limits) {
  Tiling tiling = TilingOf(gemm, method, limits);
  if (method == GpuMethod::kDirect) tiling.step_terms = width;
  const int64_t steps = StepsOf(gemm, tiling);
  GpuLaunch launch = LaunchOf(tiling, ParamsOf(gemm, tiling, method, steps, 0), method);
  launch.program = BaseProgram(gemm.dtype);
  return launch;
}

}  // namespace tensord::gemm
