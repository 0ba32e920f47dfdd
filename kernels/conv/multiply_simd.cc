// The GEMM micro-kernel: a tile of sums stays in registers while a panel of weights streams by.
#include <array>
#include <utility>

#include "core/arithmetic.h"
#include "core/element.h"
#include "kernels/base/vector_math.h"
#include "kernels/conv/micro.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::simd {
namespace {

using gemm::kFloat;
using gemm::kPanel;
using gemm::kPanelRowBytes;
using gemm::kTileRows;
using V = Vec<float>;

constexpr int kPanelVectors = kPanel / kLanes<float>;
constexpr int kUnroll = 4;

// The tiles of one panel each prefetch a share of the next panel, so that memory is never idle or
// waited for.
struct Lookahead {
  uintptr_t at;
  int64_t step;  // For each kUnroll rows of the panel.
};

template <int kRows, int kVectors>
struct Sums {
  // Adds the products of one value of each row, at byte `at`, with a row of the panel.
  HWY_INLINE void AddOne(const std::byte* const* a, int64_t at, const std::byte* b) {
    const Tag<float> d;
    V weights[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) weights[j] = LoadBytes(d, b + j * kVectorBytes);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const V value = hn::Set(d, LoadElement<float>(a[i] + at));
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        v[i][j] = hn::MulAdd(value, weights[j], v[i][j]);
#if defined(__x86_64__)
        // With one register to spare, GCC spills sums unless it is held to this order.
        asm volatile("" : "+x"(v[i][j].raw));
#endif
      }
    }
  }

#if defined(__aarch64__)
  template <int kLane>
  HWY_INLINE void AddLane(const V* values, const std::byte* b) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      const V weights = LoadBytes(Tag<float>(), b + kLane * kPanelRowBytes + j * kVectorBytes);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i)
        v[i][j].raw = vfmaq_laneq_f32(v[i][j].raw, weights.raw, values[i].raw, kLane);
    }
  }

  HWY_INLINE void AddFour(const std::byte* const* a, int64_t at, const std::byte* b) {
    V values[kRows];
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) values[i] = LoadBytes(Tag<float>(), a[i] + at);
    AddLane<0>(values, b);
    AddLane<1>(values, b);
    AddLane<2>(values, b);
    AddLane<3>(values, b);
  }
#else
  HWY_INLINE void AddFour(const std::byte* const* a, int64_t at, const std::byte* b) {
#pragma GCC unroll 4
    for (int k = 0; k < kUnroll; ++k) AddOne(a, at + k * kFloat, b + k * kPanelRowBytes);
  }
#endif

  HWY_INLINE void AddRun(const std::byte* const* a, int64_t depth, const std::byte* b,
                         Lookahead& ahead) {
    int64_t at = 0;
    for (const int64_t end = (depth & -kUnroll) * kFloat; at != end; at += kUnroll * kFloat) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead.at), 0, 2);
      ahead.at += ahead.step;
      AddFour(a, at, b);
      b += kUnroll * kPanelRowBytes;
    }
#pragma GCC unroll 1
    for (; at != depth * kFloat; at += kFloat, b += kPanelRowBytes) AddOne(a, at, b);
  }

  // Sets vector j of every row to value(j).
  template <typename Value>
  HWY_INLINE void Fill(Value value) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) v[i][j] = value(j);
    }
  }

  // Calls visit(sum, its address) for each vector, and moves `rows` on to the next tile.
  template <typename Rows, typename Visit>
  HWY_INLINE void ForEach(Rows& rows, Visit visit) {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) visit(v[i][j], rows.start + j * kVectorBytes);
      rows.start += rows.stride;
      // Without this, GCC keeps a pointer for each row, on the stack.
      asm("" : "+r"(rows.start));
    }
  }

  V v[kRows][kVectors];
};

// Tiles of equal height, one below the other, that share a panel.
struct Strip {
  int64_t row;
  int64_t tiles;
  int64_t column;
  const std::byte* panel;
};

template <int kRows, int kVectors, bool kListed>
void MultiplyStrip(const gemm::Block& block, const gemm::Target& target, const Strip& strip,
                   Lookahead& lookahead) {
  const Tag<float> d;
  const bool clamps = target.epilogue.activation == gemm::Activation::kClamp;
  gemm::RowsOf<std::byte> y = target.y.From(strip.row, strip.column);
  gemm::Rows bias = target.bias.From(strip.row, strip.column);
  gemm::Rows residual = target.residual.From(strip.row, strip.column);
  Lookahead ahead = lookahead;
  for (int64_t row = strip.row, end = row + strip.tiles * kRows; row != end; row += kRows) {
    Sums<kRows, kVectors> sums;
    if (bias.start == nullptr) {
      sums.Fill([d](int) INLINE_LAMBDA { return hn::Zero(d); });
    } else if (bias.stride == 0) {
      sums.Fill([&](int j) INLINE_LAMBDA { return LoadBytes(d, bias.start + j * kVectorBytes); });
    } else {
      sums.ForEach(bias,
                   [d](V& sum, const std::byte* at) INLINE_LAMBDA { sum = LoadBytes(d, at); });
    }

    const std::byte* a[kRows];
    if constexpr (kListed) {
      for (int64_t tap = 0; tap < block.taps; ++tap) {
#pragma GCC unroll 6
        for (int i = 0; i < kRows; ++i) a[i] = block.runs[tap * block.rows + row + i];
        sums.AddRun(a, block.depth, strip.panel + block.tap_offsets[tap], ahead);
      }
    } else {
      a[0] = block.a.start + row * block.a.stride;
#pragma GCC unroll 6
      for (int i = 1; i < kRows; ++i) a[i] = a[i - 1] + block.a.stride;
      sums.AddRun(a, block.depth, strip.panel, ahead);
    }

    if (residual.start != nullptr) {
      sums.ForEach(residual,
                   [d](V& sum, const std::byte* at) INLINE_LAMBDA { sum += LoadBytes(d, at); });
    }
    if (clamps) {
      const V min = hn::Set(d, target.epilogue.min);
      const V max = hn::Set(d, target.epilogue.max);
      sums.ForEach(y, [=](V& sum, std::byte* at)
                          INLINE_LAMBDA { StoreBytes(AtMost(AtLeast(sum, min), max), at); });
    } else {
      sums.ForEach(y, [](V& sum, std::byte* at) INLINE_LAMBDA { StoreBytes(sum, at); });
    }
  }
  lookahead = ahead;
}

