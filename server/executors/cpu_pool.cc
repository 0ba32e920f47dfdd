#include "server/executors/cpu_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/spin.h"

namespace tensord {
namespace {

constexpr int kUrgentNice = -15;
// A network has a hundred stages, and sleeping between two costs as much as a small stage.
constexpr std::chrono::milliseconds kSpinBetweenStages{1};

struct Niceness {
  int usual = kUrgentNice;
  bool raised = false;
  bool is_known = false;
};
// Linux keeps a nice value for each thread.
thread_local Niceness niceness;

void LearnNiceness() {
  if (!std::exchange(niceness.is_known, true)) niceness.usual = getpriority(PRIO_PROCESS, 0);
}

}  // namespace

CpuPool::CpuPool(int threads, const Topology& topology, std::function<bool(int)> work)
    : work_(std::move(work)), workers_(threads) {
  for (int i = 0; i < threads; ++i) {
    std::thread& thread = workers_[i].thread = std::thread(&CpuPool::Serve, this, i);
    pthread_setname_np(thread.native_handle(), "tensord-cpu");
    cpu_set_t mask;
    CPU_ZERO(&mask);
    workers_[i].cores = topology.CoresFor(i);
    for (const int core : workers_[i].cores) CPU_SET(core, &mask);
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
  uint32_t was = state;
  while (!state.compare_exchange_weak(was, was >= kLent ? kLentAndWoken : kWoken)) {
  }
  if (was == kAsleep) syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

bool CpuPool::Borrow(int index) {
  Worker& worker = workers_[index];
  if (!worker.cores.empty() && std::ranges::count(worker.cores, sched_getcpu()) == 0) return false;
  LearnNiceness();
  for (uint32_t was = worker.state; was == kIdle || was == kAsleep;) {
    if (worker.state.compare_exchange_weak(was, kLent)) return true;
  }
  return false;
}

bool CpuPool::TakeWake(int index, bool spin, const std::atomic<bool>& give_up) {
  std::atomic<uint32_t>& state = workers_[index].state;
  if (spin) SpinUntil(kSpinBetweenStages, [&] { return state == kLentAndWoken || give_up; });
  uint32_t woken = kLentAndWoken;
  return !give_up && state.compare_exchange_strong(woken, kLent);
}

void CpuPool::GiveBack(int index) {
  if (workers_[index].state.exchange(kAsleep) == kLentAndWoken) Wake(index);
}

void CpuPool::SetUrgent(bool urgent) {
  if (niceness.usual <= kUrgentNice || std::exchange(niceness.raised, urgent) == urgent) return;
  if (setpriority(PRIO_PROCESS, 0, urgent ? kUrgentNice : niceness.usual) != 0)
    niceness = {.is_known = true};
}

void CpuPool::Serve(int index) {
  LearnNiceness();
  std::atomic<uint32_t>& state = workers_[index].state;
  SpinPolicy spin;
  const auto woken = [&] { return state.load(std::memory_order_relaxed) == kWoken; };
  for (bool more_soon = false;;) {
    if (more_soon) SpinUntil(kSpinBetweenStages, woken);
    spin.Wait(woken, [&] {
      uint32_t idle = kIdle;
      state.compare_exchange_strong(idle, kAsleep);
      for (uint32_t now = state; now != kWoken; now = state)
        syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, now, nullptr, nullptr, 0);
    });
    state.exchange(kIdle);
    if (stopping_) return;
    more_soon = work_(index);
  }
}

}  // namespace tensord
