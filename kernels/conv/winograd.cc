// 3 x 3 convolution by Winograd's minimal filtering. Each tile of the input becomes (side + 2)^2
// points, each point is a GEMM over the channels, and the results become side^2 outputs.
//
// Every output of a tile is made from all of its inputs, most of which cancel. An infinity or a NaN
// does not cancel, and a huge value leaves its rounding error. So tiles are screened for those, and
// the outputs that they would spoil are recomputed by direct convolution.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/signature.h"
#include "kernels/base/preemption.h"
#include "kernels/conv/blocking.h"
#include "kernels/conv/images.h"
#include "kernels/conv/repair.h"
#include "kernels/conv/strategies.h"

namespace tensord::gemm {
namespace {

constexpr int64_t kMaxPoints = 36;
constexpr int64_t kMaxChannels = 1024;
// The weights grow by 4 times for a side of 4, and 1.8 for 2. With fewer tiles than these to use
// them, fetching them costs what the arithmetic saves.
constexpr int64_t kFewestTiles = 32;
// With fewer channels than these, the transforms cost what the GEMMs save. On Arm the alternative
// is XNNPACK, whose GEMMs are faster than ours.
constexpr int64_t FewestChannels(int side) {
  return side == 4 ? 16 : kSimdIsa == Isa::kNeon ? 64 : 32;
}
// The most tiles that are multiplied at once.
constexpr int64_t kMaxBlockTiles = 30;
// A window keeps the points of this many tiles on its stack, if they fit and that gives enough
// windows.
constexpr int64_t kLocalTiles = int64_t{2} * kTileRows;
constexpr int64_t kLocalChannels = 128;
constexpr int64_t kFewestWindows = 16;
// Otherwise points go through scratch, in rounds of about this size.
constexpr int64_t kRoundBytes = int64_t{4} << 20;
constexpr int64_t kMaxRounds = 64;
// Keeps the points of one tile out of each other's cache sets.
constexpr int64_t kSkewBytes = 64;
// An output's error is about 1e-6 of the greatest input in its whole tile. The result is accepted
// if that input is at most this many times the greatest in the output's own 3 x 3 patch.
constexpr float kMostContrast = 512;
// No step of the transforms makes a value greater than this times an input, a weight and the depth.
constexpr float kMostGrowth = 0x1p17F;

// The outputs of a tile for which Winograd's result cannot be used, as masks with bit side * row +
// column for each. The `spoilt` ones must be recomputed.
struct Doubts {
  uint16_t spoilt;
  uint16_t blank;  // Their patches are all zeros, so they need only the epilogue.
};

// The values of a filter of three taps at each point, with the scale that interpolation needs.
std::array<double, 6> FilterAtPoints(int side, double a, double b, double c) {
  if (side == 2) return {a, (a + b + c) / 2, (a - b + c) / 2, c};
  return {
      a / 4, -(a + b + c) / 6, -(a - b + c) / 6, (a + 2 * b + 4 * c) / 24, (a - 2 * b + 4 * c) / 24,
      c};
}

// Writes the weights as [panel][point][input channel][column], and then a float: the greatest
// magnitude of an input that cannot overflow. That is 0 if a weight is not finite.
void TransformWeights(const ConvProblem& p, int side, const std::byte* from, std::byte* to) {
  double greatest = 1;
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
          for (int64_t i = 0; i < span; ++i) {
            const float value = points[i * span + j][column] = static_cast<float>(values[i]);
            if (!(std::abs(value) <= greatest))
              greatest = std::isnan(value) ? HUGE_VAL : std::abs(value);
          }
        }
      }
      for (int64_t i = 0; i < span * span; ++i)
        std::memcpy(to + i * point_bytes + in * kPanelRowBytes, points[i], kPanelRowBytes);
    }
  }
  const double limit = std::numeric_limits<float>::max() / kMostGrowth / greatest;
  StoreElement(static_cast<float>(limit / static_cast<double>(p.group_in)), to);
}

int64_t CountTiles(const ConvProblem& p, int side) {
  return p.batch * CeilDiv(p.height.out, side) * CeilDiv(p.width.out, side);
}

