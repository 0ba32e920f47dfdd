// ArenaLayout lays out buffers in one block of memory, and reuses the space of those that have been
// freed. It hands out offsets, not memory, by best fit in logarithmic time. Memory planning uses it
// for a graph's temporaries, and partitioning for the values that pass between partitions. An
// instance is for one thread.
#ifndef TENSORD_COMPILER_ARENA_H_
#define TENSORD_COMPILER_ARENA_H_

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace tensord {

class ArenaLayout {
 public:
  static constexpr int64_t kAlignment = 128;

  int64_t Allocate(int64_t bytes);
  // Takes back a range that Allocate gave.
  void Free(int64_t offset, int64_t bytes);
  // How large the block must be.
  int64_t size() const { return size_; }

 private:
  void AddGap(int64_t offset, int64_t bytes);
  void RemoveGap(int64_t offset, int64_t bytes);

  int64_t size_ = 0;
  std::map<int64_t, int64_t> gaps_;                // Offset to size.
  std::set<std::pair<int64_t, int64_t>> by_size_;  // Size and offset.
};

}  // namespace tensord

#endif  // TENSORD_COMPILER_ARENA_H_
