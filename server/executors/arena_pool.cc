#include "server/executors/arena_pool.h"

#include <algorithm>

#include "core/errors.h"

namespace tensord {

StatusOr<ArenaPool::Block> ArenaPool::Take(int64_t bytes) {
  Block too_small;  // Unmapped after the lock is released.
  {
    const MutexLock lock(mutex_);
    // The smallest that fits, or else the largest.
    const auto best = std::ranges::min_element(free_, {}, [bytes](const Block& block) {
      return std::pair(block->size() < bytes, std::abs(block->size() - bytes));
    });
    if (best != free_.end()) {
      Block block = std::move(*best);
      free_.erase(best);
      if (block->size() >= bytes) return block;
      // It is replaced, so there are never more blocks than were once in use together.
      too_small = std::move(block);
    }
  }
  constexpr int64_t kLeast = int64_t{64} << 10;
  TD_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Anonymous(std::max(bytes + bytes / 8, kLeast)));
  ++mapped_;
  return std::make_shared<const Mapping>(std::move(mapping));
}

void ArenaPool::Return(Block block) {
  const MutexLock lock(mutex_);
  free_.push_back(std::move(block));
}

void ArenaPool::Trim() {
  std::vector<Block> unused;
  const MutexLock lock(mutex_);
  unused.swap(free_);
}

}  // namespace tensord
