#include "client/loan.h"

#include <algorithm>
#include <cstring>

#include "client/shared_buffer.h"
#include "core/errors.h"
#include "core/mutex.h"
#include "core/overlap.h"

namespace tensord::internal {
namespace {

// Held while any loan's pages move.
Mutex& MoveMutex() {
  static auto* const kMutex = new Mutex;
  return *kMutex;
}

// How many different bytes the elements have, or 0 if they overlap other than by broadcasting.
int64_t BytesShown(const TensorInfo& view) {
  Shape shape = view.shape();
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides()[axis] == 0) shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  const StatusOr<TensorInfo> once = view.Crop({std::vector<int64_t>(view.rank()), shape});
  return once.ok() && !OverlapsItself(*once) ? once->dense_size() : 0;
}

}  // namespace

Loan::Use::Use(const Loan& loan, bool writes) : loan_(&loan), writes_(writes) {
  if (writes) {
    // Either a move sees this writer and does not begin, or this sees the move and waits for it.
    // A reader needs neither: the old pages keep their content for as long as the loan.
    ++loan.writers_;
    if (loan.moving_) {
      const MutexLock moved(MoveMutex());
    }
  }
  const SharedBuffer* exported = loan.exported_;
  buffer_ = exported != nullptr ? exported : loan.terms_.buffer.get();
  offset_ = exported != nullptr ? 0 : loan.terms_.offset;
  buffer_->Pin();
}

Loan::Use::~Use() {
  if (loan_ == nullptr) return;
  buffer_->Unpin();
  if (writes_) --loan_->writers_;
  if (!loan_->terms_.stays_pinned) loan_->Unpin();
}

std::byte* Loan::memory() const { return terms_.buffer->data() + terms_.offset; }

void Loan::Unpin() const {
  if (pinned_.exchange(false)) terms_.buffer->Unpin();
}

StatusOr<int> Loan::Export(const TensorInfo& view) const {
  if (retired)
    return Status(StatusCode::kFailedPrecondition, "its memory was retired after a DATA_LOSS");
  if (BytesShown(view) < terms_.dense_size) {
    return InvalidArgument(
        "%s is part of an array of %d bytes, all of which the receiver would reach; share the "
        "whole array and take the part there, or share a copy of the part",
        view.ToString(), terms_.dense_size);
  }
  if (terms_.size == terms_.buffer->size()) exported_ = terms_.buffer.get();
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

Status Loan::MovePages() const {
  if (!terms_.has_own_pages) {
    return {StatusCode::kFailedPrecondition,
            "this result lies in a page with others, because the process keeps thousands of small "
            "ones; share a copy of it"};
  }
  if (writers_ > 0)
    return {StatusCode::kFailedPrecondition, "a run is writing to it; wait for that run first"};
  TD_ASSIGN_OR_RETURN(std::shared_ptr<const SharedBuffer> own,
                      SharedBuffer::Create(std::max<int64_t>(terms_.size, 1)));
  std::memcpy(own->data(), memory(), terms_.size);
  TD_RETURN_IF_ERROR(own->MapOver(memory(), 0, own->size()));
  moved_to_ = std::move(own);
  exported_ = moved_to_.get();
  Unpin();
  return {};
}

bool Loan::Reclaim() {
  Unpin();
  if (retired) return false;
  if (moved_to_ == nullptr) return exported_ == nullptr;
  return terms_.buffer->MapOver(memory(), terms_.offset, moved_to_->size()).ok();
}

}  // namespace tensord::internal
