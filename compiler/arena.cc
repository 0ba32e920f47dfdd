#include "compiler/arena.h"

#include "core/arithmetic.h"
#include "core/dcheck.h"

namespace tensord {

int64_t ArenaLayout::Allocate(int64_t bytes) {
  if (bytes == 0) return 0;
  bytes = RoundUp(bytes, kAlignment);
  if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
    const auto [room, offset] = *fit;
    RemoveGap(offset, room);
    if (room > bytes) AddGap(offset + bytes, room - bytes);
    return offset;
  }
  int64_t offset = size_;
  if (!gaps_.empty()) {
    const auto [start, room] = *gaps_.rbegin();
    if (start + room == size_) {
      RemoveGap(start, room);
      offset = start;
    }
  }
  size_ = offset + bytes;
  return offset;
}

void ArenaLayout::Free(int64_t offset, int64_t bytes) {
  TD_DCHECK(bytes == 0 || (offset >= 0 && offset + bytes <= size_));
  if (bytes == 0) return;
  bytes = RoundUp(bytes, kAlignment);
  if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) {
    const auto [start, room] = *after;
    RemoveGap(start, room);
    bytes += room;
  }
  if (const auto next = gaps_.lower_bound(offset); next != gaps_.begin()) {
    const auto [start, room] = *std::prev(next);
    if (start + room == offset) {
      RemoveGap(start, room);
      offset = start;
      bytes += room;
    }
  }
  AddGap(offset, bytes);
}

void ArenaLayout::AddGap(int64_t offset, int64_t bytes) {
  gaps_[offset] = bytes;
  by_size_.emplace(bytes, offset);
}

void ArenaLayout::RemoveGap(int64_t offset, int64_t bytes) {
  gaps_.erase(offset);
  by_size_.erase({bytes, offset});
}

}  // namespace tensord
