#ifndef TENSORD_CLIENT_BUFFER_POOL_H_
#define TENSORD_CLIENT_BUFFER_POOL_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "client/session.h"
#include "client/tensor.h"
#include "core/mutex.h"

namespace tensord::internal {

// Shared memory for tensors, reused so that calls in steady state register and map nothing.
// Thread-safe.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  explicit BufferPool(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  // The memory comes back to the pool when the tensor's last copy goes.
  StatusOr<Tensor> Allocate(const TensorInfo& info, bool zeroed);

 private:
  struct Block {
    std::shared_ptr<const SharedBuffer> buffer;
    int64_t offset = 0;
    int64_t size = 0;
    bool used = false;
  };

  StatusOr<Block> Take(int64_t bytes);
  void Return(Block block);

  const std::shared_ptr<Session> session_;
  Mutex mutex_;
  // Small blocks are cut from slabs, which are kept.
  std::map<int64_t, std::vector<Block>> small_ ABSL_GUARDED_BY(mutex_);
  // Large ones are whole buffers, of which a bounded number wait here, oldest first.
  std::deque<Block> large_ ABSL_GUARDED_BY(mutex_);
  int64_t large_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_BUFFER_POOL_H_
