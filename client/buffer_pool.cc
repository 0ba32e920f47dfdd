#include "client/buffer_pool.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "client/tensor_state.h"
#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "core/errors.h"

namespace tensord::internal {
namespace {

constexpr int64_t kPackedAlignment = 128;  // No two tensors share a cache line.
constexpr int64_t kMostPaddedResults = 4096;
constexpr int64_t kFirstSlab = int64_t{64} << 10;
// Slabs grow past this only in a huge pool, because the call that needs a new slab waits while all
// its pages are allocated.
constexpr int64_t kLargeSlab = int64_t{64} << 20;
constexpr size_t kMostIdleSlabs = 64;

int64_t Page() {
  static const int64_t kBytes = PageSize();
  return kBytes;
}

int64_t MostIdleBytes() {
  static const int64_t kBytes = PhysicalMemory() / 16;
  return kBytes;
}

}  // namespace

class BufferPool::PooledAllocation : public Allocation {
 public:
  PooledAllocation(Options options, const Block& block, BufferPool& pool)
      : Allocation(std::move(options)), block_(block), pool_(pool.weak_from_this()) {}
  ~PooledAllocation() {
    const std::shared_ptr<BufferPool> pool = is_inherited() ? nullptr : pool_.lock();
    if (pool != nullptr) pool->Return(block_, Reclaim());
  }

