#ifndef TENSORD_CLIENT_LOAN_H_
#define TENSORD_CLIENT_LOAN_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord::internal {

class SharedBuffer;

// A block of shared memory, for as long as tensors use it. Thread-safe.
class Loan {
 public:
  struct Terms {
    std::shared_ptr<const SharedBuffer> buffer;  // The loan takes over one of its pins.
    int64_t offset = 0;
    int64_t size = 0;
    int64_t dense_size = 0;  // Of the tensor that it was made for.
    bool has_own_pages = true;
    // Whether the pin lasts beyond the first run, so that the memory always counts against a quota.
    bool stays_pinned = true;
  };

  // Says where a run finds the memory, and keeps that true while it lives.
  class Use {
   public:
    Use(const Loan& loan, bool writes);
    Use(Use&& other) noexcept
        : loan_(std::exchange(other.loan_, nullptr)),
          buffer_(other.buffer_),
          offset_(other.offset_),
          writes_(other.writes_) {}
    ~Use();

    const SharedBuffer& buffer() const { return *buffer_; }
    int64_t offset() const { return offset_; }

   private:
    const Loan* loan_;
    const SharedBuffer* buffer_;
    int64_t offset_;
    bool writes_;
  };

  explicit Loan(Terms terms) : terms_(std::move(terms)) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { Unpin(); }

  std::byte* memory() const;
  // A memfd that holds this memory and nothing else. If the buffer holds more, the pages move to a
  // new one, at the same address. `view` must show every element.
  StatusOr<int> Export(const TensorInfo& view) const;

  // Set once a GPU that hangs has been left with it. It is then never used again.
  mutable std::atomic<bool> retired = false;

 protected:
  // Ends the loan. Returns whether nobody else can reach the block, so that it may be lent again.
  bool Reclaim();

 private:
  Status MovePages() const;
  void Unpin() const;

  const Terms terms_;
  mutable std::atomic<bool> pinned_ = true;
  mutable std::atomic<int> writers_ = 0;
  mutable std::atomic<bool> moving_ = false;
  mutable std::atomic<const SharedBuffer*> exported_ = nullptr;
  mutable std::shared_ptr<const SharedBuffer> moved_to_;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_LOAN_H_