// The tile side that does the fewest multiplications, or 0 if neither is expected to beat a plain
// GEMM.
int ChooseSide(const ConvProblem& p) {
  const auto is_plain = [](const ConvAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!p.may_transform || p.groups != 1 || !is_plain(p.height) || !is_plain(p.width) ||
      p.group_out % 8 != 0 || std::max(p.group_in, p.group_out) > kMaxChannels) {
    return 0;
  }
  int best = 0;
  int64_t least = p.batch * p.height.out * p.width.out * 6;  // Not 9: the transforms cost too.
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

// A block of tiles keeps its points as [point][tile][channel], and then the Doubts of each tile.
struct Winograd {
  int64_t points() const { return int64_t{side + 2} * (side + 2); }
  int64_t tile_bytes() const { return RoundUp(p.group_in * kFloat, kSkewBytes); }
  int64_t PointBytes(int64_t tiles) const { return tiles * tile_bytes() + kSkewBytes; }

  int64_t DoubtsAt(int64_t tiles, int64_t index) const {
    return points() * PointBytes(tiles) + index * int64_t{sizeof(Doubts)};
  }

  Pixel CornerOf(int64_t tile) const {
    const int64_t line = tile / across;
    return {line / down, line % down * side, tile % across * side};
  }

  // Transforms one tile, as member `index` of a block.
  void Spread(const CpuOperands& operands, Range block, int64_t index, std::byte* to) const {
    const Pixel corner = CornerOf(block.begin + index);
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
    const RowsOf<std::byte> points = {to + index * tile_bytes(), PointBytes(block.count)};
    WinogradInput(side, pixels, p.group_in, points);
    StoreElement(IsEven(pixels, points) ? Doubts() : DoubtsOf(pixels),
                 to + DoubtsAt(block.count, index));
  }

  // A quick test that clears most tiles of all doubt, so that DoubtsOf is seldom needed. Points 0,
  // 1 and the last, along both axes, together hold every input, and no edge or spike cancels in all
  // of them. Every output sees a middle pixel.
  bool IsEven(const std::byte* const* pixels, RowsOf<std::byte> points) const {
    const int span = side + 2;
    const std::byte* runs[9];
    const std::byte** next = runs;
    for (const int i : {0, 1, span - 1}) {
      for (const int j : {0, 1, span - 1}) *next++ = points.From(i * span + j, 0).start;
    }
    const float greatest = GreatestMagnitude(runs, std::ssize(runs), p.group_in);
    bool is_even = greatest <= input_limit;
    for (int i = 2; i <= span / 2; ++i) {
      for (int j = 2; j <= span / 2; ++j)
        is_even = is_even && greatest <= kMostContrast * GreatestMagnitude(&pixels[i * span + j], 1,
                                                                           p.group_in);
    }
    return is_even;
  }

  Doubts DoubtsOf(const std::byte* const* pixels) const {
    const int span = side + 2;
    float magnitudes[kMaxPoints];
    float greatest = 0;
    for (int i = 0; i < span * span; ++i) {
      magnitudes[i] = GreatestMagnitude(&pixels[i], 1, p.group_in);
      if (!(magnitudes[i] <= input_limit)) return {.spoilt = UINT16_MAX};
      greatest = std::max(greatest, magnitudes[i]);
    }
    Doubts doubts = {};
    for (int i = 0; i < side * side; ++i) {
      const float* corner = &magnitudes[i / side * span + i % side];
      float seen = 0;
      for (int tap = 0; tap < 9; ++tap) seen = std::max(seen, corner[tap / 3 * span + tap % 3]);
      if (greatest > kMostContrast * seen) (seen == 0 ? doubts.blank : doubts.spoilt) |= 1 << i;
    }
    return doubts;
  }

  // Replaces the outputs of a tile that are in `doubts`.
  void Settle(const CpuOperands& operands, Pixel corner, Doubts doubts, Range columns) const {
    for (int i = 0; i < side * side; ++i) {
      const auto [n, h, w] = Pixel{corner.n, corner.h + i / side, corner.w + i % side};
      if (((doubts.spoilt | doubts.blank) >> i & 1) == 0 || h >= p.height.out || w >= p.width.out)
        continue;
      const Target target = TargetAt(p, places, operands, n, h, w, columns.begin);
      if ((doubts.blank >> i & 1) != 0) {
        Depthwise({.pixels = 1, .channels = columns.count, .x = {Zeros()}, .weights = Zeros()},
                  target);
      } else {
        Remake(given, operands, {n, h, w}, columns, target.y.start);
      }
    }
  }

  // Multiplies a block's points by the weights, and transforms the results to the output channels
  // `columns`.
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
    for (int64_t i = 0; i < block.count; ++i) {
      const auto doubts = LoadElement<Doubts>(from + DoubtsAt(block.count, i));
      if ((doubts.spoilt | doubts.blank) != 0)
        Settle(operands, CornerOf(block.begin + i), doubts, columns);
    }
  }

  ConvProblem given;
  ConvProblem p;  // Its strides describe `places`.
  Places places;
  int side;
  float input_limit;
  int64_t down = CeilDiv(p.height.out, side);  // Tiles in each image.
  int64_t across = CeilDiv(p.width.out, side);
};

