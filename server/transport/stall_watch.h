// Cancels blocking reads and writes of streams whose peer has stalled. A call's thread wraps
// each in Guard, and the main thread calls CancelOlderThan about once a second. Thread-safe.
#ifndef TENSORD_SERVER_TRANSPORT_STALL_WATCH_H_
#define TENSORD_SERVER_TRANSPORT_STALL_WATCH_H_

#include <chrono>
#include <functional>
#include <list>
#include <utility>

#include "core/mutex.h"

namespace tensord {

class StallWatch {
 public:
  // Calls `wait` and returns its result. `cancel`, called on another thread, must make `wait`
  // return.
  bool Guard(const std::function<bool()>& wait, std::function<void()> cancel) {
    std::list<Wait>::iterator own;
    {
      const MutexLock lock(mutex_);
      own = waits_.insert(waits_.end(), {std::chrono::steady_clock::now(), std::move(cancel)});
    }
    const bool result = wait();
    const MutexLock lock(mutex_);
    waits_.erase(own);
    return result;
  }

  bool empty() {
    const MutexLock lock(mutex_);
    return waits_.empty();
  }

  void CancelOlderThan(std::chrono::nanoseconds limit) {
    const auto begun_by = std::chrono::steady_clock::now() - limit;
    const MutexLock lock(mutex_);
    for (const Wait& wait : waits_) {
      if (wait.since < begun_by) wait.cancel();
    }
  }

 private:
  struct Wait {
    std::chrono::steady_clock::time_point since;
    std::function<void()> cancel;
  };

  Mutex mutex_;
  std::list<Wait> waits_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_STALL_WATCH_H_
