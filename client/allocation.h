// An Allocation is the block of a SharedBuffer that a tensor and its views lie in, and it lives as
// long as they do. BufferPool and Tensor::Import make one. PendingCall holds a Use of it for the
// length of a run, and Tensor::Export may move its pages to a memfd of their own. Thread-safe.
//
// shared_buffer.h explains pins.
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

class Allocation {
 public:
  struct Options {
    std::shared_ptr<const SharedBuffer> buffer;  // The allocation takes over one of its pins.
    int64_t offset = 0;
    int64_t size = 0;
    int64_t dense_size = 0;     // The bytes in the elements of the tensor that it was made for.
    bool has_own_pages = true;  // False if other blocks may lie in the same pages.
    // Whether the pin lasts beyond the first run, so that the memory always counts against a quota.
    bool stays_pinned = true;
  };

  // The buffer and the offset at which the daemon finds the memory during one run. While a Use
  // lives, that buffer stays pinned; if the run writes, Export does not move the pages.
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

  // Holds a dma-buf for the CPU while it lives, whether this process or the daemon does the work.
  // It is null for other memory.
  using CpuAccess = std::shared_ptr<void>;
  static StatusOr<CpuAccess> AccessByCpu(const Allocation* allocation);

  explicit Allocation(Options options) : options_(std::move(options)) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { Unpin(); }

  std::byte* memory() const;
  bool is_dma_buf() const;
  // Whether an ancestor of this process made it. A run must then use a copy.
  bool is_inherited() const { return stamp_.is_inherited(); }
  // Whether the two are the same allocation, or map the same exported memfd at different addresses.
  bool Aliases(const Allocation& other) const;
  // Returns a memfd that holds this memory and nothing else. If the buffer holds more, the pages
  // move to a new memfd, which is mapped at the same address. `view` must cover every element of
  // the original tensor, since the receiver can reach them all.
  StatusOr<int> Export(const TensorInfo& view) const;

  // Set when a run ends with DataLoss: a GPU that hangs may still write to this memory, so it is
  // never used again.
  mutable std::atomic<bool> retired = false;

 protected:
  // For a subclass's destructor. Undoes any move of the pages, and returns whether no other process
  // or device can still reach the block, so that it may be reused.
  bool Reclaim();

 private:
  Status MovePages() const;
  void Unpin() const;
  const SharedBuffer& buffer() const;

  const Options options_;
  const ForkStamp stamp_;
  mutable std::atomic<bool> pinned_ = true;
  mutable std::atomic<int> writers_ = 0;
  mutable std::atomic<bool> moving_ = false;
  mutable std::atomic<const SharedBuffer*> exported_ = nullptr;
  mutable std::shared_ptr<const SharedBuffer> moved_to_;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_ALLOCATION_H_
