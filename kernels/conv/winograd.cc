// 3 x 3, 1 x 3 and 3 x 1 convolution by Winograd's minimal filtering. Each tile of the input
// becomes up to 36 points, each point is a GEMM over the channels, and the products become up to 16
// outputs.
//
// Every output of a tile is made from all of its inputs, most of which cancel. An infinity or a NaN
// does not cancel, and a huge value leaves its rounding error. So tiles are screened for those, and
// the outputs that they would spoil are recomputed by direct convolution.
#include <algorithm>
#include <array>
#include <cstring>

#include "core/arithmetic.h"
#include "core/element.h"
#include "kernels/base/float_flags.h"
#include "kernels/conv/blocking.h"
#include "kernels/conv/images.h"
#include "kernels/conv/repair.h"
#include "kernels/conv/strategies.h"
#include "kernels/conv/winograd_weights.h"

namespace tensord::gemm {
namespace {

constexpr int64_t kMaxPoints = 36;
constexpr int64_t kMaxChannels = 1024;
// The most tiles that are multiplied at once.
constexpr int64_t kMaxBlockTiles = 30;
// A window keeps the points of this many tiles on its stack, if a pixel's channels fit in
// kLocalBytes and that gives enough windows.
constexpr int64_t kLocalTiles = 12;
constexpr int64_t kLocalBytes = 512;
constexpr int64_t kFewestWindows = 16;
// Otherwise points go through scratch, in rounds of about this size.
constexpr int64_t kRoundBytes = int64_t{4} << 20;
constexpr int64_t kMaxRounds = 64;
// Keeps the points of one tile out of each other's cache sets.
constexpr int64_t kSkewBytes = 64;
// An output's error is in proportion to the greatest input in its whole tile. The result is
// accepted if that input is at most this many times the greatest in the output's own patch.
constexpr float kMostContrast = 512;
// No step of a transform makes a value greater than this times the greatest that it was given.
constexpr float kMostGrowth = 64;

// The outputs of a tile for which Winograd's result cannot be used, as masks with a bit for each,
// row by row. The `spoilt` ones must be recomputed.
struct Doubts {
  uint16_t spoilt;
  uint16_t blank;  // Their patches are all zeros, so they need only the epilogue.
};

// The tiles of a batch of images. One that the output's edge cuts short needs none of the points
// that serve only its last row or column. Tiles are numbered so that those that need a point are
// consecutive: first those short in height alone, then whole ones, then those short in width
// alone, and then the rest.
class Tiles {
 public:
  Tiles(const ConvProblem& p, const WinogradKernels& kernels)
      : down_(kernels.down), across_(kernels.across) {
    const Range rows = {0, p.height.out / down_.outputs};
    const Range columns = {0, p.width.out / across_.outputs};
    const Range last_row = {rows.count, p.height.out % down_.outputs != 0 ? 1 : 0};
    const Range last_column = {columns.count, p.width.out % across_.outputs != 0 ? 1 : 0};
    kinds_ = {{{last_row, columns}, {rows, columns}, {rows, last_column}, {last_row, last_column}}};
    int64_t end = 0;
    for (Kind& kind : kinds_) kind.end = end += p.batch * kind.rows.count * kind.columns.count;
  }

  int64_t count() const { return kinds_[3].end; }

  // The first output pixel of a tile.
  Pixel CornerOf(int64_t tile) const {
    int kind = 0;
    while (tile >= kinds_[kind].end) ++kind;
    const auto& [rows, columns, end] = kinds_[kind];
    tile -= kind > 0 ? kinds_[kind - 1].end : 0;
    const int64_t line = tile / columns.count;
    const int64_t image = line < rows.count ? 0 : line / rows.count;
    return {image, (rows.begin + line - image * rows.count) * down_.outputs,
            (columns.begin + tile - line * columns.count) * across_.outputs};
  }

  // Those of `tiles` that need the point in row i and column j.
  Range Needing(int i, int j, Range tiles) const {
    const bool for_last_row = i >= down_.points - down_.last_points;
    const bool for_last_column = j >= across_.points - across_.last_points;
    const int64_t begin = std::max(tiles.begin, for_last_row ? kinds_[0].end : 0);
    const int64_t end = std::min(tiles.begin + tiles.count, kinds_[for_last_column ? 1
                                                                   : for_last_row  ? 2
                                                                                   : 3]
                                                                .end);
    return {begin, std::max<int64_t>(end - begin, 0)};
  }

