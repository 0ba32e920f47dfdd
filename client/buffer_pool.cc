#include "client/buffer_pool.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "client/tensor_state.h"
#include "core/arithmetic.h"
#include "core/errors.h"

namespace tensord::internal {
namespace {

constexpr int64_t kSmallest = 128;  // No two tensors share a cache line.
constexpr int64_t kLargestSmall = int64_t{16} << 10;
constexpr int64_t kSlab = int64_t{64} << 10;
constexpr size_t kMostIdleBuffers = 64;

int64_t MostIdleBytes() {
  static const int64_t kBytes = sysconf(_SC_PHYS_PAGES) * PageSize() / 16;
  return kBytes;
}

}  // namespace

StatusOr<BufferPool::Block> BufferPool::Take(int64_t bytes) {
  const bool small = bytes <= kLargestSmall;
  const int64_t size =
      small ? static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(bytes, kSmallest)))
            : RoundUp(bytes, PageSize());
  {
    const MutexLock lock(mutex_);
    if (std::vector<Block>* free = small ? &small_[size] : nullptr; small && !free->empty()) {
      Block block = std::move(free->back());
      free->pop_back();
      return block;
    }
    const auto fits = [size](const Block& block) {
      return block.size >= size && block.size / 2 <= size;
    };
    if (const auto found = std::find_if(large_.rbegin(), large_.rend(), fits);
        !small && found != large_.rend()) {
      Block block = std::move(*found);
      large_.erase(std::next(found).base());
      large_bytes_ -= block.size;
      return block;
    }
  }
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<const SharedBuffer> buffer,
                      session_->AddBuffer(small ? kSlab : size));
  const MutexLock lock(mutex_);
  for (int64_t offset = kSlab - size; small && offset > 0; offset -= size)
    small_[size].push_back({buffer, offset, size});
  return Block{buffer, 0, size};
}

void BufferPool::Return(Block block) {
  block.used = true;
  std::vector<Block> dropped;  // Released after the lock is.
  const MutexLock lock(mutex_);
  if (block.size <= kLargestSmall) return small_[block.size].push_back(std::move(block));
  large_bytes_ += block.size;
  large_.push_back(std::move(block));
  while (large_.size() > kMostIdleBuffers || large_bytes_ > MostIdleBytes()) {
    large_bytes_ -= large_.front().size;
    dropped.push_back(std::move(large_.front()));
    large_.pop_front();
  }
}

StatusOr<Tensor> BufferPool::Allocate(const TensorInfo& info, bool zeroed) {
  struct Loan {
    Loan(Block block, std::weak_ptr<BufferPool> pool)
        : block(std::move(block)), pool(std::move(pool)) {}
    ~Loan() {
      const std::shared_ptr<BufferPool> alive = InForkedChild() ? nullptr : pool.lock();
      if (alive != nullptr) alive->Return(std::move(block));
    }
    Block block;
    std::weak_ptr<BufferPool> pool;
  };
  TD_ASSIGN_OR_RETURN(Block taken, Take(info.total_size()));
  const auto loan = std::make_shared<const Loan>(std::move(taken), weak_from_this());
  const Block& block = loan->block;
  std::byte* memory = block.buffer->mapping.data() + block.offset;
  if (zeroed && block.used) std::memset(memory, 0, info.total_size());
  return MakeTensor({.memory = memory,
                     .owner = loan,
                     .session = session_->id(),
                     .buffer = block.buffer->id,
                     .offset = block.offset},
                    info);
}

}  // namespace tensord::internal
