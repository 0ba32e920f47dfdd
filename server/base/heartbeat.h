#ifndef TENSORD_SERVER_BASE_HEARTBEAT_H_
#define TENSORD_SERVER_BASE_HEARTBEAT_H_

#include <atomic>
#include <cstdint>
#include <thread>

namespace tensord {

// Lets one thread tell whether another is stuck. It counts looks instead of time, so that a process
// that was stopped or suspended does not wake up to find everything overdue.
class Heartbeat {
 public:
  // The watched thread holds one around work that should soon end. They do not nest.
  class Busy {
   public:
    explicit Busy(Heartbeat& heartbeat) : heartbeat_(heartbeat) { heartbeat_.Beat(); }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { heartbeat_.Beat(); }

   private:
    Heartbeat& heartbeat_;
  };

  // For the watched thread, while it is busy: what follows counts as new work.
  void MoveOn() {
    Beat();
    Beat();
  }

  // For the watcher: how many earlier looks found the thread at the work that it is at now.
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

// Looks at a thread that serves clients, and returns whether it has moved on. If not, it is sent a
// signal that does nothing. That ends the one wait that a client can force on it: in closing a
// socket that the client passed with a long SO_LINGER.
bool NudgeIfStuck(Heartbeat& heartbeat, std::thread& thread);

}  // namespace tensord

#endif  // TENSORD_SERVER_BASE_HEARTBEAT_H_
