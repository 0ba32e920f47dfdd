#ifndef TENSORD_CLIENT_SHARED_BUFFER_H_
#define TENSORD_CLIENT_SHARED_BUFFER_H_

#include <cstdint>
#include <memory>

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
  // Has the daemon let go of it.
  ~SharedBuffer();

  std::byte* data() const { return mapping_.data(); }
  // Adds it to the session, unless that is where it was last added.
  StatusOr<uint64_t> IdIn(Session& session) const;

 private:
  SharedBuffer(UniqueFd memfd, Mapping mapping)
      : memfd_(std::move(memfd)), mapping_(std::move(mapping)) {}

  const UniqueFd memfd_;
  const Mapping mapping_;
  mutable Mutex mutex_;
  mutable std::weak_ptr<Session> session_ ABSL_GUARDED_BY(mutex_);
  mutable uint64_t session_serial_ ABSL_GUARDED_BY(mutex_) = 0;
  mutable uint64_t id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_SHARED_BUFFER_H_
