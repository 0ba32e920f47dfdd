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

// Worker threads that sleep until woken. What they do when awake is the owner's business.
class CpuPool {
 public:
  // Each worker calls work(index) when woken; it should return when it finds nothing to do, and say
  // whether more is about to come.
  CpuPool(int threads, const Topology& topology, std::function<bool(int)> work);
  // Waits for the calls in progress.
  ~CpuPool();

  // Makes worker `index` call `work` once more. The lowest indices have the fastest cores.
  void Wake(int index);
  // On a worker, raises its priority above other processes' or lowers it again, where RLIMIT_NICE
  // allows that. On any other thread it does nothing.
  static void SetUrgent(bool urgent);

 private:
  enum State : uint32_t { kIdle, kAsleep, kWoken };
  struct alignas(64) Worker {
    std::atomic<uint32_t> state = kIdle;
    std::thread thread;
  };

  void Serve(int index);

  const std::function<bool(int)> work_;
  std::vector<Worker> workers_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_CPU_POOL_H_
