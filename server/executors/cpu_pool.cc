#include "server/executors/cpu_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "core/spin.h"

namespace tensord {
namespace {

constexpr int kUrgentNice = -15;

struct Niceness {
  int usual = kUrgentNice;
  bool raised = false;
};
// Linux keeps a nice value for each thread.
thread_local Niceness niceness;

}  // namespace

CpuPool::CpuPool(int threads, const Topology& topology, std::function<bool(int)> work)
    : work_(std::move(work)), workers_(threads) {
  for (int i = 0; i < threads; ++i) {
    std::thread& thread = workers_[i].thread = std::thread(&CpuPool::Serve, this, i);
    pthread_setname_np(thread.native_handle(), "tensord-cpu");
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (const int core : topology.CoresFor(i)) CPU_SET(core, &mask);
    if (CPU_COUNT(&mask) > 0) pthread_setaffinity_np(thread.native_handle(), sizeof(mask), &mask);
  }
}

CpuPool::~CpuPool() {
  stopping_ = true;
  for (int i = 0; i < std::ssize(workers_); ++i) Wake(i);
  for (Worker& worker : workers_) worker.thread.join();
}

// A bare futex, since libstdc++ 12 can lose a wake-up in std::atomic::wait.
void CpuPool::Wake(int index) {
  std::atomic<uint32_t>& state = workers_[index].state;
  if (state.exchange(kWoken) == kAsleep)
    syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

void CpuPool::SetUrgent(bool urgent) {
  if (niceness.usual <= kUrgentNice || std::exchange(niceness.raised, urgent) == urgent) return;
  if (setpriority(PRIO_PROCESS, 0, urgent ? kUrgentNice : niceness.usual) != 0) niceness = {};
}

void CpuPool::Serve(int index) {
  niceness.usual = getpriority(PRIO_PROCESS, 0);
  std::atomic<uint32_t>& state = workers_[index].state;
  SpinPolicy spin;
  const auto woken = [&] { return state.load(std::memory_order_relaxed) == kWoken; };
  for (bool more_soon = false;;) {
    // A network has a hundred stages, and sleeping between two costs as much as a small stage.
    if (more_soon) SpinUntil(std::chrono::milliseconds(1), woken);
    spin.Wait(woken, [&] {
      uint32_t idle = kIdle;
      state.compare_exchange_strong(idle, kAsleep);
      while (state.load() == kAsleep)
        syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, kAsleep, nullptr, nullptr, 0);
    });
    state.exchange(kIdle);
    if (stopping_) return;
    more_soon = work_(index);
  }
}

}  // namespace tensord
