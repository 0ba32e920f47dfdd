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
constexpr int64_t kLargestSmall = int64_t{64} << 10;
// Each buffer holds a descriptor, so a size's slabs double from this to 64 times as much.
constexpr int64_t kFirstSlab = int64_t{64} << 10;
constexpr size_t kMostIdleBuffers = 64;

int64_t MostIdleBytes() {
  static const int64_t kBytes = sysconf(_SC_PHYS_PAGES) * PageSize() / 16;
  return kBytes;
}

}  // namespace

StatusOr<std::shared_ptr<const SharedBuffer>> BufferPool::NewBuffer(int64_t size) {
  const auto make = [&]() -> StatusOr<std::shared_ptr<const SharedBuffer>> {
    TD_ASSIGN_OR_RETURN(std::shared_ptr<const SharedBuffer> buffer, SharedBuffer::Create(size));
    TD_RETURN_IF_ERROR(offer_(*buffer));
    return buffer;
  };
  auto buffer = make();
  if (buffer.status().code() != StatusCode::kResourceExhausted) return buffer;
  std::deque<Block> idle;  // They count against the same limits.
  {
    const MutexLock lock(mutex_);
    idle.swap(large_);
    large_bytes_ = 0;
  }
  if (idle.empty()) return buffer;
  idle.clear();
  return make();
}

StatusOr<BufferPool::Block> BufferPool::Take(int64_t bytes) {
  const bool small = bytes <= kLargestSmall;
  const int64_t size =
      small ? static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(bytes, kSmallest)))
            : RoundUp(bytes, PageSize());
  int64_t whole = size;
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
    if (small) whole = kFirstSlab << std::min(slabs_[size], 6);
  }
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<const SharedBuffer> buffer, NewBuffer(whole));
  const MutexLock lock(mutex_);
  if (small) ++slabs_[size];
  for (int64_t offset = whole - size; offset > 0; offset -= size)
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
  struct Returning : Loan {
    Returning(Block taken, BufferPool& from)
        : Loan{taken.buffer.get(), taken.offset},
          block(std::move(taken)),
          lender(from.weak_from_this()) {}
    ~Returning() {
      const std::shared_ptr<BufferPool> alive =
          retired || exported || InForkedChild() ? nullptr : lender.lock();
      if (alive != nullptr) alive->Return(std::move(block));
    }
    Block block;
    std::weak_ptr<BufferPool> lender;
  };
  TD_ASSIGN_OR_RETURN(Block taken, Take(info.total_size()));
  const auto loan = std::make_shared<const Returning>(std::move(taken), *this);
  std::byte* memory = loan->buffer->data() + loan->offset;
  if (zeroed && loan->block.used) std::memset(memory, 0, info.total_size());
  return MakeTensor({.memory = memory, .owner = loan, .loan = loan.get()}, info);
}

}  // namespace tensord::internal
