#ifndef TENSORD_SERVER_EXECUTORS_GPU_EXECUTOR_H_
#define TENSORD_SERVER_EXECUTORS_GPU_EXECUTOR_H_

#include <atomic>
#include <chrono>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "core/lru_cache.h"
#include "core/mutex.h"
#include "core/status.h"
#include "kernels/opencl/device.h"
#include "kernels/opencl/sequence.h"
#include "server/executors/segment.h"

namespace tensord {

// Owns the OpenCL device, and every thread that calls OpenCL: one that runs work, and two that
// compile. No other thread ever waits for a driver.
class GpuExecutor {
 public:
  struct Options {
    bool enabled = true;
    GpuDevice::Options device;
  };
  struct Callbacks {
    // The device has been opened, or could not be. Called once, on the work thread.
    std::function<void(const Status&, bool is_cpu)> opened;
    // Called on the work thread after Wake. Does one slice of work, or returns false.
    std::function<bool()> work;
    // A build has ended. Called on a compiling thread.
    std::function<void(const Segment&, const Status&)> built;
  };
  struct Report {
    bool starting = true;
    GpuDevice* device = nullptr;  // Null if there is none.
    std::vector<PassedOver> passed_over;
  };
  struct Prepared {
    std::shared_ptr<const Segment> segment;
    std::unique_ptr<GpuSequence> sequence;
    std::string kernel;
  };

  GpuExecutor(Options options, Callbacks callbacks);
  ~GpuExecutor();

  // Opens the device, in the background.
  void Start();
  // Asks the threads to end, and returns whether they did by `until`. If not, a driver is holding
  // one, and the process must exit without destroying this.
  bool Stop(Condition::TimePoint until);
  // Waits until the device is open or `until`.
  Report report(Condition::TimePoint until);
  void Wake();
  // Compiles the segment's programs in the background. Work that is waiting for it is `urgent`.
  void Build(std::shared_ptr<const Segment> segment, bool urgent);

  // These need an open device.
  int64_t group_size() const { return group_size_; }
  // Changes the tuned work-group size, and stores it for the next start.
  void SetGroupSize(int64_t size);

  // These two are for the work thread.
  GpuDevice& device() { return *device_; }
  // Null if a program has yet to be built.
  StatusOr<std::shared_ptr<Prepared>> Prepare(const std::shared_ptr<const Segment>& segment);

 private:
  void Open();
  void Serve();
  void Compile();
  void Spawn(const char* name, void (GpuExecutor::*body)()) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  GpuLimits LimitsFor(const Segment& segment) const;
  std::filesystem::path TuningFile() const;

  const Options options_;
  const Callbacks callbacks_;
  std::unique_ptr<GpuDevice> device_;  // Set once, before `report_` points to it.
  std::atomic<int64_t> group_size_ = 0;

  // The work thread's own.
  LruCache<const Segment*, std::shared_ptr<Prepared>> prepared_;
  int64_t prepared_group_size_ = 0;

  std::atomic<bool> woken_ = false;
  Mutex mutex_;
  Condition work_changed_;
  Condition changed_;
  Report report_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::shared_ptr<const Segment>> to_build_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  int running_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_GPU_EXECUTOR_H_
