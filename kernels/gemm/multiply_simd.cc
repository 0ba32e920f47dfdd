// The matrix product: a tile of sums stays in registers while a panel of weights streams by.
#include <array>
#include <utility>

#include "core/arithmetic.h"
#include "kernels/cpu/vector_math.h"
#include "kernels/gemm/element.h"
#include "kernels/gemm/micro.h"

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

// The tiles of one panel each fetch a share of the next, so that memory is never idle or waited
// for.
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
      const V value = hn::Set(d, gemm::LoadElement(DType::kF32, a[i] + at));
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

  // Calls visit(sum, its address in `rows`) for each vector.
  template <typename Rows, typename Visit>
  HWY_INLINE void ForEach(const Rows rows, int64_t row, int64_t column, Visit visit) {
    auto* at = rows.start + row * rows.stride + column * kFloat;
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) visit(v[i][j], at + i * rows.stride + j * kVectorBytes);
    }
  }

  V v[kRows][kVectors];
};

// The tile of `block` at `row` whose weights are `panel`, into `target` at `row` and `column`.
template <int kRows, int kVectors>
void Tile(const gemm::Block& block, const gemm::Target& target, int64_t row, int64_t column,
          const std::byte* panel, Lookahead ahead) {
  const Tag<float> d;
  Sums<kRows, kVectors> sums;
  if (target.bias.start != nullptr) {
    sums.ForEach(target.bias, row, column,
                 [d](V& sum, const std::byte* at) INLINE_LAMBDA { sum = LoadBytes(d, at); });
  } else {
    sums.ForEach(target.y, row, column,
                 [d](V& sum, std::byte*) INLINE_LAMBDA { sum = hn::Zero(d); });
  }
  const std::byte* a[kRows];
  if (block.runs == nullptr) {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) a[i] = block.a.start + (row + i) * block.a.stride;
    sums.AddRun(a, block.depth, panel, ahead);
  } else {
    for (int64_t tap = 0; tap < block.taps; ++tap) {
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) a[i] = block.runs[(row + i) * block.taps + tap];
      sums.AddRun(a, block.depth, panel + block.tap_offsets[tap], ahead);
    }
  }
  if (target.residual.start != nullptr) {
    sums.ForEach(target.residual, row, column, [d](V& sum, const std::byte* at) INLINE_LAMBDA {
      sum = hn::Add(sum, LoadBytes(d, at));
    });
  }
  if (target.epilogue.activation == gemm::Activation::kClamp) {
    const V min = hn::Set(d, target.epilogue.min);
    const V max = hn::Set(d, target.epilogue.max);
    sums.ForEach(target.y, row, column,
                 [=](V& sum, std::byte*) INLINE_LAMBDA { sum = AtMost(AtLeast(sum, min), max); });
  }
  sums.ForEach(target.y, row, column,
               [](V& sum, std::byte* at) INLINE_LAMBDA { StoreBytes(sum, at); });
}

using TileFunction = decltype(&Tile<1, 1>);

// By rows less one.
template <int kVectors>
constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array<TileFunction, kTileRows>{Tile<kIndex + 1, kVectors>...};
}
(std::make_integer_sequence<int, kTileRows>());

// A tile with fewer than kPanel columns.
void NarrowTile(const gemm::Block& block, const gemm::Target& target, int64_t row, int64_t rows,
                int64_t column, const std::byte* panel, Lookahead ahead) {
  const int64_t columns = block.columns - column;
  const TileFunction tile =
      columns > kPanel / 2 ? kTiles<kPanelVectors>[rows - 1] : kTiles<kPanelVectors / 2>[rows - 1];
  if (columns == kPanel / 2) return tile(block, target, row, column, panel, ahead);

  gemm::Block part = block;
  part.a = block.a.From(row, 0);
  if (block.runs != nullptr) part.runs += row * block.taps;
  alignas(64) float sums[kTileRows][kPanel];
  tile(part, {{reinterpret_cast<std::byte*>(sums), kPanelRowBytes}}, 0, 0, panel, ahead);
  for (int64_t i = 0; i < rows; ++i) {
    const gemm::Target line = target.From(row + i, column);
    for (int64_t j = 0; j < columns; ++j) {
      float sum = sums[i][j];
      for (const std::byte* addend : {line.bias.start, line.residual.start}) {
        if (addend != nullptr) sum += gemm::LoadElement(DType::kF32, addend + j * kFloat);
      }
      gemm::StoreElement(DType::kF32, std::clamp(sum, line.epilogue.min, line.epilogue.max),
                         line.y.start + j * kFloat);
    }
  }
}

void MultiplyBlock(const gemm::Block& block, const gemm::Target& target) {
  // Tiles are nearly equal, as one of few rows would wait on its own sums.
  const int64_t tiles = CeilDiv(block.rows, kTileRows);
  const int64_t least = block.rows / tiles;
  const int64_t taller = block.rows % tiles;
  const int64_t panel_bytes = block.taps * block.depth * kPanelRowBytes;
  const int64_t step = std::min<int64_t>(kUnroll * kPanelRowBytes / tiles, 64);
  const int64_t share = panel_bytes / tiles;
  const auto run = [&](int64_t tile, int64_t index) INLINE_LAMBDA {
    const int64_t row = tile * least + std::min(tile, taller);
    const int64_t rows = least + (tile < taller ? 1 : 0);
    const int64_t column = index * kPanel;
    const std::byte* panel = block.b + index * block.panel_stride;
    const Lookahead ahead = {Ahead(panel, block.panel_stride + tile * share), step};
    if (column + kPanel <= block.columns) {
      kTiles<kPanelVectors>[rows - 1](block, target, row, column, panel, ahead);
    } else {
      NarrowTile(block, target, row, rows, column, panel, ahead);
    }
  };
  // While all the weights stay in the first-level cache, the data can stream through in order.
  const int64_t panels = CeilDiv(block.columns, kPanel);
  if (panels * panel_bytes <= int64_t{20} << 10) {
    for (int64_t tile = 0; tile < tiles; ++tile) {
      for (int64_t index = 0; index < panels; ++index) run(tile, index);
    }
  } else {
    for (int64_t index = 0; index < panels; ++index) {
      for (int64_t tile = 0; tile < tiles; ++tile) run(tile, index);
    }
  }
}

}  // namespace
}  // namespace tensord::simd
HWY_AFTER_NAMESPACE();

namespace tensord::gemm {

const std::byte* Zeros() {
  // Not const, so that it takes no room in the program's file.
  alignas(64) static std::byte zeros[kMaxDepth * kFloat];
  return zeros;
}

void Multiply(const Block& block, const Target& target) {
  simd::MultiplyBlock(block, target);
  if (target.epilogue.activation > Activation::kClamp)
    ActivateRows(target, block.rows, block.columns);
}

}  // namespace tensord::gemm
