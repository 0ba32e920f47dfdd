// A SharedBuffer is a mapped memfd or dma-buf that a local daemon maps too. The descriptor stays
// open, so that the buffer can be given to the next daemon after a restart. BufferPool's slabs, the
// ring, and imported and exported tensors each have one. Thread-safe.
//
// A pin keeps a buffer registered with the daemon, and a buffer starts with one. With none it may
// be evicted: released from the daemon, so that it does not count against the quotas, until IdIn
// adds it again. Its content stays.
#ifndef TENSORD_CLIENT_SHARED_BUFFER_H_
#define TENSORD_CLIENT_SHARED_BUFFER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "client/session.h"
#include "core/files.h"
#include "core/mutex.h"
#include "core/status.h"

namespace tensord::internal {

class SharedBuffer : public std::enable_shared_from_this<SharedBuffer> {
 public:
  // Zeroed.
  static StatusOr<std::shared_ptr<const SharedBuffer>> Create(int64_t size);
  // The same, added to the session unless its daemon has gone. What the quotas do not allow is
  // refused before any of it is allocated.
  static StatusOr<std::shared_ptr<const SharedBuffer>> CreateIn(Session& session, int64_t size);
  // Maps a copy of `fd`.
  static StatusOr<std::shared_ptr<const SharedBuffer>> Import(int fd);
  // Releases the buffer from every session that it was added to.
  ~SharedBuffer();

  std::byte* data() const { return mapping_.data(); }
  int64_t size() const { return mapping_.size(); }
  int fd() const { return is_dma_buf() ? mapping_.dma_buf() : memfd_.get(); }
  bool is_dma_buf() const { return mapping_.dma_buf() >= 0; }
  bool writable() const { return mapping_.writable(); }
  uint64_t inode() const { return inode_; }
  // Maps `size` bytes of this buffer, from `offset`, over the pages at `address`.
  Status MapOver(std::byte* address, int64_t offset, int64_t size) const;

  void Pin() const;
  void Unpin() const { --pins_; }
  // The daemon's id for the buffer, which is added to the session if it is not there. The caller
  // must hold a pin, and the id is valid for as long as the buffer is pinned.
  StatusOr<uint64_t> IdIn(Session& session) const;

 private:
  SharedBuffer(UniqueFd memfd, Mapping mapping, uint64_t inode)
      : memfd_(std::move(memfd)), mapping_(std::move(mapping)), inode_(inode) {}
  static StatusOr<std::shared_ptr<const SharedBuffer>> Map(UniqueFd memfd);

  // The session's buffers that could be evicted, the least recently used first.
  static std::vector<std::shared_ptr<const SharedBuffer>> Unpinned(Session& session);
  // Evicts buffers of `size` bytes in all, or as many as it can. False if there was none.
  static bool MakeRoom(Session& session, int64_t size);
  // Evicts unpinned buffers beyond a sixteenth of the quota, to leave most of it to the user's
  // other processes.
  static void EvictStale(Session& session);
  bool Evict(Session& session) const ABSL_LOCKS_EXCLUDED(mutex_);
  StatusOr<uint64_t> Add(Session& session, uint64_t reservation) const ABSL_LOCKS_EXCLUDED(mutex_);

  const ForkStamp stamp_;
  const UniqueFd memfd_;
  const Mapping mapping_;
  const uint64_t inode_;
  mutable std::atomic<int64_t> pins_ = 1;
  mutable std::atomic<uint64_t> last_use_ = 0;  // On a clock that ticks when a buffer is made.
  mutable Mutex mutex_;
  struct Added {
    std::weak_ptr<Session> session;
    uint64_t serial;
    uint64_t id;
  };
  mutable std::vector<Added> added_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_SHARED_BUFFER_H_
