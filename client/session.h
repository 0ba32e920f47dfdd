#ifndef TENSORD_CLIENT_SESSION_H_
#define TENSORD_CLIENT_SESSION_H_

#include <cstdint>
#include <memory>
#include <string>

#include "client/fork_guard.h"
#include "core/files.h"
#include "core/mutex.h"
#include "core/status.h"
#include "proto/session_protocol.h"

namespace tensord::internal {

// The client's end of the session socket. Thread-safe.
class Session : public std::enable_shared_from_this<Session> {
 public:
  static StatusOr<std::shared_ptr<Session>> Open(const std::string& grpc_socket);

  const std::string& token() const { return token_; }
  // Unique within this process, and never 0.
  uint64_t serial() const { return serial_; }
  // Whether the daemon has gone. It asks the kernel.
  bool closed() const;

  StatusOr<uint64_t> AddBuffer(int memfd);
  void ReleaseBuffer(uint64_t id);
  // Returns the ring's doorbell.
  StatusOr<UniqueFd> AttachRing(uint64_t buffer);

 private:
  struct Answer {
    uint64_t value = 0;
    std::string text;
    UniqueFd fd;
  };

  explicit Session(UniqueFd socket);
  StatusOr<Answer> Ask(session_protocol::Kind kind, uint64_t value = 0, int fd = -1);

  const uint64_t serial_;
  std::string token_;
  Mutex mutex_;
  const ParentOnlyFd socket_;
  // After a lost reply, later ones could not be matched to their requests.
  Status broken_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_SESSION_H_
