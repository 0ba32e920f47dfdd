// Keeps a forked child away from its parent's connections. The child has none of the threads that
// may hold their locks, so it must not touch them; and it must not keep their sockets open, or the
// daemon would not notice the parent's death. It makes connections of its own instead. The client's
// entry points and destructors check for a fork here, from any thread.
#ifndef TENSORD_CLIENT_FORK_GUARD_H_
#define TENSORD_CLIENT_FORK_GUARD_H_

#include <cstdint>

#include "core/files.h"
#include "core/mutex.h"

namespace tensord::internal {

// Remembers the process that made it.
class ForkStamp {
 public:
  ForkStamp();

  // Whether it was made in an ancestor of this process.
  bool is_inherited() const;
  // Whether there has been a fork since it was made, so that two processes have it.
  bool has_forked() const;

 private:
  uint32_t generation_;
  uint32_t forks_;
};

// No thread holds it during a fork, so it can guard what a child goes on using. Neither make nor
// destroy a ParentOnlyFd under it.
Mutex& ForkMutex();

// A descriptor that a forked child closes.
class ParentOnlyFd {
 public:
  explicit ParentOnlyFd(UniqueFd fd);
  ParentOnlyFd(const ParentOnlyFd&) = delete;
  ParentOnlyFd& operator=(const ParentOnlyFd&) = delete;
  ~ParentOnlyFd();

  int get() const { return fd_.get(); }

 private:
  const ForkStamp stamp_;
  UniqueFd fd_;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_FORK_GUARD_H_