 private:
  struct Kind {
    Range rows;
    Range columns;
    int64_t end = 0;
  };

  WinogradAxis down_;
  WinogradAxis across_;
  std::array<Kind, 4> kinds_;
};

// The transforms that are expected to be fastest, or null if a plain GEMM is. Costs are in the time
// of one multiply-add.
const WinogradKernels* Choose(ConvProblem p, const Arithmetic& arithmetic) {
  p.batch = 1;  // An image gets the same bits in any batch.
  const auto suits = [](const ConvAxis& axis, WinogradAxis algorithm) {
    return axis.kernel == algorithm.taps() && axis.stride == algorithm.stride && axis.dilation == 1;
  };
  // The estimate of a network's error in f16 counts only 3 x 3 filters.
  const bool is_flat = p.taps() < 9;
  if (is_flat && arithmetic.dtype() == DType::kF16) return nullptr;
  if (p.groups != 1 || p.group_in < 8 || p.group_out % 8 != 0 ||
      std::max(p.group_in, p.group_out) > kMaxChannels) {
    return nullptr;
  }
  // Transformed weights are larger, and a network's weights come from main memory in each run. A
  // core gets about 5 bytes a cycle from there, while it computes.
  const int64_t faster = arithmetic.gemm->needs == Isa::kAvx512 ? 2 : 1;
  const int64_t fetch = (kSimdIsa == Isa::kNeon ? 6 : 13) * faster;
  const auto pairs = static_cast<double>(p.group_in * p.group_out);
  const auto cost = [&](int64_t products, int64_t filters) {
    return pairs * static_cast<double>(std::max(products, filters * fetch));
  };
  const WinogradKernels* best = nullptr;
  double least = 0.95 * cost(p.height.out * p.width.out * p.taps(), p.taps());
  for (const WinogradKernels& kernels : arithmetic.floats->winograd) {
    if (!suits(p.height, kernels.down) || !suits(p.width, kernels.across) ||
        int64_t{kernels.down.outputs} * kernels.across.outputs > p.winograd_tile) {
      continue;
    }
    const Tiles tiles(p, kernels);
    int64_t products = 0;
    for (int i = 0; i < kernels.down.points; ++i) {
      for (int j = 0; j < kernels.across.points; ++j)
        products += tiles.Needing(i, j, {0, tiles.count()}).count;
    }
    const int64_t transforms = tiles.count() * kernels.down.points * kernels.across.points *
                               (p.group_in + p.group_out + 16) * faster;
    const double own =
        cost(products, int64_t{CountFilters(kernels.down)} * CountFilters(kernels.across)) +
        static_cast<double>(transforms) * (is_flat || kernels.across == kFourOutputs ? 9 : 7);
    if (own < least) best = &kernels, least = own;
  }
  return best;
}

// A block of tiles keeps its points as [point][tile][channel], and then the Doubts of each tile.
struct Winograd {
  int points() const { return kernels.down.points * kernels.across.points; }
  int64_t PointBytes(int64_t count) const { return count * tile_bytes + kSkewBytes; }
  int64_t DoubtsAt(int64_t count, int64_t index) const {
    return points() * PointBytes(count) + index * int64_t{sizeof(Doubts)};
  }

