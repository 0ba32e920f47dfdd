// A pool of memory blocks for runs' temporaries and for tensors sent inside gRPC messages, so that
// a run in steady state needs no mmap. The scheduler owns it and trims it from its timer thread;
// jobs and RunCall take and return blocks on their own threads. Thread-safe.
#ifndef TENSORD_SERVER_EXECUTORS_ARENA_POOL_H_
#define TENSORD_SERVER_EXECUTORS_ARENA_POOL_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "core/files.h"
#include "core/mutex.h"
#include "core/status.h"

namespace tensord {

class ArenaPool {
 public:
  using Block = std::shared_ptr<const Mapping>;

  // If a new block must be mapped while the idle ones exceed `most_idle_bytes`, those are all freed
  // first.
  explicit ArenaPool(int64_t most_idle_bytes = INT64_MAX) : most_idle_bytes_(most_idle_bytes) {}

  // A block of at least `bytes`, with any content. An idle block serves much smaller runs too, and
  // a new one replaces those that it can stand in for, so that changing shapes pile nothing up.
  StatusOr<Block> Take(int64_t bytes);
  void Return(Block block);
  // Frees the blocks that have not been used since the last call.
  void Trim();
  // Frees every idle block.
  void Clear();

  // How many blocks were ever mapped.
  int64_t mapped() const { return mapped_; }

 private:
  struct FreeList {
    std::vector<Block> blocks;  // The most recently used last.
    size_t unused = 0;  // How many blocks at the front have not been taken since the last Trim.
  };

  const int64_t most_idle_bytes_;
  std::atomic<int64_t> mapped_ = 0;
  Mutex mutex_;
  std::map<int64_t, FreeList> free_lists_ ABSL_GUARDED_BY(mutex_);  // By size.
  int64_t idle_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // By how much the blocks in use are larger than was asked for, and paid for: each, and in all.
  std::map<const Mapping*, int64_t> excesses_ ABSL_GUARDED_BY(mutex_);
  int64_t excess_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_ARENA_POOL_H_