using StripFunction = decltype(&MultiplyStrip<1, 1, false>);

// Indexed by the tile's rows, less one.
template <int kVectors, bool kListed>
constexpr auto kStrips = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array<StripFunction, kTileRows>{MultiplyStrip<kIndex + 1, kVectors, kListed>...};
}
(std::make_integer_sequence<int, kTileRows>());

StripFunction StripFor(int64_t rows, int64_t columns, bool listed) {
  constexpr int kHalf = kPanelVectors / 2;
  if (columns <= kPanel / 2)
    return (listed ? kStrips<kHalf, true> : kStrips<kHalf, false>)[rows - 1];
  return (listed ? kStrips<kPanelVectors, true> : kStrips<kPanelVectors, false>)[rows - 1];
}

// For columns that fill neither a panel nor half of one: each tile goes through a buffer.
void MultiplyRagged(const gemm::Block& block, const gemm::Target& target, const Strip& strip,
                    int64_t rows, Lookahead& ahead) {
  const int64_t columns = block.columns - strip.column;
  const StripFunction multiply = StripFor(rows, columns, block.runs != nullptr);
  for (int64_t row = strip.row; row < strip.row + strip.tiles * rows; row += rows) {
    gemm::Block tile = block;
    tile.a = block.a.From(row, 0);
    if (block.runs != nullptr) tile.runs += row;
    alignas(64) float sums[kTileRows][kPanel];
    multiply(tile, {{reinterpret_cast<std::byte*>(sums), kPanelRowBytes}}, {0, 1, 0, strip.panel},
             ahead);
    for (int64_t i = 0; i < rows; ++i) {
      const gemm::Target line = target.From(row + i, strip.column);
      for (int64_t j = 0; j < columns; ++j) {
        float sum = sums[i][j];
        for (const std::byte* addend : {line.bias.start, line.residual.start}) {
          if (addend != nullptr) sum += LoadElement<float>(addend + j * kFloat);
        }
        StoreElement<float>(std::clamp(sum, line.epilogue.min, line.epilogue.max),
                            line.y.start + j * kFloat);
      }
    }
  }
}

// Rows [row, row + count), a panel at a time.
void MultiplyBand(const gemm::Block& block, const gemm::Target& target, int64_t row,
                  int64_t count) {
  // The tiles have nearly equal heights, because one with few rows has too few independent sums to
  // hide the latency of a multiply-add.
  const int64_t tiles = CeilDiv(count, kTileRows);
  const int64_t least = count / tiles;
  const int64_t taller = count % tiles;
  const int64_t step = std::min<int64_t>(kUnroll * kPanelRowBytes / tiles, 64);
  const std::byte* panel = block.b;
  for (int64_t column = 0; column < block.columns; column += kPanel, panel += block.panel_stride) {
    const int64_t columns = std::min(block.columns - column, kPanel);
    Lookahead ahead = {Ahead(panel, block.panel_stride), step};
    const auto multiply = [&](const Strip& strip, int64_t rows) INLINE_LAMBDA {
      if (strip.tiles == 0) return;
      if (columns % (kPanel / 2) != 0) return MultiplyRagged(block, target, strip, rows, ahead);
      StripFor(rows, columns, block.runs != nullptr)(block, target, strip, ahead);
    };
    multiply({row, taller, column, panel}, least + 1);
    multiply({row + taller * (least + 1), tiles - taller, column, panel}, least);
  }
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::gemm {

const std::byte* Zeros() {
  // Not const, so that it takes no room in the executable file.
  alignas(64) static std::byte zeros[kMaxDepth * kFloat];
  return zeros;
}

void Multiply(const Block& block, const Target& target) {
  // If all the weights fit in the first-level cache, the rows are taken in bands, so that a band of
  // the data fits there too.
  constexpr int64_t kCachedValues = 4096;
  constexpr int64_t kBandRows = int64_t{8} * kTileRows;
  const int64_t terms = block.taps * block.depth;
  int64_t band = block.rows;
  if (terms * block.columns <= kCachedValues && block.rows > kBandRows) band = kBandRows;
  for (int64_t row = 0; row < block.rows; row += band) {
    const int64_t count = std::min(band, block.rows - row);
    simd::MultiplyBand(block, target, row, count);
    if (target.epilogue.activation > Activation::kClamp)
      ActivateRows(target.From(row, 0), count, block.columns);
  }
}

}  // namespace tensord::gemm
