#include "kernels/conv/multiply.h"

#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/dcheck.h"

namespace tensord::gemm {
namespace {

// A part of a sum starts at a multiple of this many terms, which every group divides.
constexpr int64_t kTermsUnit = 16;
// In f16, each small term that is added to a large bias may be lost. This many lose 1.6% of it.
constexpr int64_t kMostTermsAfterBias = 32;

// The rows of a block, as tiles of nearly equal heights: one with few rows would have too few
// independent sums to hide the latency of a multiply-add.
struct Tiling {
  Tiling(int64_t most, int64_t rows) {
    // Divisions are slow, and most blocks need only this one.
    const auto all = static_cast<uint32_t>(rows);
    count = (all + static_cast<uint32_t>(most) - 1) / static_cast<uint32_t>(most);
    for (height = most; (height - 1) * count >= rows;) --height;
    tall = rows - (height - 1) * count;
  }

  int64_t count;
  int64_t height;  // Of the first `tall` tiles. The rest have a row less.
  int64_t tall;
};

void MultiplyPanel(const GemmKernel& kernel, const Tiling& tiling, int64_t vectors, Strip& strip) {
  strip.tiles = tiling.tall;
  (*kernel.functions)[tiling.height - 1][vectors - 1](strip);
  strip.tiles = tiling.count - tiling.tall;
  if (strip.tiles > 0) (*kernel.functions)[tiling.height - 2][vectors - 1](strip);
}

// A call of memcpy would take longer than the sums of a short row.
void CopyRow(std::byte* to, const std::byte* from, int64_t bytes) {
  const auto in_pieces = [&]<int64_t Size>() {
    for (int64_t at = 0; at < bytes - Size; at += Size) {
      std::memcpy(to + at, from + at, Size);
      asm volatile("" ::: "memory");  // Or the compiler makes that call of the loop.
    }
    std::memcpy(to + bytes - Size, from + bytes - Size, Size);
  };
  bytes >= 16  ? in_pieces.operator()<16>()
  : bytes >= 4 ? in_pieces.operator()<4>()
               : in_pieces.operator()<2>();
}

// How many vectors the next tiles take, if they are to be wider than a panel; or else 0. With one
// or two rows, or a last panel of one vector, a tile would have too few sums to hide the latency of
// a multiply-add.
int64_t WideVectors(const GemmKernel& kernel, int64_t rows, int64_t columns) {
  if (kernel.vectors != 2) return 0;
  if (rows <= 2) return columns >= 4 * kernel.lanes ? 4 : 0;
  return columns == 3 * kernel.lanes && rows != 5 && (*kernel.functions)[3][2] != nullptr ? 3 : 0;
}

// For a last panel whose columns fill no whole vectors: the addends and y go through buffers.
void MultiplyRagged(const GemmKernel& kernel, int64_t rows, int64_t columns, Strip strip) {
  constexpr int64_t kRows = int64_t{4} * kMaxTileRows;
  const int64_t vectors = CeilDiv(columns, kernel.lanes);
  const int64_t bytes = columns * kernel.sum_size();
  const int64_t pitch = vectors * kernel.lanes * kernel.sum_size();
  const Target given = {{strip.y, strip.y_stride},
                        {strip.bias, strip.bias_stride},
                        {strip.residual, strip.residual_stride}};
  alignas(64) std::byte buffers[3][kRows * kMaxPanelBytes];
  for (int64_t row = 0; row < rows; row += kRows) {
    const int64_t count = std::min(kRows, rows - row);
    const auto copy = [&](Rows from, std::byte* buffer) -> Rows {
      if (from.start == nullptr) return {};
      const int64_t distinct = from.stride == 0 ? 1 : count;
      std::memset(buffer, 0, distinct * pitch);
      for (int64_t i = 0; i < distinct; ++i)
        CopyRow(buffer + i * pitch, from.From(row + i).start, bytes);
      return {buffer, from.stride == 0 ? 0 : pitch};
    };
    const Rows bias = copy(given.bias, buffers[0]);
    const Rows residual = copy(given.residual, buffers[1]);
    strip.bias = bias.start, strip.bias_stride = bias.stride;
    strip.residual = residual.start, strip.residual_stride = residual.stride;
    strip.y = buffers[2], strip.y_stride = pitch;
    MultiplyPanel(kernel, Tiling(kernel.rows, count), vectors, strip);
    for (int64_t i = 0; i < count; ++i)
      CopyRow(given.y.From(row + i).start, buffers[2] + i * pitch, bytes);
  }
}

// Makes the sums in one go. The block's taps follow each other.
void MultiplyWhole(const GemmKernel& kernel, const Block& block, const Target& target) {
  const Tiling tiling(kernel.rows, block.rows);
  const bool listed = block.runs != nullptr;
  const Epilogue& epilogue = target.epilogue;
  const float most = HighestFloat(kernel.a);
  const bool is_bias_last = kernel.a == DType::kF16 && target.bias.start != nullptr &&
                            block.taps * block.depth > kMostTermsAfterBias;
  // The tiles of one panel each prefetch a share of the next, so that memory is never waited for.
  Strip strip = {.a_stride = listed ? block.runs_per_tap * int64_t{sizeof(void*)} : block.a.stride,
                 .depth_bytes = block.depth * kernel.a_size(),
                 .taps = listed ? block.taps : 0,
                 .b = block.b,
                 .bias_stride = target.bias.stride,
                 .y_stride = target.y.stride,
                 .ahead_step = tiling.count > 8 ? 32 : 64,
                 .residual_stride = target.residual.stride,
                 .flags = (is_bias_last ? Strip::kBiasLast : 0) |
                          (epilogue.min >= -most ? Strip::kRaise : 0) |
                          (epilogue.max <= most ? Strip::kLower : 0),
                 .min = epilogue.min,
                 .max = epilogue.max,
                 .panel_stride = block.panel_stride};
  if (target.bias.start == nullptr) strip.bias_stride = 0;
  const int64_t panel = kernel.panel();
  const int64_t panel_bytes = panel * kernel.sum_size();
  for (int64_t left = block.columns, at = 0; left > 0; left -= panel, at += panel_bytes) {
    strip.a = listed ? static_cast<const void*>(block.runs) : block.a.start;
    strip.bias = target.bias.start != nullptr ? target.bias.start + at : Zeros();
    strip.residual = target.residual.From(0, at).start;
    strip.y = target.y.start + at;
    strip.ahead = reinterpret_cast<uintptr_t>(strip.b) + block.panel_stride;
    if (const int64_t wide = WideVectors(kernel, block.rows, left); wide > 0) {
      strip.ahead += block.panel_stride;
      MultiplyPanel(kernel, Tiling(4, block.rows), wide, strip);
      left -= panel, at += panel_bytes;
      if (left > panel) strip.b += 2 * block.panel_stride;
      continue;
    }
    if (left < panel) {
      strip.spare_lanes = -left & (kernel.lanes - 1);
      if (strip.spare_lanes != 0 && !kernel.masks)
        return MultiplyRagged(kernel, block.rows, left, strip);
      return MultiplyPanel(kernel, tiling, (left + strip.spare_lanes) / kernel.lanes, strip);
    }
    MultiplyPanel(kernel, tiling, kernel.vectors, strip);
    if (left > panel) strip.b += block.panel_stride;
  }
}

// Makes the sums in parts, each of whole taps or of a slice of one. y holds the sums so far.
void MultiplyInParts(const GemmKernel& kernel, const Block& block, const Target& target) {
  const int64_t slice =
      RoundUp(CeilDiv(block.depth, CeilDiv(block.depth, kernel.most_terms)), kTermsUnit);
  int64_t taps =
      block.tap_offsets != nullptr ? 1 : std::max<int64_t>(kernel.most_terms / block.depth, 1);
  taps = CeilDiv(block.taps, CeilDiv(block.taps, taps));
  const Rows so_far = {target.y.start, target.y.stride};
  Target next = {target.y, target.bias, target.residual};
  Block part = block;
  const std::byte* runs[kMaxListedRows];
  for (int64_t tap = 0; tap < block.taps; tap += taps) {
    for (int64_t term = 0; term < block.depth; term += slice) {
      part.taps = std::min(taps, block.taps - tap);
      part.depth = std::min(slice, block.depth - term);
      part.b = block.b + term * kernel.term_bytes() +
               (block.tap_offsets != nullptr ? block.tap_offsets[tap]
                                             : tap * block.depth * kernel.term_bytes());
      if (block.runs == nullptr) {
        part.a = block.a.From(0, term * kernel.a_size());
      } else if (term == 0) {
        part.runs = block.runs + tap * block.runs_per_tap;
      } else {
        for (int64_t i = 0; i < block.rows; ++i) runs[i] = part.runs[i] + slice * kernel.a_size();
        part.runs = runs;
      }
      if (tap + taps >= block.taps && term + slice >= block.depth) next.epilogue = target.epilogue;
      MultiplyWhole(kernel, part, next);
      // Small terms would be lost if they were added to a large sum one by one in f16.
      next = kernel.a == DType::kF16 ? Target{target.y, {}, so_far} : Target{target.y, so_far};
    }
  }
}

}  // namespace

const std::byte* Zeros() {
  // Not const, so that it takes no room in the executable file.
  alignas(64) static std::byte zeros[kMaxDepth * sizeof(float)];
  return zeros;
}

void Multiply(const GemmKernel& kernel, const Block& block, const Target& target) {
  TD_DCHECK(block.rows > 0 && block.taps > 0 && block.depth > 0 && block.depth % kernel.group == 0);
  TD_DCHECK(block.runs == nullptr || block.rows <= kMaxListedRows);
  const bool is_whole =
      block.taps * block.depth <= kernel.most_terms && block.tap_offsets == nullptr;
  (is_whole ? MultiplyWhole : MultiplyInParts)(kernel, block, target);
}

}  // namespace tensord::gemm
