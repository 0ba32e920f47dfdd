#ifndef TENSORD_CLIENT_BUFFER_POOL_H_
#define TENSORD_CLIENT_BUFFER_POOL_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "client/shared_buffer.h"
#include "client/tensor.h"
#include "core/mutex.h"

namespace tensord::internal {

// Shared memory for tensors, reused so that calls in steady state register and map nothing.
// Thread-safe.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  // Offers a new buffer to the daemon, which may refuse it.
  using Offer = std::function<Status(const SharedBuffer&)>;

  explicit BufferPool(Offer offer) : offer_(std::move(offer)) {}

  // The memory comes back to the pool when the tensor's last copy goes.
  StatusOr<Tensor> Allocate(const TensorInfo& info, bool zeroed);

 private:
  struct Block {
    std::shared_ptr<const SharedBuffer> buffer;
    int64_t offset = 0;
    int64_t size = 0;
    bool used = false;
  };

  StatusOr<std::shared_ptr<const SharedBuffer>> NewBuffer(int64_t size) ABSL_LOCKS_EXCLUDED(mutex_);
  StatusOr<Block> Take(int64_t bytes);
  void Return(Block block);

  const Offer offer_;
  Mutex mutex_;
  // Small blocks are cut from slabs, which are kept.
  std::map<int64_t, std::vector<Block>> small_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, int> slabs_ ABSL_GUARDED_BY(mutex_);  // How many, for each size of block.
  // Large ones are whole buffers, of which a bounded number wait here, oldest first.
  std::deque<Block> large_ ABSL_GUARDED_BY(mutex_);
  int64_t large_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_BUFFER_POOL_H_
