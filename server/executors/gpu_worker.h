// One opening of the OpenCL device, with every thread that calls its driver: the work thread, which
// opens the device and runs batches, and two that compile. No other thread ever waits for them, so
// a worker whose driver hangs can be left behind. GpuExecutor creates and watches it, and the
// scheduler feeds it through callbacks. Each group of methods says which thread may call it.
#ifndef TENSORD_SERVER_EXECUTORS_GPU_WORKER_H_
#define TENSORD_SERVER_EXECUTORS_GPU_WORKER_H_

#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "backends/opencl/device.h"
#include "backends/opencl/executable.h"
#include "core/lru_cache.h"
#include "core/mutex.h"
#include "core/status.h"
#include "server/base/heartbeat.h"
#include "server/executors/partition.h"

namespace tensord {

class GpuWorker {
 public:
  struct Options {
    GpuDevice::Options device;
    bool probe = false;  // Whether opening includes a trial run.
    std::chrono::nanoseconds build_retry{0};
  };
  struct Callbacks {
    // Called on the work thread after Wake. Does one slice of work, or returns false.
    std::function<bool(GpuWorker&)> work;
    // A build has ended. Called on a compiling thread.
    std::function<void(GpuWorker&, const Partition&, const Status&)> built;
    // The answer of state() has changed.
    std::function<void()> changed;
  };
  struct State {
    bool open = false;
    Status failure;  // It could not be opened, or has stopped working.
    bool ended = false;
    std::vector<PassedOver> passed_over;
    std::vector<ClosedNode> closed_nodes;
    // These are set once it is open.
    ClFacts facts;
    std::string memory_path;
    int64_t max_group_size = 0;
    int64_t group_size = 0;
    KernelCache::Stats programs;
  };
  // A partition's executable for this device. Whoever runs it must keep the partition alive.
  struct Prepared {
    std::weak_ptr<const Partition> partition;
    std::unique_ptr<GpuExecutable> graph;
    std::string kernel;
    int64_t group_size = 0;  // As tuned when it was planned.
    int64_t nodes = 0;
    bool has_weights = false;
  };

  // The work-group size in the text of a tuning file, if it is valid and at most `most`.
  static std::optional<int64_t> ParseTuning(const std::string& text, int64_t most);

  // Opens the device, in the background.
  GpuWorker(Options options, Callbacks callbacks);
  // Waits for the threads, so it should come after state() says `ended`.
  ~GpuWorker();

  // These may be called from any thread.
  State state();
  // Asks the threads to close the device and end.
  void Stop();
  void Wake();
  // Compiles the partition's programs and uploads its weights, in the background. The build is
  // `urgent` if a run is waiting for it; only then may other weights be evicted to make room.
  void Build(std::shared_ptr<const Partition> partition, bool urgent);
  // Changes the tuned work-group size of an open device, and stores it for the next start.
  void SetGroupSize(int64_t size);
  // Leaves something that holds OpenCL objects for the work thread to destroy. Not after Stop.
  void Bury(std::shared_ptr<void> remains);

  // For GpuExecutor's thread alone: Heartbeat::Look for the current slice of work, and the same for
  // opening and building, which take longer.
  int LookAtWork() { return work_heartbeat_.Look(); }
  int LookAtBuilds();

  // The rest is for the work thread.
  GpuDevice& device() { return *device_; }
  // Null if the partition has yet to be built.
  StatusOr<std::shared_ptr<Prepared>> Prepare(const std::shared_ptr<const Partition>& partition);
  // After a run has failed: has the device probed before it gets more work.
  void Suspect() { suspected_ = true; }

 private:
  static constexpr int kCompilers = 2;

  // The body of the work thread.
  void Live();
  Status Open();
  Status Serve();
  void Compile(Heartbeat& heartbeat);
  // Prepares the executable. Compiling threads pass their `heartbeat`. Without one, the result is
  // null if preparing would take long.
  StatusOr<std::shared_ptr<Prepared>> Make(const std::shared_ptr<const Partition>& partition,
                                           Weights::Need need, Heartbeat* heartbeat);
  // These two are for the work thread.
  std::shared_ptr<Prepared> Keep(const Partition* key, std::shared_ptr<Prepared> prepared);
  // Lets go of what was prepared for partitions that are gone. Returns whether weights are left.
  bool SweepPrepared();
  std::filesystem::path TuningFile(const ClFacts& facts) const;

  const Options options_;
  const Callbacks callbacks_;
  std::unique_ptr<GpuDevice> device_;  // Lives while `state_.open` is set, and while compilers do.
  std::atomic<int64_t> group_size_ = 0;
  Heartbeat work_heartbeat_;
  std::array<Heartbeat, 1 + kCompilers> build_heartbeats_;  // The work thread's first.

  // The work thread's own.
  LruCache<const Partition*, std::shared_ptr<Prepared>> prepared_;
  bool suspected_ = false;

  std::atomic<bool> woken_ = false;
  Mutex mutex_;
  Condition work_changed_;
  Condition builds_changed_;
  State state_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::pair<std::shared_ptr<const Partition>, Weights::Need>> to_build_
      ABSL_GUARDED_BY(mutex_);
  // Queued in `to_build_`, or being built.
  std::unordered_set<const Partition*> building_ ABSL_GUARDED_BY(mutex_);
  // Built partitions that have weights, on their way from a compiling thread to `prepared_`.
  std::unordered_map<const Partition*, std::shared_ptr<Prepared>> built_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<void>> buried_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_GPU_WORKER_H_
