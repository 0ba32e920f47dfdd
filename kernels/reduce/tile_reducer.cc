#include "kernels/reduce/tile_reducer.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "kernels/base/move.h"
#include "kernels/reduce/finish.h"

namespace tensord {
namespace {

void CopyTotals(TotalsFormat format, Totals from, Totals to, int64_t count) {
  std::memcpy(to.first, from.first, count * format.first_size());
  std::memcpy(to.second, from.second, count * format.second_size());
}

}  // namespace

int64_t InterleavedTerms(const ReduceKernel& kernel, int64_t outputs) {
  int64_t terms = kernel.lanes / std::gcd(outputs, kernel.lanes);
  // The loops take 8 vectors at a time, and repeat some where a row is no multiple of that.
  const auto vectors = [&] { return terms * outputs / kernel.lanes; };
  while (vectors() % 8 != 0 && vectors() <= 20) terms *= 2;
  return terms;
}

int64_t MostOutputs(const Reduction& reduction, const ReduceKernel& kernel) {
  const DType output = reduction.last.output;
  const int64_t widest = std::max(SizeOf(output), IsFloat(output) ? 4 : 1);
  return std::min(kernel.format.capacity(), kTotalsBytes / widest);
}

// The buffers are left uninitialized: clearing them would cost more than a tile.
TileReducer::TileReducer(const Reduction& reduction, const ReduceKernel& kernel,
                         const std::byte* input)
    : reduction_(reduction),
      kernel_(kernel),
      input_(input),
      size_(SizeOf(reduction.dtype)),
      input_end_(reduction.kept.Highest(0) + reduction.terms.Highest(0) + size_),
      finished_(FinishedArray(reduction.last, kernel.format)) {
  totals_ = {arrays_[0].data(), arrays_[1].data()};
}

ReduceArgs TileReducer::Args(int64_t first_index, int64_t index_step) const {
  return {reduction_.zero_point, reduction_.last_index, static_cast<uint32_t>(first_index),
          static_cast<uint32_t>(index_step)};
}

Totals TileReducer::Next() {
  return started_ ? Totals{arrays_[2].data(), arrays_[3].data()} : totals_;
}

void TileReducer::Absorb(int64_t count) {
  if (started_) Merge(Next(), count);
  started_ = true;
}

void TileReducer::Load(Totals from, int64_t count) {
  CopyTotals(kernel_.format, from, totals_, count);
}
void TileReducer::Merge(Totals from, int64_t count) {
  kernel_.merge(totals_, from, count, Args(0));
}
void TileReducer::Save(Totals to, int64_t count) { CopyTotals(kernel_.format, totals_, to, count); }

Strategy TileReducer::Safe(Strategy strategy, const Window& kept, const Window& terms) const {
  if (strategy != Strategy::kAlong && strategy != Strategy::kAcross) return strategy;
  const int64_t columns = (strategy == Strategy::kAlong ? terms : kept).inner().extent;
  const int64_t last_row = kept.Highest(0) + terms.Highest(0) - (columns - 1) * size_;
  if (columns >= kernel_.lanes || last_row + kernel_.lanes * size_ <= input_end_) return strategy;
  return kept.size() < kernel_.lanes ? Strategy::kPackedAlong : Strategy::kPackedAcross;
}

std::byte* TileReducer::DenseTile(const Window& kept, std::byte* output) const {
  const int64_t size = SizeOf(reduction_.last.output);
  int64_t stride = size;
  for (int d = kept.rank() - 1; d >= 0; stride *= kept.dim(d--).extent) {
    if (kept.dim(d).extent > 1 && kept.dim(d).strides[1] != stride) return nullptr;
  }
  std::byte* start = output + kept.origin()[1];
  return (reinterpret_cast<uintptr_t>(start) & (size - 1)) == 0 ? start : nullptr;
}

void TileReducer::ReduceInto(Strategy strategy, const Window& kept, const Window& terms,
                             std::byte* output) {
  if (kept.size() > 2 * kernel_.lanes && Safe(strategy, kept, terms) != strategy) {
    // Only the last outputs need to be packed, so the tile is halved until they are apart from the
    // rest.
    int outer = 0;
    while (kept.dim(outer).extent == 1) ++outer;
    for (const int half : {0, 1}) ReduceInto(strategy, kept.Split(outer, half, 2), terms, output);
    return;
  }
  const bool stores_exactly =
      strategy == Strategy::kAlong || strategy == Strategy::kPackedAlong ||
      (strategy == Strategy::kAcross && kept.inner().extent >= kernel_.lanes) ||
      (strategy == Strategy::kPackedAcross && kept.size() >= kernel_.lanes);
  std::byte* tile = finished_ != nullptr && stores_exactly ? DenseTile(kept, output) : nullptr;
  if (tile != nullptr) std::swap(totals_.*finished_, tile);
  Reduce(strategy, kept, terms);
  if (tile == nullptr) return Finish(kept, output);
  totals_.*finished_ = tile;
}

void TileReducer::Reduce(Strategy strategy, const Window& kept, const Window& terms) {
  TD_DCHECK(kept.size() <= MostOutputs(reduction_, kernel_));
  started_ = false;
  switch (Safe(strategy, kept, terms)) {
    case Strategy::kAlong:
      return Along(kept, terms);
    case Strategy::kAcross:
      return Across(kept, terms);
    case Strategy::kInterleaved:
      return Interleaved(kept, terms);
    case Strategy::kPackedAlong:
      return Packed(true, kept, terms);
    case Strategy::kPackedAcross:
      return Packed(false, kept, terms);
  }
}

void TileReducer::Along(const Window& kept, const Window& terms) {
  const Window::Dim rows = kept.inner();
  const int64_t length = terms.inner().extent;
  terms.ForEach(1, [&](const Window::Offsets& term) {
    int64_t done = 0;
    kept.ForEach(1, [&](const Window::Offsets& at) {
      kernel_.along({input_ + at[0] + term[0], rows.extent, length, rows.strides[0]}, Args(term[1]),
                    At(Next(), done));
      done += rows.extent;
    });
    Absorb(done);
  });
}

void TileReducer::Across(const Window& kept, const Window& terms) {
  const int64_t columns = kept.inner().extent;
  const Window::Dim planes = kept.inner(1);
  const Window::Dim rows = terms.inner();
  terms.ForEach(1, [&](const Window::Offsets& term) {
    for (int64_t row = 0; row < rows.extent; row += kernel_.max_rows) {
      const std::byte* start = input_ + term[0] + row * rows.strides[0];
      const int64_t count = std::min(kernel_.max_rows, rows.extent - row);
      int64_t done = 0;
      kept.ForEach(2, [&](const Window::Offsets& at) {
        kernel_.across(
            {start + at[0], count, columns, rows.strides[0], planes.extent, planes.strides[0]},
            Args(term[1] + row), At(Next(), done));
        done += planes.extent * columns;
      });
      Absorb(done);
    }
  });
}

// With 3 outputs and 32 terms to a wide row, column 3g + c totals terms g, g + 32, ... of output c.
void TileReducer::Interleaved(const Window& kept, const Window& terms) {
  const int64_t outputs = kept.size();
  const int64_t group = InterleavedTerms(kernel_, outputs);
  const int64_t width = group * outputs;
  const int64_t rows = terms.inner().extent / group;
  const int64_t rest = terms.inner().extent % group * outputs;
  terms.ForEach(1, [&](const Window::Offsets& term) {
    const std::byte* start = input_ + kept.origin()[0] + term[0];
    for (int64_t row = 0; row < rows; row += kernel_.max_rows) {
      kernel_.across({start + row * width * size_, std::min(kernel_.max_rows, rows - row), width,
                      width * size_},
                     Args(term[1] + row * group, group), Next());
      Absorb(width);
    }
    if (rest == 0) return;
    const std::byte* tail = start + rows * width * size_;
    if (rest < kernel_.lanes) {
      std::memset(packed_.data(), 0, 64);
      tail = static_cast<std::byte*>(std::memcpy(packed_.data(), tail, rest * size_));
    }
    kernel_.across({tail, 1, rest, 0}, Args(term[1] + rows * group), Next());
    Absorb(rest);
  });
  for (int64_t half = group / 2; half >= 1; half /= 2) {
    kernel_.merge(totals_, At(totals_, half * outputs), half * outputs, Args(half));
  }
}

void TileReducer::Packed(bool along, const Window& kept, const Window& terms) {
  const int64_t outputs = kept.size();
  // Going across, each term's row starts on a vector, unless that would cut a transpose in parts.
  const bool align = !along && kept.inner().extent == outputs;
  const int64_t pitch = RoundUp(outputs * size_, align ? kPackAlignment : 1);
  int64_t most = kPackBytes / pitch;
  if (!along) most = std::min(most, kernel_.max_rows);
  for (int64_t i = 0, count = terms.CountTiles(most); i < count; ++i) {
    const Window piece = terms.Tile(i, most);
    const int64_t length = piece.size();
    Window pack({kept.origin()[0] + piece.origin()[0]});
    for (const Window* part : {along ? &kept : &piece, along ? &piece : &kept}) {
      for (int d = 0; d < part->rank(); ++d)
        pack.Append({part->dim(d).extent, {part->dim(d).strides[0]}});
    }
    pack.MakeDense(1, size_);
    for (int d = 0; align && d < piece.rank(); ++d)
      pack.dim(d).strides[1] = pack.dim(d).strides[1] / (outputs * size_) * pitch;
    MoveSimd(pack, size_, input_, packed_.data());
    std::memset(packed_.data() + length * pitch, 0, 64);
    if (along) {
      kernel_.along({packed_.data(), outputs, length, length * size_}, Args(piece.origin()[1]),
                    Next());
    } else {
      kernel_.across({packed_.data(), length, outputs, pitch}, Args(piece.origin()[1]), Next());
    }
    Absorb(outputs);
  }
}

void TileReducer::Finish(const Window& kept, std::byte* output) {
  const int64_t size = SizeOf(reduction_.last.output);
  std::byte* tile = DenseTile(kept, output);
  std::byte* values = tile != nullptr ? tile : arrays_[2].data();
  if (finished_ != nullptr) {
    values = totals_.*finished_;
  } else {
    FinishSimd(reduction_.last, kernel_.format, totals_, kept.size(), values);
  }
  if (tile != nullptr) {
    if (values != tile) std::memcpy(tile, values, kept.size() * size);
    return;
  }
  Window scatter = kept;
  scatter.MakeDense(0, size);
  scatter.MakeDense(2, 0);
  scatter.MakeDense(3, 0);
  MoveSimd(scatter, size, values, output);
}

}  // namespace tensord
