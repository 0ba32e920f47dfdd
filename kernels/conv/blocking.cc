#include "kernels/conv/blocking.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "kernels/conv/builder.h"

namespace tensord::gemm {
namespace {

// Storing an output costs about as much as this many multiply-adds of f32.
constexpr int64_t kStoreCost = 12;
// Weights this small stay in a core's cache from one window to the next.
constexpr int64_t kCachedWeights = 16 << 10;
// With fewer rows than these, a block cannot hide the fetching of its weights.
constexpr int64_t kGoodRows = 60;

}  // namespace

Range PartOf(int64_t total, int64_t unit, int64_t index, int64_t parts) {
  TD_DCHECK(index >= 0 && index < parts);
  const int64_t units = CeilDiv(total, unit);
  const int64_t least = units / parts;
  const int64_t longer = units % parts;
  const int64_t begin = (index * least + std::min(index, longer)) * unit;
  return {begin, std::min((least + (index < longer ? 1 : 0)) * unit, total - begin)};
}

Blocking::Blocking(const GemmKernel& kernel, int64_t matrices, int64_t m, int64_t n, int64_t k,
                   int64_t most_rows)
    // Tiles of one or two rows may be wider than a panel.
    : tile_(m <= 2 ? std::max<int64_t>(m, 1) : kernel.rows),
      panel_(m <= 2 ? kernel.lanes * kMaxTileVectors : kernel.panel()),
      matrices_(matrices),
      m_(m),
      n_(n) {
  TD_DCHECK(most_rows >= tile_);
  // With so few rows, the time is that of fetching the weights.
  const int64_t cost = (k / kernel.speed + kStoreCost) * (m <= 2 ? 4 / tile_ : 1);
  const int64_t width = RoundUp(n, panel_);
  const int64_t height = RoundUp(m, tile_);
  const int64_t work = WorkPerWindow(matrices * height * width * cost);
  const int64_t outputs = std::max(work / cost, tile_ * panel_);

  // A square block reads the least for its work.
  int64_t rows = outputs / width;
  if (width * k > kCachedWeights || rows < tile_) {
    const auto side = static_cast<int64_t>(std::sqrt(outputs));
    const int64_t allowed = 2 * WorkPerWindow(kMaxTerms << 10) / (cost * panel_);
    rows = std::max({rows, side, std::min(kGoodRows, allowed)});
  }
  const int64_t tiles = std::clamp<int64_t>(rows / tile_, 1, most_rows / tile_);
  row_parts_ = CeilDiv(height / tile_, tiles);
  rows = CeilDiv(height, row_parts_);
  const int64_t panels = std::max<int64_t>((outputs / rows + panel_ / 2) / panel_, 1);
  column_parts_ = CeilDiv(width / panel_, panels);
  grain_ = std::max<int64_t>(outputs / (rows * CeilDiv(width, column_parts_)), 1);
}

Blocking::Piece Blocking::operator[](int64_t index) const {
  const int64_t parts = row_parts_ * column_parts_;
  const int64_t part = index % parts;
  // Neighbouring blocks share their part of the larger operand.
  const int64_t row = m_ > n_ ? part / column_parts_ : part % row_parts_;
  const int64_t column = m_ > n_ ? part % column_parts_ : part / row_parts_;
  return {index / parts, PartOf(m_, tile_, row, row_parts_),
          PartOf(n_, panel_, column, column_parts_)};
}

}  // namespace tensord::gemm
