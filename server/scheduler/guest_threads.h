// Threads for work that may block, such as planning in the middle of a run. Each user has a few for
// each priority, which exist only while they have work, so that no client can hold up another
// user's or make the daemon start threads without bound. The scheduler owns it. Thread-safe.
#ifndef TENSORD_SERVER_SCHEDULER_GUEST_THREADS_H_
#define TENSORD_SERVER_SCHEDULER_GUEST_THREADS_H_

#include <sched.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <utility>

#include "core/mutex.h"
#include "core/run_options.h"
#include "core/status.h"

namespace tensord {

class GuestThreads {
 public:
  // Its threads may use the cores that this one may.
  GuestThreads() { sched_getaffinity(0, sizeof(cores_), &cores_); }
  // Waits for all the work.
  ~GuestThreads();

  // An error means that no thread could be started, and `work` will not be called.
  Status Post(uint64_t user, Priority priority, std::function<void()> work);

 private:
  using Key = std::pair<uint64_t, Priority>;
  struct Line {
    int threads = 0;
    std::deque<std::function<void()>> waiting;
  };

  void Serve(Key key);

  cpu_set_t cores_ = {};
  Mutex mutex_;
  Condition ended_;
  std::map<Key, Line> lines_ ABSL_GUARDED_BY(mutex_);  // Those that have threads.
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_GUEST_THREADS_H_