using WinogradPtr = std::shared_ptr<const Winograd>;

void AddLocalLoop(PlanBuilder& builder, const WinogradPtr& plan, int64_t tiles) {
  const int64_t blocks = CeilDiv(tiles, kLocalTiles);
  const int64_t cost = kLocalTiles * plan->points() * (plan->p.group_in + 16) * plan->p.group_out;
  builder.Add(
      blocks, WorkPerWindow(blocks * cost) / cost,
      [plan, tiles, blocks](const CpuOperands& operands, int64_t index) {
        alignas(64)
            std::byte points[kMaxPoints * (kLocalTiles * kLocalChannels * kFloat + kSkewBytes) +
                             kLocalTiles * sizeof(Doubts)];
        const Range block = PartOf(tiles, 1, index, blocks);
        for (int64_t i = 0; i < block.count; ++i) plan->Spread(operands, block, i, points);
        plan->Gather(operands, block, {0, plan->p.group_out}, points);
      });
}

void AddSharedLoops(PlanBuilder& builder, const WinogradPtr& plan, int64_t tiles) {
  const int64_t blocks = CeilDiv(tiles, kMaxBlockTiles);
  const int64_t most = CeilDiv(tiles, blocks);
  const int64_t block_bytes = RoundUp(plan->DoubtsAt(most, most), kSkewBytes);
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

std::optional<CpuPlan> PlanWinograd(const OpContext& context, const ConvProblem& problem) {
  ConvProblem p = problem;
  const int side = ChooseSide(p);
  const Constant* constant = context.constant(1);
  if (side == 0 || !IsPackable(context, 1)) return std::nullopt;
  std::string key = "winograd";
  AppendBytes(key, side, context.ConstantKey(1));
  const int64_t bytes = PanelBytes(p.group_in * (side + 2) * (side + 2), p.group_out);
  const StatusOr<ConstantPtr> weights = context.weights.Derive(
      key, bytes + kFloat, [&](std::byte* to) { TransformWeights(p, side, constant->data(), to); });
  if (!weights.ok()) return std::nullopt;
  const auto input_limit = LoadElement<float>((*weights)->data() + bytes);
  if (input_limit == 0) return std::nullopt;

  PlanBuilder builder(context);
  Places places = {.x = ReadImage(builder, p),
                   .weights = {.kind = Place::Kind::kHeld, .held = *weights}};
  PlaceOutputs(builder, p, false, places);
  const auto plan =
      std::make_shared<const Winograd>(Winograd{problem, p, std::move(places), side, input_limit});
  const int64_t tiles = CountTiles(p, side);
  const bool local = std::max(p.group_in, p.group_out / 2) <= kLocalChannels &&
                     tiles >= kFewestWindows * kLocalTiles;
  (local ? AddLocalLoop : AddSharedLoops)(builder, plan, tiles);
  return std::move(builder).Finish("conv", side == 2 ? "winograd_2x2" : "winograd_4x4");
}

}  // namespace tensord::gemm
