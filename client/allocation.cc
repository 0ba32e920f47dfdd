#include "client/allocation.h"

#include <algorithm>
#include <cstring>

#include "client/shared_buffer.h"
#include "core/errors.h"
#include "core/mutex.h"
#include "core/overlap.h"

namespace tensord::internal {
namespace {

// Held while any allocation's pages move.
Mutex& MoveMutex() {
  static auto* const kMutex = new Mutex;
  return *kMutex;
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
      const MutexLock moved(MoveMutex());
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
    TD_RETURN_IF_ERROR(CheckNotForked());  // The parent would keep the old pages.
    const MutexLock lock(MoveMutex());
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
  return is_private && !retired && CountForks() == forks_before_;
}

}  // namespace tensord::internal
