#ifndef TENSORD_CLIENT_ALLOCATION_H_
#define TENSORD_CLIENT_ALLOCATION_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "client/fork_guard.h"
#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord::internal {

class SharedBuffer;

// A block of shared memory, for as long as tensors use it. Thread-safe.
class Allocation {
 public:
  struct Options {
    std::shared_ptr<const SharedBuffer> buffer;  // The allocation takes over one of its pins.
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
    Use(const Allocation& allocation, bool writes);
    Use(Use&& other) noexcept
        : allocation_(std::exchange(other.allocation_, nullptr)),
          buffer_(other.buffer_),
          offset_(other.offset_),
          writes_(other.writes_) {}
    ~Use();

    const SharedBuffer& buffer() const { return *buffer_; }
    int64_t offset() const { return offset_; }

   private:
    const Allocation* allocation_;
    const SharedBuffer* buffer_;
    int64_t offset_;
    bool writes_;
  };

  explicit Allocation(Options options) : options_(std::move(options)) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { Unpin(); }

  std::byte* memory() const;
  // Whether the two are one, or map the same exported memory at different addresses.
  bool Aliases(const Allocation& other) const;
  // A memfd that holds this memory and nothing else. If the buffer holds more, the pages move to a
  // new one, at the same address. `view` must show every element.
  StatusOr<int> Export(const TensorInfo& view) const;

  // Set once a GPU that hangs has been left with it. It is then never used again.
  mutable std::atomic<bool> retired = false;

 protected:
  // Called last. Returns whether nobody else uses the block, so that it may be reused.
  bool Reclaim();

 private:
  Status MovePages() const;
  void Unpin() const;
  const SharedBuffer& buffer() const;

  const Options options_;
  const uint64_t forks_before_ = CountForks();
  mutable std::atomic<bool> pinned_ = true;
  mutable std::atomic<int> writers_ = 0;
  mutable std::atomic<bool> moving_ = false;
  mutable std::atomic<const SharedBuffer*> exported_ = nullptr;
  mutable std::shared_ptr<const SharedBuffer> moved_to_;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_ALLOCATION_H_