 private:
  const Block block_;
  const std::weak_ptr<BufferPool> pool_;
};

bool BufferPool::Hole::operator<(const Hole& other) const {
  return size != other.size ? size < other.size : std::less()(address, other.address);
}

void BufferPool::AddHole(Slabs::iterator slab, ByteRange range) {
  slab->holes.emplace(range.begin, range.size());
  holes_[slab->heap].insert({range.size(), slab->buffer->data() + range.begin, slab});
}

ByteRange BufferPool::RemoveHole(Slabs::iterator slab, int64_t offset) {
  const int64_t size = slab->holes.extract(offset).mapped();
  holes_[slab->heap].erase({size, slab->buffer->data() + offset, slab});
  return {offset, offset + size};
}

int64_t BufferPool::SlabSize() const {
  return std::clamp(bytes_ / 16, kFirstSlab, std::max(kLargeSlab, bytes_ / 128));
}

BufferPool::Block BufferPool::Cut(Slabs::iterator slab, ByteRange free, int64_t bytes) {
  TD_DCHECK(bytes > 0 && bytes <= free.size());
  const int64_t size = std::min(
      RoundUp(bytes, slab->heap == kPackedResults ? kPackedAlignment : Page()), free.size());
  if (size < free.size()) AddHole(slab, {free.begin + size, free.end});
  const Block block = {.slab = slab,
                       .offset = free.begin,
                       .size = size,
                       .is_zero = free.begin >= slab->untouched,
                       .is_padded = slab->heap == kResults && bytes <= Page() / 2};
  ++slab->blocks;
  slab->untouched = std::max(slab->untouched, free.begin + size);
  padded_results_ += block.is_padded ? 1 : 0;
  return block;
}

std::optional<BufferPool::Block> BufferPool::Reuse(Heap heap, int64_t bytes) {
  if (const auto hole = holes_[heap].lower_bound({bytes, nullptr, {}});
      hole != holes_[heap].end()) {
    const auto slab = hole->slab;
    return Cut(slab, RemoveHole(slab, hole->address - slab->buffer->data()), bytes);
  }
  const int64_t wanted = std::max(bytes, SlabSize());
  const auto slab = std::ranges::find_if(idle_, [&](const Slab& idle) {
    return idle.buffer->size() >= bytes && idle.buffer->size() / 2 <= wanted;
  });
  if (slab == idle_.end()) return std::nullopt;
  busy_.splice(busy_.end(), idle_, slab);
  idle_bytes_ -= slab->buffer->size();
  slab->heap = heap;
  return Cut(slab, {0, slab->buffer->size()}, bytes);
}

StatusOr<std::shared_ptr<const SharedBuffer>> BufferPool::NewBuffer(int64_t bytes,
                                                                    int64_t block_size,
                                                                    int64_t slab_size) {
  const std::shared_ptr<Session> session = session_();
  // A run needs room in the quota for the whole slab of each of its tensors, so a slab takes at
  // most an eighth of the quota. If the daemon refuses it, smaller ones are tried.
  for (int64_t blocks = std::min(slab_size, session->quota() / 8) / block_size; blocks > 1;
       blocks /= 4) {
    auto buffer = SharedBuffer::CreateIn(*session, blocks * block_size);
    if (buffer.status().code() != StatusCode::kResourceExhausted) return buffer;
  }
  // Of exactly the tensor's size, so that it can be exported as it is.
  auto buffer = SharedBuffer::CreateIn(*session, bytes);
  if (buffer.status().code() != StatusCode::kResourceExhausted) return buffer;
  Slabs idle;  // Dropping the idle slabs frees memory and descriptors for one more try.
  {
    const MutexLock lock(mutex_);
    idle.swap(idle_);
    bytes_ -= std::exchange(idle_bytes_, 0);
  }
  if (idle.empty()) return buffer;
  idle.clear();
  return SharedBuffer::CreateIn(*session, bytes);
}

StatusOr<BufferPool::Block> BufferPool::Take(int64_t bytes, Purpose purpose) {
  Heap heap = purpose == Purpose::kArray ? kArrays : kResults;
  int64_t slab_size = 0;
  {
    const MutexLock lock(mutex_);
    if (heap == kResults && bytes <= Page() / 2 && padded_results_ >= kMostPaddedResults)
      heap = kPackedResults;
    if (const std::optional<Block> block = Reuse(heap, bytes)) {
      block->slab->buffer->Pin();
      return *block;
    }
    slab_size = SlabSize();
  }
  TD_ASSIGN_OR_RETURN(std::shared_ptr<const SharedBuffer> buffer,
                      NewBuffer(bytes, RoundUp(std::min(bytes, slab_size), Page()), slab_size));
  const int64_t size = buffer->size();
  const MutexLock lock(mutex_);
  bytes_ += size;
  return Cut(busy_.insert(busy_.end(), {std::move(buffer), heap}), {0, size}, bytes);
}

void BufferPool::Return(const Block& block, bool reusable) {
  Slabs dropped;  // Released after the lock is.
  const MutexLock lock(mutex_);
  const auto slab = block.slab;
  padded_results_ -= block.is_padded ? 1 : 0;
  slab->reusable = slab->reusable && reusable;
  if (--slab->blocks > 0) {
    if (!reusable) return;
    ByteRange free = {block.offset, block.offset + block.size};
    if (slab->holes.contains(free.end)) free.end = RemoveHole(slab, free.end).end;
    if (const auto after = slab->holes.lower_bound(free.begin); after != slab->holes.begin()) {
      const auto [offset, size] = *std::prev(after);
      if (offset + size == free.begin) free.begin = RemoveHole(slab, offset).begin;
    }
    return AddHole(slab, free);
  }
  while (!slab->holes.empty()) RemoveHole(slab, slab->holes.begin()->first);
  if (slab->reusable && slab->buffer->size() <= MostIdleBytes()) {
    idle_bytes_ += slab->buffer->size();
    idle_.splice(idle_.begin(), busy_, slab);
  } else {
    dropped.splice(dropped.end(), busy_, slab);
  }
  while (idle_.size() > kMostIdleSlabs || idle_bytes_ > MostIdleBytes()) {
    idle_bytes_ -= idle_.back().buffer->size();
    dropped.splice(dropped.end(), idle_, std::prev(idle_.end()));
  }
  for (const Slab& gone : dropped) bytes_ -= gone.buffer->size();
}

StatusOr<Tensor> BufferPool::Allocate(const TensorInfo& info, Purpose purpose) {
  TD_ASSIGN_OR_RETURN(const Block block, Take(std::max<int64_t>(info.total_size(), 1), purpose));
  const auto allocation = std::make_shared<const PooledAllocation>(
      Allocation::Options{.buffer = block.slab->buffer,
                          .offset = block.offset,
                          .size = info.total_size(),
                          .dense_size = std::min(info.dense_size(), info.total_size()),
                          .has_own_pages = block.slab->heap != kPackedResults,
                          .stays_pinned = purpose == Purpose::kArray},
      block, *this);
  if (purpose == Purpose::kArray && !block.is_zero)
    std::memset(allocation->memory(), 0, info.total_size());
  return MakeTensor(
      {.memory = allocation->memory(), .owner = allocation, .allocation = allocation.get()}, info);
}

}  // namespace tensord::internal
