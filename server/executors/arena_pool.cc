#include "server/executors/arena_pool.h"

#include <algorithm>
#include <bit>

#include "core/errors.h"

namespace tensord {

StatusOr<ArenaPool::Block> ArenaPool::Take(int64_t bytes) {
  // Pages that are never touched cost nothing.
  constexpr int64_t kLeast = int64_t{64} << 10;
  const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(bytes, kLeast)));
  {
    const MutexLock lock(mutex_);
    if (Shelf& shelf = shelves_[size]; !shelf.blocks.empty()) {
      Block block = std::move(shelf.blocks.back());
      shelf.blocks.pop_back();
      shelf.unused = std::min(shelf.unused, shelf.blocks.size());
      return block;
    }
  }
  TD_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Anonymous(size));
  ++mapped_;
  return std::make_shared<const Mapping>(std::move(mapping));
}

void ArenaPool::Return(Block block) {
  const MutexLock lock(mutex_);
  shelves_[block->size()].blocks.push_back(std::move(block));
}

void ArenaPool::Trim() {
  std::vector<Block> unused;  // Unmapped after the lock is released.
  const MutexLock lock(mutex_);
  for (auto& [size, shelf] : shelves_) {
    const auto end = shelf.blocks.begin() + static_cast<ptrdiff_t>(shelf.unused);
    std::move(shelf.blocks.begin(), end, std::back_inserter(unused));
    shelf.blocks.erase(shelf.blocks.begin(), end);
    shelf.unused = shelf.blocks.size();
  }
}

}  // namespace tensord
