#ifndef TENSORD_SERVER_EXECUTORS_ARENA_POOL_H_
#define TENSORD_SERVER_EXECUTORS_ARENA_POOL_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/files.h"
#include "core/mutex.h"
#include "core/status.h"

namespace tensord {

// Blocks of memory for runs' temporaries, reused so that a run in steady state maps nothing.
// Thread-safe.
class ArenaPool {
 public:
  using Block = std::shared_ptr<const Mapping>;

  // A block of at least `bytes`, with any content.
  StatusOr<Block> Take(int64_t bytes);
  void Return(Block block);
  // Frees the blocks that are not in use.
  void Trim();

  // How many blocks were ever mapped.
  int64_t mapped() const { return mapped_; }

 private:
  std::atomic<int64_t> mapped_ = 0;
  Mutex mutex_;
  std::vector<Block> free_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_ARENA_POOL_H_
