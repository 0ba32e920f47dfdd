// Busy-waiting, for waits so short that sleeping and waking would cost more. The daemon's CPU
// workers and GPU work thread use it between pieces of work, and both ends of a shared-memory ring
// use it to wait for each other. A SpinPolicy is for one thread at a time.
#ifndef TENSORD_CORE_SPIN_H_
#define TENSORD_CORE_SPIN_H_

#include <sched.h>

#include <chrono>

#include "core/mutex.h"

namespace tensord {

// Polls until ready() is true, or for about `limit`, and returns whether it became true. After the
// first microseconds it yields at each turn, since the thread that it waits for may need the core.
template <typename Ready>
bool SpinUntil(std::chrono::nanoseconds limit, Ready ready) {
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    for (int i = 0; i < 16; ++i) {
      if (ready()) return true;
      CpuRelax();
    }
    const auto spent = std::chrono::steady_clock::now() - start;
    if (spent > limit) return false;
    if (spent > std::chrono::microseconds(4)) sched_yield();
  }
}

// For a thread that waits again and again: it spins before it sleeps only if its last wait was
// short.
class SpinPolicy {
 public:
  static constexpr std::chrono::microseconds kLimit{100};

  // Returns when `ready` holds, or when `sleep` returns.
  template <typename Ready, typename Sleep>
  void Wait(Ready ready, Sleep sleep) {
    const auto start = std::chrono::steady_clock::now();
    if (fast_ && SpinUntil(kLimit, ready)) return;
    sleep();
    // The time of a sleep includes the wake-ups of both sides, which a spin would have spared, so
    // the threshold is above kLimit.
    fast_ = std::chrono::steady_clock::now() - start < (fast_ ? 2 : 3) * kLimit;
  }

 private:
  bool fast_ = false;
};

}  // namespace tensord

#endif  // TENSORD_CORE_SPIN_H_
