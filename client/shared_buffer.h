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

// A mapped memfd. It stays open, so that it can be given to the next daemon. Thread-safe.
//
// A buffer starts with one pin. While it has none it may be evicted: taken back from a daemon, so
// that it does not count against the quotas, until IdIn adds it again.
class SharedBuffer : public std::enable_shared_from_this<SharedBuffer> {
 public:
  // Zeroed.
  static StatusOr<std::shared_ptr<const SharedBuffer>> Create(int64_t size);
  // The same, added to the session unless its daemon has gone. What the quotas do not allow is
  // refused before any of it is allocated.
  static StatusOr<std::shared_ptr<const SharedBuffer>> CreateIn(Session& session, int64_t size);
  // Maps a copy of `fd`.
  static StatusOr<std::shared_ptr<const SharedBuffer>> Import(int fd);
  // Has the daemons let go of it.
  ~SharedBuffer();

  std::byte* data() const { return mapping_.data(); }
  int64_t size() const { return mapping_.size(); }
  int fd() const { return memfd_.get(); }
  uint64_t inode() const { return inode_; }
  // Puts its pages from `offset` in the place of those at `address`.
  Status MapOver(std::byte* address, int64_t offset, int64_t size) const;

  void Pin() const;
  void Unpin() const { --pins_; }
  // Adds it to the session if it is not there. The id is good for as long as the buffer is pinned.
  StatusOr<uint64_t> IdIn(Session& session) const;

 private:
  SharedBuffer(UniqueFd memfd, Mapping mapping, uint64_t inode)
      : memfd_(std::move(memfd)), mapping_(std::move(mapping)), inode_(inode) {}
  static StatusOr<std::shared_ptr<const SharedBuffer>> Map(UniqueFd memfd);

  // Those that the session could give up, the least recently used first.
  static std::vector<std::shared_ptr<const SharedBuffer>> Unpinned(Session& session);
  // Evicts buffers of `size` bytes in all, or as many as it can. False if there was none.
  static bool MakeRoom(Session& session, int64_t size);
  // Leaves most of the quota to the user's other processes.
  static void EvictStale(Session& session);
  bool Evict(Session& session) const ABSL_LOCKS_EXCLUDED(mutex_);
  StatusOr<uint64_t> Add(Session& session, uint64_t reservation) const ABSL_LOCKS_EXCLUDED(mutex_);

  const UniqueFd memfd_;
  const Mapping mapping_;
  const uint64_t inode_;
  mutable std::atomic<int64_t> pins_ = 1;
  mutable std::atomic<uint64_t> last_use_ = 0;  // How many buffers had been made by then.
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
