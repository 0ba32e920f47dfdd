// Keeps an OpenCL device open if it can. Its own thread starts a GpuWorker and watches it, gives it
// up if it fails or hangs, and later starts another. The scheduler owns it and hears of those
// changes through callbacks; Info, the metrics and main.cc ask for its report. Thread-safe, and
// never waits for a driver.
#ifndef TENSORD_SERVER_EXECUTORS_GPU_EXECUTOR_H_
#define TENSORD_SERVER_EXECUTORS_GPU_EXECUTOR_H_

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/mutex.h"
#include "core/status.h"
#include "server/executors/gpu_worker.h"

namespace tensord {

class GpuExecutor {
 public:
  struct Options {
    bool enabled = true;
    GpuDevice::Options device;
    // The limit for one slice of work. Opening the device and building get 12 times as long.
    std::chrono::nanoseconds timeout = std::chrono::seconds(10);
    // From a failure to the next try. It doubles with each failure, up to 64 times this.
    std::chrono::nanoseconds retry = std::chrono::seconds(10);
    // If `hold_off_reason` is not empty, the driver is not loaded until `hold_off` has passed.
    std::string hold_off_reason;
    std::chrono::nanoseconds hold_off{0};
    // Called on the executor's thread just before the driver is loaded.
    std::function<void()> loading = [] {};
  };
  struct Callbacks {
    // These two are called on the executor's own thread. After `closed` returns, no work
    // may be left with the worker.
    std::function<void(GpuWorker&, bool is_cpu)> opened;
    std::function<void(const Status&)> closed;
    decltype(GpuWorker::Callbacks::work) work;
    decltype(GpuWorker::Callbacks::built) built;
  };
  enum class Health : uint8_t { kStarting, kReady, kNone, kDegraded };
  struct Report {
    Health health = Health::kStarting;
    std::string reason;  // Why it is degraded.
    int64_t failures = 0;
    GpuWorker::State worker;  // Of the latest worker, even if that has been given up.
  };

  GpuExecutor(Options options, Callbacks callbacks);
  ~GpuExecutor();

  void Start();
  // Asks the threads to end, and returns whether they did by `until`. If not, a driver is holding
  // one, and the process must exit without destroying this.
  bool Stop(Condition::TimePoint until);
  // Waits while the health is kStarting, but not past `until`. With {} it does not wait.
  Report report(Condition::TimePoint until);
  // The limits that decide which nodes can run on the device: a typical one's until it is open,
  // and none once it is known that this daemon will never have one.
  std::optional<GpuLimits> Expected();
  // Null while there is none.
  std::shared_ptr<GpuWorker> worker();

 private:
  void Supervise();
  // Returns why the worker must be given up, or OK when the executor is stopped.
  Status Watch(GpuWorker& worker);
  void Announce(Health health, const Status& why);
  // False if the executor has been stopped.
  bool Sleep(std::chrono::nanoseconds time);
  // Destroys the retired workers that have ended, and returns how many are left.
  size_t Reap() ABSL_LOCKS_EXCLUDED(mutex_);

  const Options options_;
  const Callbacks callbacks_;

  Mutex mutex_;
  Condition changed_;
  Report report_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<GpuWorker> worker_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<GpuWorker>> retired_ ABSL_GUARDED_BY(mutex_);
  bool worker_changed_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_long_ ABSL_GUARDED_BY(mutex_) = true;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_GPU_EXECUTOR_H_
