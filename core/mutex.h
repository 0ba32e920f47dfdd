// The mutex, scoped lock and condition variable that the daemon's and the client's threads use.
// They wrap the standard ones with the annotations that Clang's -Wthread-safety checks. absl::Mutex
// has those too, but ThreadSanitizer cannot see inside a distribution's build of it.
#ifndef TENSORD_CORE_MUTEX_H_
#define TENSORD_CORE_MUTEX_H_

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "absl/base/thread_annotations.h"

namespace tensord {

// Tells the core that this thread is spinning.
inline void CpuRelax() {
#if defined(__aarch64__)
  asm volatile("isb");
#else
  __builtin_ia32_pause();
#endif
}

class ABSL_LOCKABLE Mutex {
 public:
  // Locks are held for less time than it takes to sleep and wake, so this spins briefly first.
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    for (int attempt = 0; attempt < 64; ++attempt) {
      if (mutex_.try_lock()) return;
      CpuRelax();
    }
    mutex_.lock();
  }
  void Unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  friend class Condition;
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_.Lock();
  }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.Unlock(); }

 private:
  Mutex& mutex_;
};

class Condition {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;

  // May return early. False if `until` has passed.
  bool Wait(Mutex& mutex, TimePoint until = TimePoint::max()) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock<std::mutex> lock(mutex.mutex_, std::adopt_lock);
    bool in_time = true;
    if (until == TimePoint::max()) {
      condition_.wait(lock);
    } else {
      in_time = condition_.wait_until(lock, until) == std::cv_status::no_timeout;
    }
    lock.release();
    return in_time;
  }
  void NotifyOne() { condition_.notify_one(); }
  void NotifyAll() { condition_.notify_all(); }

 private:
  std::condition_variable condition_;
};

}  // namespace tensord

#endif  // TENSORD_CORE_MUTEX_H_