  // Transforms one tile, as member `index` of a block.
  void Spread(const CpuOperands& operands, Range block, int64_t index, std::byte* to) const {
    const Pixel corner = tiles.CornerOf(block.begin + index);
    const int64_t top = corner.h * kernels.down.stride - p.height.pad;
    const int64_t left = corner.w * kernels.across.stride - p.width.pad;
    const int64_t width = kernels.across.points;
    const int64_t begin = std::clamp<int64_t>(-left, 0, width);
    const int64_t end = std::min(p.width.in - left, width);
    const std::byte* x = places.x.At(operands, OffsetOf(p.x, corner.n, 0, 0, 0));
    const std::byte* pixels[kMaxPoints];
    const int64_t step = p.x.w;
    if (begin > 0 || end < width || top < 0 || top + kernels.down.points > p.height.in)
      std::fill_n(pixels, kMaxPoints, Zeros());
    for (int64_t i = std::max<int64_t>(-top, 0),
                 last = std::min<int64_t>(p.height.in - top, kernels.down.points);
         i < last; ++i) {
      int64_t at = (top + i) * p.x.h + (left + begin) * step;
      for (int64_t j = begin; j < end; ++j, at += step) pixels[i * width + j] = x + at;
    }
    const auto [greatest, middle] =
        kernels.to_points(pixels, p.group_in, {to + index * tile_bytes, PointBytes(block.count)});
    // This test clears most tiles of all doubt.
    const bool is_even = greatest <= limit && (is_local() || greatest <= kMostContrast * middle);
    StoreElement(is_even ? Doubts() : DoubtsOf(pixels), to + DoubtsAt(block.count, index));
  }

  // Whether each output is made from its own patch alone, so that contrast does no harm.
  bool is_local() const { return kernels.down.stride > 1; }

  Doubts DoubtsOf(const std::byte* const* pixels) const {
    float magnitudes[kMaxPoints];
    float greatest = 0;
    for (int i = 0; i < points(); ++i) {
      magnitudes[i] = arithmetic.floats->magnitude(pixels[i], p.group_in);
      if (!(magnitudes[i] <= limit)) return {.spoilt = UINT16_MAX};
      greatest = std::max(greatest, magnitudes[i]);
    }
    Doubts doubts = {};
    const int span = kernels.across.points;
    const int side = kernels.across.outputs;
    for (int i = 0; !is_local() && i < kernels.down.outputs * side; ++i) {
      const float* corner = &magnitudes[i / side * span + i % side];
      float seen = 0;
      for (int64_t tap = 0; tap < p.taps(); ++tap)
        seen = std::max(seen, corner[tap / p.width.kernel * span + tap % p.width.kernel]);
      if (greatest > kMostContrast * seen) (seen == 0 ? doubts.blank : doubts.spoilt) |= 1 << i;
    }
    return doubts;
  }

  // Replaces the outputs of a tile that are in `doubts`.
  void Settle(const CpuOperands& operands, Pixel corner, Doubts doubts, Range columns) const {
    const int side = kernels.across.outputs;
    for (int i = 0; i < kernels.down.outputs * side; ++i) {
      const auto [n, h, w] = Pixel{corner.n, corner.h + i / side, corner.w + i % side};
      if (((doubts.spoilt | doubts.blank) >> i & 1) == 0 || h >= p.height.out || w >= p.width.out)
        continue;
      const Target target = TargetAt(p, places, operands, n, h, w, columns.begin);
      if ((doubts.blank >> i & 1) != 0) {
        FinishEmptySums(arithmetic, target, 1, columns.count);
      } else {
        Remake(given, operands, {n, h, w}, columns, arithmetic.dtype(), target.y.start);
      }
    }
  }

  // Multiplies a block's points by one panel of the weights. A tile's products go to one row of
  // `to`, each in `pitch` bytes.
  void MultiplyPoints(Range block, const std::byte* from, const std::byte* panel, int64_t columns,
                      RowsOf<std::byte> to, int64_t pitch) const {
    const GemmKernel& gemm = *arithmetic.gemm;
    // With one panel, its stride only says what to prefetch.
    Block product = {
        .columns = columns, .depth = p.group_in, .panel_stride = p.group_in * gemm.term_bytes()};
    Target target = {to};
    for (int i = 0; i < kernels.down.points; ++i) {
      for (int j = 0; j < kernels.across.points; ++j) {
        const Range some = tiles.Needing(i, j, block);
        const int filter =
            FilterOf(kernels.down, i) * CountFilters(kernels.across) + FilterOf(kernels.across, j);
        // The others' products reach no output, but must raise no flag.
        for (int64_t t = 0; some.count < block.count && t < block.count; ++t) {
          if (block.begin + t < some.begin || block.begin + t >= some.begin + some.count)
            std::memset(to.From(t).start, 0, pitch);
        }
        if (some.count > 0) {
          product.rows = some.count;
          product.a = {from + (some.begin - block.begin) * tile_bytes, tile_bytes};
          product.b = panel + filter * product.panel_stride;
          target.y.start = to.From(some.begin - block.begin).start;
          Multiply(gemm, product, target);
        }
        from += PointBytes(block.count);
        to.start += pitch;
      }
    }
  }

