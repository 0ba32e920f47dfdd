// Lets one thread, the watcher, tell whether another is stuck. The main thread watches those of
// LocalServer and RingServer, and GpuExecutor's thread watches a GpuWorker's. It counts the
// watcher's calls of Look instead of time, so that a process that was stopped or suspended does not
// wake up to find everything overdue.
#ifndef TENSORD_SERVER_BASE_HEARTBEAT_H_
#define TENSORD_SERVER_BASE_HEARTBEAT_H_

#include <atomic>
#include <cstdint>
#include <thread>

#include "core/dcheck.h"

namespace tensord {

class Heartbeat {
 public:
  // The watched thread holds one around work that should soon end. They do not nest.
  class Busy {
   public:
    explicit Busy(Heartbeat& heartbeat) : heartbeat_(heartbeat) {
      TD_DCHECK(heartbeat_.beats_ % 2 == 0);
      heartbeat_.Beat();
    }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { heartbeat_.Beat(); }

   private:
    Heartbeat& heartbeat_;
  };

  // For the watched thread, while it is busy: what follows counts as new work.
  void MoveOn() {
    TD_DCHECK(beats_ % 2 != 0);
    Beat();
    Beat();
  }

  // For the watcher: how many earlier calls found the thread inside the same piece of work as now.
  // 0 if it is idle or has moved on.
  int Look() {
    const uint64_t beats = beats_.load(std::memory_order_relaxed);
    looks_ = beats % 2 != 0 && beats == seen_ ? looks_ + 1 : 0;
    seen_ = beats;
    return looks_;
  }

 private:
  void Beat() {
    beats_.store(beats_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  std::atomic<uint64_t> beats_ = 0;  // Odd while busy.
  uint64_t seen_ = 0;
  int looks_ = 0;
};

// Looks at a thread that serves clients, and returns whether it has moved on. If not, sends it a
// signal whose handler does nothing. That interrupts the only wait that a client can force on such
// a thread: close() of a socket that the client passed with a long SO_LINGER.
bool NudgeIfStuck(Heartbeat& heartbeat, std::thread& thread);

}  // namespace tensord

#endif  // TENSORD_SERVER_BASE_HEARTBEAT_H_
