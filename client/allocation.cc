#include "client/allocation.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "client/shared_buffer.h"
#include "core/dma_buf.h"
#include "core/errors.h"
#include "core/mutex.h"
#include "core/overlap.h"

namespace tensord::internal {
namespace {

// This process's accesses to one dma-buf. They share one pair of ioctls, each of which works on the
// caches of the whole buffer, and could discard what another access has written.
struct Accesses {
  const ForkStamp stamp;
  Mutex mutex;
  int count ABSL_GUARDED_BY(mutex) = 0;
  bool may_write ABSL_GUARDED_BY(mutex) = false;
};

std::shared_ptr<Accesses> AccessesOf(uint64_t identity) {
  const MutexLock lock(ForkMutex());
  static auto& all = *new std::map<uint64_t, std::weak_ptr<Accesses>>;
  std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Accesses> own = all[identity].lock();
  if (own == nullptr || own->stamp.is_inherited())
    all[identity] = own = std::make_shared<Accesses>();
  return own;
}

// How many distinct bytes the view's elements occupy, or 0 if they overlap other than by
// broadcasting.
int64_t BytesShown(const TensorInfo& view) {
  Shape shape = view.shape();
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides()[axis] == 0) shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  const StatusOr<TensorInfo> once = view.Crop({std::vector<int64_t>(view.rank()), shape});
  return once.ok() && !OverlapsItself(*once) ? once->dense_size() : 0;
}

}  // namespace

Allocation::Use::Use(const Allocation& allocation, bool writes)
    : allocation_(&allocation), writes_(writes) {
  if (writes) {
    // Either Export sees this writer and refuses to move the pages, or this writer sees `moving_`
    // and waits for the move to end. A reader needs neither: the old pages keep their content for
    // as long as the allocation lives.
    ++allocation.writers_;
    if (allocation.moving_) {
      const MutexLock moved(ForkMutex());
    }
  }
  const SharedBuffer* exported = allocation.exported_;
  buffer_ = exported != nullptr ? exported : allocation.options_.buffer.get();
  offset_ = exported != nullptr ? 0 : allocation.options_.offset;
  buffer_->Pin();
}

Allocation::Use::~Use() {
  if (allocation_ == nullptr) return;
  buffer_->Unpin();
  if (writes_) --allocation_->writers_;
  if (!allocation_->options_.stays_pinned) allocation_->Unpin();
}

StatusOr<Allocation::CpuAccess> Allocation::AccessByCpu(const Allocation* allocation) {
  if (allocation == nullptr || !allocation->is_dma_buf()) return CpuAccess();
  const std::shared_ptr<const SharedBuffer>& buffer = allocation->options_.buffer;
  const std::shared_ptr<Accesses> accesses = AccessesOf(buffer->inode());
  {
    const MutexLock lock(accesses->mutex);
    if (accesses->count == 0) TD_RETURN_IF_ERROR(BeginCpuAccess(buffer->fd(), buffer->writable()));
    ++accesses->count;
    accesses->may_write = accesses->may_write || buffer->writable();
  }
  return CpuAccess(accesses.get(), [accesses, buffer](void* /*unused*/) {
    const MutexLock lock(accesses->mutex);
    if (--accesses->count == 0)
      EndCpuAccess(buffer->fd(), std::exchange(accesses->may_write, false));
  });
}

bool Allocation::is_dma_buf() const { return options_.buffer->is_dma_buf(); }

std::byte* Allocation::memory() const { return options_.buffer->data() + options_.offset; }

const SharedBuffer& Allocation::buffer() const {
  const SharedBuffer* exported = exported_;
  return exported != nullptr ? *exported : *options_.buffer;
}

bool Allocation::Aliases(const Allocation& other) const {
  return this == &other ||
         (&buffer() != &other.buffer() && buffer().inode() == other.buffer().inode());
}

void Allocation::Unpin() const {
  if (pinned_.exchange(false)) options_.buffer->Unpin();
}

StatusOr<int> Allocation::Export(const TensorInfo& view) const {
  if (retired)
    return Status(StatusCode::kFailedPrecondition, "its memory was retired after a DATA_LOSS");
  if (BytesShown(view) < options_.dense_size) {
    return InvalidArgument(
        "%s is part of an array of %d bytes, all of which the receiver would reach; share the "
        "whole array and take the part there, or share a copy of the part",
        view.ToString(), options_.dense_size);
  }
  if (options_.size == options_.buffer->size()) exported_ = options_.buffer.get();
  if (exported_ == nullptr) {
    if (is_inherited()) {  // The parent would keep the old pages.
      return Status(
          StatusCode::kFailedPrecondition,
          "it belongs to the process that forked this one; share it there, or share a copy");
    }
    const MutexLock lock(ForkMutex());
    moving_ = true;
    const Status moved = exported_ == nullptr ? MovePages() : Status();
    moving_ = false;
    TD_RETURN_IF_ERROR(moved);
  }
  return exported_.load()->fd();
}

Status Allocation::MovePages() const {
  if (!options_.has_own_pages) {
    return {StatusCode::kFailedPrecondition,
            "this result lies in a page with others, because the process keeps thousands of small "
            "ones; share a copy of it"};
  }
  if (writers_ > 0)
    return {StatusCode::kFailedPrecondition, "a run is writing to it; wait for that run first"};
  TD_ASSIGN_OR_RETURN(std::shared_ptr<const SharedBuffer> own,
                      SharedBuffer::Create(std::max<int64_t>(options_.size, 1)));
  std::memcpy(own->data(), memory(), options_.size);
  TD_RETURN_IF_ERROR(own->MapOver(memory(), 0, own->size()));
  moved_to_ = std::move(own);
  exported_ = moved_to_.get();
  Unpin();
  return {};
}

bool Allocation::Reclaim() {
  Unpin();
  const bool is_private =
      moved_to_ == nullptr
          ? exported_ == nullptr
          : options_.buffer->MapOver(memory(), options_.offset, moved_to_->size()).ok();
  // A child that was forked meanwhile has the tensor too, in the same pages.
  return is_private && !retired && !stamp_.has_forked();
}

}  // namespace tensord::internal