  // Whether a tile's products are small enough that neither they nor their transform overflowed.
  bool AreSound(Rows products, int64_t columns) const {
    for (int i = 0; i < points(); ++i) {
      if (!(arithmetic.floats->magnitude(products.From(i).start, columns) <= limit)) return false;
    }
    return true;
  }

  // Makes the output channels `columns`, which start at a panel, from a block's points.
  void Gather(const CpuOperands& operands, Range block, Range columns,
              const std::byte* from) const {
    Pixel corners[kMaxBlockTiles];
    WinogradTile outputs[kMaxBlockTiles];
    Doubts doubts[kMaxBlockTiles];
    for (int64_t i = 0; i < block.count; ++i) {
      const auto [n, h, w] = corners[i] = tiles.CornerOf(block.begin + i);
      outputs[i] = {std::min<int64_t>(kernels.down.outputs, p.height.out - h),
                    std::min<int64_t>(kernels.across.outputs, p.width.out - w),
                    OffsetOf(p.y, n, h, w, 0) - p.y.offset,
                    OffsetOf(p.residual, n, h, w, 0) - p.residual.offset};
      doubts[i] = LoadElement<Doubts>(from + DoubtsAt(block.count, i));
    }
    const Target first = TargetAt(p, places, operands, 0, 0, 0, columns.begin);
    const int64_t panel = arithmetic.gemm->panel();
    const int64_t pitch = panel * arithmetic.size();
    const int64_t panel_bytes =
        p.group_in * pitch * CountFilters(kernels.down) * CountFilters(kernels.across);
    alignas(64) std::byte memory[kMaxBlockTiles * (kMaxPoints + 1) * kMaxPanelBytes];
    const RowsOf<std::byte> products = {memory, (points() | 1) * pitch};
    const std::byte* weights = places.weights.At(operands, columns.begin / panel * panel_bytes);
    for (int64_t done = 0; done < columns.count; done += panel, weights += panel_bytes) {
      const int64_t count = std::min(panel, columns.count - done);
      const Target target = first.From(0, done * arithmetic.size());
      const bool raised = RaisesFloatFlags([&] {
        MultiplyPoints(block, from, weights, count, products, pitch);
        for (int64_t i = 0; i < block.count; ++i) {
          kernels.from_points({products.From(i).start, pitch}, count, outputs[i],
                              {p.y.h, p.residual.h}, target);
        }
      });
      for (int64_t i = 0; raised && i < block.count; ++i) {
        if (!AreSound({products.From(i).start, pitch}, count)) doubts[i] = {.spoilt = UINT16_MAX};
      }
    }
    for (int64_t i = 0; i < block.count; ++i) {
      for (int64_t line = 0;
           first.epilogue.activation > Activation::kClamp && line < outputs[i].height; ++line) {
        arithmetic.Activate(
            {.y = first.y.From(0, outputs[i].y + line * p.y.h), .epilogue = first.epilogue},
            outputs[i].width, columns.count);
      }
      if ((doubts[i].spoilt | doubts[i].blank) != 0)
        Settle(operands, corners[i], doubts[i], columns);
    }
  }

  // The time of multiplying so many tiles by so many columns, in multiply-adds of f32.
  int64_t CostOf(int64_t count, int64_t columns) const {
    return count * points() * (p.group_in + 16) * columns / arithmetic.gemm->speed;
  }

