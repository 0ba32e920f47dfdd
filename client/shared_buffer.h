#ifndef TENSORD_CLIENT_SHARED_BUFFER_H_
#define TENSORD_CLIENT_SHARED_BUFFER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "client/session.h"
#include "core/files.h"
#include "core/mutex.h"
#include "core/status.h"

namespace tensord::internal {

// A mapped memfd. It stays open, so that it can be given to the next daemon. Thread-safe.
class SharedBuffer {
 public:
  // Zeroed.
  static StatusOr<std::shared_ptr<const SharedBuffer>> Create(int64_t size);
  // Maps a copy of `fd`.
  static StatusOr<std::shared_ptr<const SharedBuffer>> Import(int fd);
  // Has the daemons let go of it.
  ~SharedBuffer();

  std::byte* data() const { return mapping_.data(); }
  int64_t size() const { return mapping_.size(); }
  int fd() const { return memfd_.get(); }
  // Adds it to the session, the first time.
  StatusOr<uint64_t> IdIn(Session& session) const;

 private:
  SharedBuffer(UniqueFd memfd, Mapping mapping)
      : memfd_(std::move(memfd)), mapping_(std::move(mapping)) {}

  const UniqueFd memfd_;
  const Mapping mapping_;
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
