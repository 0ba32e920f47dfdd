#include "kernels/norm/block_walker.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "core/arithmetic.h"
#include "kernels/base/move.h"

namespace tensord {
namespace {

using enum NormalizationLayout::Operand;

constexpr int64_t kMostValues = 8192;  // In a block.
// This many values, and their outputs, stay in the first-level cache between measuring and
// rescaling.
constexpr int64_t kCachedValues = 4096;

Window::Offsets OffsetsAt(const Window& window, int64_t position) {
  Window::Offsets at = window.origin();
  for (int d = window.rank() - 1; d >= 0; position /= window.dim(d--).extent) {
    for (int i = 0; i < Window::kMaxOperands; ++i)
      at[i] += position % window.dim(d).extent * window.dim(d).strides[i];
  }
  return at;
}

}  // namespace

bool BlockWalker::PrefersAcross(const NormalizationLayout& layout) {
  const Window::Dim groups = layout.groups.inner();
  if (layout.terms.extent < kLeastRow) return true;
  if (groups.extent < kLeastRow) return false;
  // Transposing short rows costs less than combining the lanes of each, twice.
  if (layout.is_softmax && layout.terms.extent < 2 * kLeastRow) return true;
  return std::abs(groups.strides[kX]) < std::abs(layout.terms.strides[kX]);
}

BlockWalker::BlockWalker(const NormalizationLayout& layout, const BlockKernel& kernel)
    : outer_(layout.groups),
      inner_(outer_.rank() > 0 ? outer_.Remove(outer_.rank() - 1) : Window::Dim()),
      terms_(layout.terms),
      x_(layout.x),
      y_(layout.y),
      size_(SizeOf(kernel.dtype)),
      across_(kernel.across),
      is_softmax_(layout.is_softmax) {
  // Groups that must be cut anyway are cut finely enough for blocks to hold long runs of memory.
  const bool interleaved = std::abs(inner_.strides[kX]) < std::abs(terms_.strides[kX]);
  const int64_t least = across_ ? kLeastRow : 1;
  const int64_t wanted = interleaved ? std::clamp<int64_t>(inner_.extent, least, 128) : least;
  chunks_ = terms_.extent <= kMostValues / least ? 1 : CeilDiv(terms_.extent, kMostValues / wanted);
  const int64_t room = (chunks_ > 1 ? kMostValues : kCachedValues) / ChunkLength(0);
  bundle_ = inner_.extent <= std::min(room, kMostGroups)
                ? inner_.extent
                : std::clamp(room / least * least, least, kMostGroups);
  bundles_ = CeilDiv(inner_.extent, bundle_);
}

Window BlockWalker::Pieces() const {
  // Operands 0, 1 and 2 number the outer position, the chunk and the bundle.
  Window pieces;
  pieces.Append({outer_.size(), {1}});
  pieces.Append({chunks_, {0, 1}});
  pieces.Append({bundles_, {0, 0, 1}});
  return pieces;
}

int64_t BlockWalker::PiecesIn(int64_t values) const {
  constexpr int64_t kOverhead = 256;
  const int64_t groups = std::max(bundle_, across_ ? kLeastRow : 1);
  return CeilDiv(values, kOverhead + groups * (ChunkLength(0) + 8));
}

void BlockWalker::Walk(const CpuOperands& operands, const Window& tile, bool writes,
                       Visit visit) const {
  alignas(64) std::array<std::array<std::byte, kMostValues * sizeof(float)>, 2> buffers;
  tile.ForEach(0, [&](const Window::Offsets& piece) {
    const int64_t chunk = piece[1];
    const int64_t first = piece[2] * bundle_;
    const int64_t term =
        chunk * (terms_.extent / chunks_) + std::min(chunk, terms_.extent % chunks_);
    Window::Offsets at = OffsetsAt(outer_, piece[0]);
    for (int i = 0; i < Window::kMaxOperands; ++i)
      at[i] += first * inner_.strides[i] + term * terms_.strides[i];
    const Window::Dim groups = {std::min(bundle_, inner_.extent - first), inner_.strides};
    const Window::Dim terms = {ChunkLength(chunk), terms_.strides};
    const Window::Dim& rows = across_ ? terms : groups;
    const Window::Dim& row = across_ ? groups : terms;

    const int64_t length = std::max(row.extent, kLeastRow);
    const auto is_direct = [&](int operand) {
      // Rows that are a multiple of 4096 bytes apart share a cache set, and would evict each other
      // between the steps of a softmax.
      const bool collides =
          is_softmax_ && across_ && rows.extent > 8 && rows.strides[operand] % 4096 == 0;
      return row.strides[operand] == size_ && row.extent == length && !collides;
    };
    // From a tensor to its buffer, or back.
    const auto copy = [&](int operand, const std::byte* from, std::byte* to) {
      Window::Dim outer = {rows.extent, {length * size_, length * size_}};
      Window::Dim inner = {row.extent, {size_, size_}};
      outer.strides[operand] = rows.strides[operand];
      inner.strides[operand] = row.strides[operand];
      Window window;
      window.Append(outer);
      window.Append(inner);
      MoveSimd(window, size_, from, to);
    };
    const std::byte* x = MemoryOf(operands, x_) + at[kX];
    std::byte* y = MemoryOf(operands, y_) + at[kY];
    NormalizationBlock block = {rows.extent, length, x, rows.strides[kX], y, rows.strides[kY]};
    if (!is_direct(kX)) {
      if (row.extent < length) std::memset(buffers[kX].data(), 0, rows.extent * length * size_);
      copy(kX, x, buffers[kX].data());
      block.x = buffers[kX].data();
      block.x_stride = length * size_;
    }
    if (!is_direct(kY)) {
      block.y = buffers[kY].data();
      block.y_stride = length * size_;
    }
    visit({groups.extent, at[kNumber], at[kChannel], chunk, term}, block);
    if (writes && !is_direct(kY)) copy(kY, buffers[kY].data(), y);
  });
}

}  // namespace tensord
