// The client's end of the session socket (proto/session_protocol.h), which passes descriptors to
// and from a local daemon, as gRPC cannot. A Channel opens one; SharedBuffer registers memory
// through it, RingClient attaches the ring, and LocalCalls gets its sockets. Thread-safe: requests
// go one at a time, and each blocks until the daemon replies.
#ifndef TENSORD_CLIENT_SESSION_H_
#define TENSORD_CLIENT_SESSION_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/fork_guard.h"
#include "core/files.h"
#include "core/mutex.h"
#include "core/status.h"
#include "proto/session_protocol.h"

namespace tensord::internal {

class SharedBuffer;

class Session : public std::enable_shared_from_this<Session> {
 public:
  static constexpr std::chrono::seconds kTimeout{30};

  // DeadlineExceeded if the daemon does not greet it within `timeout`.
  static StatusOr<std::shared_ptr<Session>> Open(const std::string& grpc_socket,
                                                 std::chrono::nanoseconds timeout = kTimeout);

  const std::string& token() const { return token_; }
  // Unique within this process, and never 0.
  uint64_t serial() const { return serial_; }
  // Whether the daemon has gone. It asks the kernel.
  bool closed() const;

  // The most bytes that this user's buffers may have together.
  int64_t quota() const { return quota_; }

  // Reserves quota for a buffer before it is allocated. The reservation lasts until its id, which
  // this returns, is given to AddBuffer or ReleaseBuffer. The id is 0 if the daemon does not
  // support reservations.
  StatusOr<uint64_t> Reserve(int64_t size);
  StatusOr<uint64_t> AddBuffer(const SharedBuffer& buffer, uint64_t reservation);
  void ReleaseBuffer(uint64_t id);
  // The buffers that have been added and not released.
  std::vector<std::shared_ptr<const SharedBuffer>> Buffers();
  // Whether a buffer has ever been evicted, so that this process may hold memory that no quota
  // counts.
  bool has_evicted() const { return has_evicted_; }
  void set_has_evicted() { has_evicted_ = true; }
  // Returns the ring's doorbell.
  StatusOr<UniqueFd> AttachRing(uint64_t buffer);

  struct CallSocketEnd {
    UniqueFd fd;
    bool lasts = false;  // Whether it may be kept between calls.
  };
  StatusOr<CallSocketEnd> OpenCallSocket();
  // Asks the daemon to stop the run with this tag, and returns whether it had one.
  StatusOr<bool> Cancel(uint64_t tag);

 private:
  struct Answer {
    uint64_t value = 0;
    std::string text;
    UniqueFd fd;
  };

  explicit Session(UniqueFd socket);
  StatusOr<Answer> Ask(session_protocol::Kind kind, uint64_t value = 0, int fd = -1,
                       std::chrono::nanoseconds timeout = kTimeout);

  const uint64_t serial_;
  std::string token_;
  int64_t quota_ = INT64_MAX;
  std::atomic<bool> has_evicted_ = false;
  Mutex buffers_mutex_;
  std::map<uint64_t, std::weak_ptr<const SharedBuffer>> buffers_ ABSL_GUARDED_BY(buffers_mutex_);
  Mutex mutex_;
  const ParentOnlyFd socket_;
  // Set for good when a reply is lost, since later ones could not be matched to their requests.
  Status broken_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_SESSION_H_
