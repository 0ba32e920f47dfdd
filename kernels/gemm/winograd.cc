// 3 x 3 convolution by Winograd's minimal filtering. Each tile of the input becomes (side + 2)^2
// points, each point is a matrix product over the channels, and the products become side^2 outputs.
#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/signature.h"
#include "kernels/gemm/blocking.h"
#include "kernels/gemm/images.h"
#include "kernels/gemm/strategies.h"
#include "kernels/preemption.h"

namespace tensord::gemm {
namespace {

constexpr int64_t kMaxPoints = 36;
constexpr int64_t kMaxChannels = 1024;
// The weights grow by 4 times for a side of 4, and 1.8 for 2. With fewer tiles than these to use
// them, fetching them costs what the arithmetic saves.
constexpr int64_t kFewestTiles = 32;
// With fewer channels than these, the transforms cost what the products save. On Arm the rival is
// XNNPACK, whose products are faster than ours.
constexpr int64_t FewestChannels(int side) {
  return side == 4 ? 16 : kSimdIsa == Isa::kNeon ? 64 : 32;
}
// The most tiles that are multiplied at once.
constexpr int64_t kMaxBlockTiles = 30;
// A window keeps the points of this many tiles to itself, if they fit and that gives enough
// windows.
constexpr int64_t kLocalTiles = int64_t{2} * kTileRows;
constexpr int64_t kLocalChannels = 128;
constexpr int64_t kFewestWindows = 16;
// Otherwise points go through scratch, in rounds of about this size.
constexpr int64_t kRoundBytes = int64_t{4} << 20;
constexpr int64_t kMaxRounds = 64;
// Keeps the points of one tile out of each other's cache sets.
constexpr int64_t kSkewBytes = 64;

// The values of a filter of three taps at each point, with the scale that interpolation needs.
std::array<double, 6> FilterAtPoints(int side, double a, double b, double c) {
  if (side == 2) return {a, (a + b + c) / 2, (a - b + c) / 2, c};
  return {
      a / 4, -(a + b + c) / 6, -(a - b + c) / 6, (a + 2 * b + 4 * c) / 24, (a - 2 * b + 4 * c) / 24,
      c};
}

// Writes the weights as [panel][point][input channel][column].
void TransformWeights(const ConvProblem& p, int side, const std::byte* from, std::byte* to) {
  const int64_t span = side + 2;
  const int64_t point_bytes = p.group_in * kPanelRowBytes;
  const FilterStrides& w = p.weights;
  for (int64_t first = 0; first < p.group_out; first += kPanel, to += span * span * point_bytes) {
    for (int64_t in = 0; in < p.group_in; ++in) {
      PreemptionPoint();
      float points[kMaxPoints][kPanel] = {};
      for (int64_t column = 0; column < std::min(kPanel, p.group_out - first); ++column) {
        std::array<double, 6> rows[3];
        for (int i = 0; i < 3; ++i) {
          const std::byte* row = from + w.offset + (first + column) * w.out + in * w.in + i * w.h;
          rows[i] =
              FilterAtPoints(side, LoadAs<float>(p.dtype, row), LoadAs<float>(p.dtype, row + w.w),
                             LoadAs<float>(p.dtype, row + 2 * w.w));
        }
        for (int64_t j = 0; j < span; ++j) {
          const auto values = FilterAtPoints(side, rows[0][j], rows[1][j], rows[2][j]);
          for (int64_t i = 0; i < span; ++i)
            points[i * span + j][column] = static_cast<float>(values[i]);
        }
      }
      for (int64_t i = 0; i < span * span; ++i)
        std::memcpy(to + i * point_bytes + in * kPanelRowBytes, points[i], kPanelRowBytes);
    }
  }
}

int64_t CountTiles(const ConvProblem& p, int side) {
  return p.batch * CeilDiv(p.height.out, side) * CeilDiv(p.width.out, side);
}

// The side that does the fewest multiplications, of those that gain; or 0.
int ChooseSide(const ConvProblem& p) {
  const auto is_plain = [](const ConvAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (p.transposed || p.groups != 1 || !is_plain(p.height) || !is_plain(p.width) ||
      p.group_out % 8 != 0 || std::max(p.group_in, p.group_out) > kMaxChannels) {
    return 0;
  }
  int best = 0;
  int64_t least = p.batch * p.height.out * p.width.out * 6;  // Of 9, for the transforms' sake.
  for (const int side : {2, 4}) {
    const int64_t products = CountTiles(p, side) * (side + 2) * (side + 2);
    if (CountTiles(p, side) < kFewestTiles || products >= least ||
        std::min(p.group_in, p.group_out) < FewestChannels(side)) {
      continue;
    }
    best = side;
    least = products;
  }
  return best;
}

// A block of tiles keeps its points as [point][tile][channel].
struct Winograd {
  struct Corner {
    int64_t n;
    int64_t h;
    int64_t w;
  };

  int64_t points() const { return int64_t{side + 2} * (side + 2); }
  int64_t tile_bytes() const { return RoundUp(p.group_in * kFloat, kSkewBytes); }
  int64_t PointBytes(int64_t tiles) const { return tiles * tile_bytes() + kSkewBytes; }

  Corner CornerOf(int64_t tile) const {
    const int64_t line = tile / across;
    return {line / down, line % down * side, tile % across * side};
  }

  // Transforms one tile, as member `index` of a block.
  void Spread(const CpuOperands& operands, Range block, int64_t index, std::byte* to) const {
    const Corner corner = CornerOf(block.begin + index);
    const std::byte* x = places.x.At(operands, 0);
    const std::byte* pixels[kMaxPoints];
    const std::byte** next = pixels;
    const int64_t top = corner.h - p.height.pad;
    const int64_t left = corner.w - p.width.pad;
    for (int64_t h = top; h < top + side + 2; ++h) {
      for (int64_t w = left; w < left + side + 2; ++w) {
        const bool inside = h >= 0 && h < p.height.in && w >= 0 && w < p.width.in;
        *next++ = inside ? x + OffsetOf(p.x, corner.n, h, w, 0) : Zeros();
      }
    }
    WinogradInput(side, pixels, p.group_in, {to + index * tile_bytes(), PointBytes(block.count)});
  }

  // Makes the output channels `columns` of a block.
  void Gather(const CpuOperands& operands, Range block, Range columns,
              const std::byte* from) const {
    constexpr int64_t kSumsBytes = (kMaxPoints + 1) * kPanelRowBytes;
    alignas(64) std::byte sums[kMaxBlockTiles * kSumsBytes];  // [tile][point][column]
    const int64_t end = columns.begin + columns.count;
    for (int64_t column = columns.begin; column < end; column += kPanel) {
      Block product = {.rows = block.count,
                       .columns = std::min(kPanel, end - column),
                       .depth = p.group_in,
                       .panel_stride = p.group_in * kPanelRowBytes};
      for (int64_t i = 0; i < points(); ++i) {
        product.a = {from + i * PointBytes(block.count), tile_bytes()};
        product.b =
            places.weights.At(operands, (column / kPanel * points() + i) * product.panel_stride);
        Multiply(product, {{sums + i * kPanelRowBytes, kSumsBytes}});
      }
      for (int64_t i = 0; i < block.count; ++i) {
        const auto [n, h, w] = CornerOf(block.begin + i);
        WinogradOutput(side, {sums + i * kSumsBytes, kPanelRowBytes}, product.columns,
                       {std::min<int64_t>(side, p.height.out - h),
                        std::min<int64_t>(side, p.width.out - w), p.y.h, p.residual.h},
                       TargetAt(p, places, operands, n, h, w, column));
      }
    }
  }

  ConvProblem p;
  Places places;
  int side;
  int64_t down = CeilDiv(p.height.out, side);  // Tiles in each image.
  int64_t across = CeilDiv(p.width.out, side);
};

using WinogradPtr = std::shared_ptr<const Winograd>;

void AddLocalPass(PlanBuilder& builder, const WinogradPtr& plan, int64_t tiles) {
  const int64_t blocks = CeilDiv(tiles, kLocalTiles);
  const int64_t cost = kLocalTiles * plan->points() * (plan->p.group_in + 16) * plan->p.group_out;
  builder.Add(
      blocks, WorkPerWindow(blocks * cost) / cost,
      [plan, tiles, blocks](const CpuOperands& operands, int64_t index) {
        alignas(64)
            std::byte points[kMaxPoints * (kLocalTiles * kLocalChannels * kFloat + kSkewBytes)];
        const Range block = PartOf(tiles, 1, index, blocks);
        for (int64_t i = 0; i < block.count; ++i) plan->Spread(operands, block, i, points);
        plan->Gather(operands, block, {0, plan->p.group_out}, points);
      });
}

void AddSharedPasses(PlanBuilder& builder, const WinogradPtr& plan, int64_t tiles) {
  const int64_t blocks = CeilDiv(tiles, kMaxBlockTiles);
  const int64_t most = CeilDiv(tiles, blocks);
  const int64_t block_bytes = plan->points() * plan->PointBytes(most);
  const int64_t rounds = std::min({CeilDiv(blocks * block_bytes, kRoundBytes), kMaxRounds, blocks});
  const Place points = builder.Allocate(CeilDiv(blocks, rounds) * block_bytes);
  const int64_t panels = CeilDiv(plan->p.group_out, kPanel);
  const int64_t cost = most * plan->points() * (plan->p.group_in + 16) * kPanel;
  for (int64_t round = 0; round < rounds; ++round) {
    const Range some = PartOf(blocks, 1, round, rounds);
    builder.Add(some.count * most, kWindowBytes / 8 / (plan->points() * plan->tile_bytes()),
                [=](const CpuOperands& operands, int64_t index) {
                  const Range block = PartOf(tiles, 1, some.begin + index / most, blocks);
                  if (index % most >= block.count) return;
                  plan->Spread(operands, block, index % most,
                               points.At(operands, index / most * block_bytes));
                });
    builder.Add(some.count * panels, WorkPerWindow(some.count * panels * cost) / cost,
                [=](const CpuOperands& operands, int64_t index) {
                  plan->Gather(operands, PartOf(tiles, 1, some.begin + index / panels, blocks),
                               PartOf(plan->p.group_out, kPanel, index % panels, panels),
                               points.At(operands, index / panels * block_bytes));
                });
  }
}

}  // namespace

std::optional<CpuPlan> PlanWinograd(const Call& call, ConvProblem problem) {
  ConvProblem& p = problem;
  const int side = ChooseSide(p);
  const Constant* constant = call.constant(1);
  if (side == 0 || !IsPackable(call, 1)) return std::nullopt;
  std::string key = "winograd";
  AppendBytes(key, side, call.ConstantKey(1));
  const StatusOr<ConstantPtr> weights =
      call.weights.Derive(key, PanelBytes(p.group_in * (side + 2) * (side + 2), p.group_out),
                          [&](std::byte* to) { TransformWeights(p, side, constant->data(), to); });
  if (!weights.ok()) return std::nullopt;

  PlanBuilder builder(call);
  Places places = {.x = ReadImage(builder, p),
                   .weights = {.kind = Place::Kind::kHeld, .held = *weights}};
  PlaceOutputs(builder, p, false, places);
  const auto plan = std::make_shared<const Winograd>(Winograd{p, std::move(places), side});
  const int64_t tiles = CountTiles(p, side);
  const bool local = std::max(p.group_in, p.group_out / 2) <= kLocalChannels &&
                     tiles >= kFewestWindows * kLocalTiles;
  (local ? AddLocalPass : AddSharedPasses)(builder, plan, tiles);
  return std::move(builder).Finish("conv", side == 2 ? "winograd_2x2" : "winograd_4x4");
}

}  // namespace tensord::gemm
