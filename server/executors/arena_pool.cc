#include "server/executors/arena_pool.h"

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace tensord {

StatusOr<ArenaPool::Block> ArenaPool::Take(int64_t bytes) {
  // Eight size classes for each power of two, so that a block is little larger than what its user's
  // quota is charged.
  constexpr int64_t kLeast = int64_t{64} << 10;
  const auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(bytes / 8));
  const int64_t size = RoundUp(std::max(bytes, kLeast), std::max(step, kLeast));
  constexpr int64_t kMostRatio = 16;
  {
    std::vector<FreeList> dropped;  // Unmapped after the lock is released.
    const MutexLock lock(mutex_);
    for (auto at = free_lists_.lower_bound(size); at != free_lists_.end(); ++at) {
      auto& [own_size, list] = *at;
      const int64_t excess = own_size - size;
      if (own_size / kMostRatio > size || (excess > 0 && excess > most_idle_bytes_ - excess_))
        break;
      if (list.blocks.empty()) continue;
      Block block = std::move(list.blocks.back());
      list.blocks.pop_back();
      list.unused = std::min(list.unused, list.blocks.size());
      idle_bytes_ -= own_size;
      if (excess > 0) excess_ += excesses_[block.get()] = excess;
      return block;
    }
    const bool drops_all = idle_bytes_ > most_idle_bytes_;
    for (auto& [own_size, list] : free_lists_) {
      if (!drops_all && (own_size > size || own_size < size / kMostRatio)) continue;
      idle_bytes_ -= own_size * std::ssize(list.blocks);
      dropped.push_back(std::exchange(list, {}));
    }
  }
  TD_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Anonymous(size));
  ++mapped_;
  return std::make_shared<const Mapping>(std::move(mapping));
}

void ArenaPool::Return(Block block) {
  const MutexLock lock(mutex_);
  if (const auto excess = excesses_.extract(block.get())) excess_ -= excess.mapped();
  idle_bytes_ += block->size();
  free_lists_[block->size()].blocks.push_back(std::move(block));
}

void ArenaPool::Clear() {
  std::map<int64_t, FreeList> dropped;  // Unmapped after the lock is released.
  const MutexLock lock(mutex_);
  dropped.swap(free_lists_);
  idle_bytes_ = 0;
}

void ArenaPool::Trim() {
  std::vector<Block> unused;  // Unmapped after the lock is released.
  const MutexLock lock(mutex_);
  for (auto& [size, list] : free_lists_) {
    const auto end = list.blocks.begin() + static_cast<ptrdiff_t>(list.unused);
    std::move(list.blocks.begin(), end, std::back_inserter(unused));
    idle_bytes_ -= size * static_cast<int64_t>(list.unused);
    list.blocks.erase(list.blocks.begin(), end);
    list.unused = list.blocks.size();
  }
}

}  // namespace tensord
