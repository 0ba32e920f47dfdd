// Keeps a forked child away from its parent's connection. The child has none of gRPC's threads, so
// it must not touch the connection; and it must not keep the session's sockets open, or the daemon
// would not notice the parent's death. The client's entry points and destructors check for a fork
// here, from any thread.
#ifndef TENSORD_CLIENT_FORK_GUARD_H_
#define TENSORD_CLIENT_FORK_GUARD_H_

#include <cstdint>

#include "core/files.h"
#include "core/status.h"

namespace tensord::internal {

// Installs the pthread_atfork handlers, once. Must be called before anything is connected.
void WatchForks();
// Whether this process was forked after WatchForks.
bool InForkedChild();
// FailedPrecondition in such a process.
Status CheckNotForked();
// How often this process has forked after WatchForks.
uint64_t CountForks();

// A descriptor that a forked child closes.
class ParentOnlyFd {
 public:
  explicit ParentOnlyFd(UniqueFd fd);
  ParentOnlyFd(const ParentOnlyFd&) = delete;
  ParentOnlyFd& operator=(const ParentOnlyFd&) = delete;
  ~ParentOnlyFd();

  int get() const { return fd_.get(); }

 private:
  UniqueFd fd_;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_FORK_GUARD_H_
