// BufferPool allocates the shared memory of tensors, and reuses it, so that calls in steady state
// map nothing and register nothing with the daemon. A Connection to a local daemon owns one. Any
// thread may allocate, and a block returns on the thread that drops its last tensor.
//
// Blocks are cut by best fit from slabs, each of which is one SharedBuffer. A slab costs a
// descriptor and a mapping, so new slabs get larger as the pool grows.
#ifndef TENSORD_CLIENT_BUFFER_POOL_H_
#define TENSORD_CLIENT_BUFFER_POOL_H_

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "client/shared_buffer.h"
#include "client/tensor.h"
#include "core/mutex.h"

namespace tensord::internal {

class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  // Returns the session whose quotas a new slab must fit. That session's daemon may have gone.
  using CurrentSession = std::function<std::shared_ptr<Session>()>;

  enum class Purpose : uint8_t {
    kArray,  // The caller asked for it. It is zeroed, and counts against the quotas while it lives.
    kRun,    // A result, or the copy of an input. After that run it counts only when it is used.
  };

  explicit BufferPool(CurrentSession session) : session_(std::move(session)) {}

  // The memory comes back to the pool when the tensor's last copy goes.
  StatusOr<Tensor> Allocate(const TensorInfo& info, Purpose purpose);

 private:
  // A slab serves one heap at a time, so that a long-lived array never keeps results pinned. Blocks
  // take whole pages, without which they could not be exported, except in kPackedResults.
  enum Heap : uint8_t { kArrays, kResults, kPackedResults, kHeaps };

  struct Slab {
    std::shared_ptr<const SharedBuffer> buffer;
    Heap heap = kArrays;
    int64_t blocks = 0;
    int64_t untouched = 0;  // From this offset on, the memory is still zero.
    bool reusable = true;   // False once another process or a device may write to a part.
    std::map<int64_t, int64_t> holes = {};  // From offset to size.
  };
  using Slabs = std::list<Slab>;
  struct Hole {
    bool operator<(const Hole& other) const;

    int64_t size;
    const std::byte* address;
    Slabs::iterator slab;
  };
  struct Block {
    Slabs::iterator slab;
    int64_t offset = 0;
    int64_t size = 0;
    bool is_zero = false;
    // A small result that was given a whole page. Once there are many, further ones are packed.
    bool is_padded = false;
  };
  class PooledAllocation;

  StatusOr<Block> Take(int64_t bytes, Purpose purpose) ABSL_LOCKS_EXCLUDED(mutex_);
  std::optional<Block> Reuse(Heap heap, int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Cuts a block from the start of `free`, a range of the slab that is unused and not listed as a
  // hole. The rest of the range becomes a hole.
  Block Cut(Slabs::iterator slab, ByteRange free, int64_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Return(const Block& block, bool reusable) ABSL_LOCKS_EXCLUDED(mutex_);
  void AddHole(Slabs::iterator slab, ByteRange range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  ByteRange RemoveHole(Slabs::iterator slab, int64_t offset) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t SlabSize() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  StatusOr<std::shared_ptr<const SharedBuffer>> NewBuffer(int64_t bytes, int64_t block_size,
                                                          int64_t slab_size)
      ABSL_LOCKS_EXCLUDED(mutex_);

  const CurrentSession session_;
  Mutex mutex_;
  Slabs busy_ ABSL_GUARDED_BY(mutex_);
  Slabs idle_ ABSL_GUARDED_BY(mutex_);  // A bounded number that hold no block, newest first.
  std::array<std::set<Hole>, kHeaps> holes_ ABSL_GUARDED_BY(mutex_);  // Of the busy slabs.
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t idle_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t padded_results_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_BUFFER_POOL_H_
