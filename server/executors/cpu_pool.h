// The CPU's worker threads. Each sleeps until it is woken and then calls one function, so the pool
// has no queue of its own. The scheduler owns it, supplies that function, and wakes workers from
// any thread.
#ifndef TENSORD_SERVER_EXECUTORS_CPU_POOL_H_
#define TENSORD_SERVER_EXECUTORS_CPU_POOL_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "server/executors/topology.h"

namespace tensord {

class CpuPool {
 public:
  // Each worker calls work(index) when woken. That should return when it finds nothing to do: true
  // if more work is about to come, which makes the worker spin for a while before it sleeps.
  CpuPool(int threads, const Topology& topology, std::function<bool(int)> work);
  // Waits for the calls in progress.
  ~CpuPool();

  // Makes worker `index` call `work` once more. The lowest indices have the fastest cores.
  void Wake(int index);
  // Lets the calling thread take the place of a worker that is about to be woken, if it is on a
  // core of that worker's. Wake then no longer reaches the worker, until GiveBack.
  bool Borrow(int index);
  // Whether the borrowed worker has been woken since the last call. With `spin`, it waits a moment
  // for that, or until `give_up`.
  bool TakeWake(int index, bool spin, const std::atomic<bool>& give_up);
  // Any thread may do this for the borrower, who must still do the work of a wake that it has
  // taken.
  void GiveBack(int index);
  // On a worker or a thread that has borrowed one, raises its priority above other processes' or
  // lowers it again, where RLIMIT_NICE allows that. On any other thread it does nothing.
  static void SetUrgent(bool urgent);

 private:
  enum State : uint32_t { kIdle, kAsleep, kWoken, kLent, kLentAndWoken };
  struct alignas(64) Worker {
    std::atomic<uint32_t> state = kIdle;
    std::vector<int> cores;  // None for any.
    std::thread thread;
  };

  void Serve(int index);

  const std::function<bool(int)> work_;
  std::vector<Worker> workers_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_CPU_POOL_H_