  ConvProblem given;
  ConvProblem p;  // Its strides describe `places`.
  Places places;
  Arithmetic arithmetic;
  const WinogradKernels& kernels;
  Tiles tiles = Tiles(p, kernels);
  int64_t tile_bytes = RoundUp(p.group_in * arithmetic.size(), kSkewBytes);
  // The greatest magnitude that a transform is sure to take without overflow.
  float limit = HighestFloat(arithmetic.dtype()) / kMostGrowth;
};

using WinogradPtr = std::shared_ptr<const Winograd>;

void AddLocalLoop(PlanBuilder& builder, const WinogradPtr& plan) {
  const int64_t tiles = plan->tiles.count();
  const int64_t blocks = CeilDiv(tiles, kLocalTiles);
  const int64_t cost = plan->CostOf(kLocalTiles, plan->p.group_out);
  builder.Add(blocks, WorkPerWindow(blocks * cost) / cost,
              [plan, tiles](const CpuOperands& operands, int64_t index) {
                alignas(64) std::byte points[kMaxPoints * (kLocalTiles * kLocalBytes + kSkewBytes) +
                                             kLocalTiles * sizeof(Doubts)];
                const Range block = {index * kLocalTiles,
                                     std::min(kLocalTiles, tiles - index * kLocalTiles)};
                for (int64_t i = 0; i < block.count; ++i) plan->Spread(operands, block, i, points);
                plan->Gather(operands, block, {0, plan->p.group_out}, points);
              });
}

void AddSharedLoops(PlanBuilder& builder, const WinogradPtr& plan) {
  const int64_t tiles = plan->tiles.count();
  const int64_t blocks = CeilDiv(tiles, kMaxBlockTiles);
  const int64_t most = CeilDiv(tiles, blocks);
  const int64_t block_bytes = RoundUp(plan->DoubtsAt(most, most), kSkewBytes);
  const int64_t rounds = std::min({CeilDiv(blocks * block_bytes, kRoundBytes), kMaxRounds, blocks});
  const Place points = builder.Allocate(CeilDiv(blocks, rounds) * block_bytes);
  const int64_t panel = plan->arithmetic.gemm->panel();
  const int64_t panels = CeilDiv(plan->p.group_out, panel);
  const int64_t cost = plan->CostOf(most, panel);
  for (int64_t round = 0; round < rounds; ++round) {
    const Range some = PartOf(blocks, 1, round, rounds);
    builder.Add(some.count * most, kWindowBytes / 4 / (plan->points() * plan->tile_bytes),
                [=](const CpuOperands& operands, int64_t index) {
                  const Range block = PartOf(tiles, 1, some.begin + index / most, blocks);
                  if (index % most >= block.count) return;
                  plan->Spread(operands, block, index % most,
                               points.At(operands, index / most * block_bytes));
                });
    const int64_t parts =
        CeilDiv(panels, std::max<int64_t>(WorkPerWindow(some.count * panels * cost) / cost, 1));
    builder.Add(some.count * parts, 1, [=](const CpuOperands& operands, int64_t index) {
      plan->Gather(operands, PartOf(tiles, 1, some.begin + index / parts, blocks),
                   PartOf(plan->p.group_out, panel, index % parts, parts),
                   points.At(operands, index / parts * block_bytes));
    });
  }
}

}  // namespace

std::optional<CpuPlan> PlanWinograd(const OpContext& context, const ConvProblem& problem,
                                    const Arithmetic& arithmetic) {
  ConvProblem p = problem;
  const WinogradKernels* kernels = IsPackable(context, 1) ? Choose(p, arithmetic) : nullptr;
  if (kernels == nullptr) return std::nullopt;
  ConstantPtr weights = WinogradWeights(context, p, *arithmetic.gemm, *kernels);
  if (weights == nullptr) return std::nullopt;

  PlanBuilder builder(context, arithmetic.dtype());
  Places places = {.x = ReadImage(builder, p),
                   .weights = {.kind = Place::Kind::kHeld, .held = std::move(weights)}};
  PlaceOutputs(builder, p, false, places);
  const auto plan = std::make_shared<const Winograd>(
      Winograd{problem, p, std::move(places), arithmetic, *kernels});
  const bool local = std::max(p.group_in, p.group_out / 2) * arithmetic.size() <= kLocalBytes &&
                     plan->tiles.count() >= kFewestWindows * kLocalTiles;
  (local ? AddLocalLoop : AddSharedLoops)(builder, plan);
  return std::move(builder).Finish(arithmetic.gemm->needs, "conv",
                                   kernels->down.stride > 1
                                       ? "winograd_strided"
                                       : "winograd_" + std::to_string(kernels->down.outputs) + "x" +
                                             std::to_string(kernels->across.outputs));
}

}  // namespace tensord::gemm
