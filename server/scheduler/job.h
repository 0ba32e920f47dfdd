// A Job is one run of an execution plan on given tensors. MakeJob (server/session/admission.h)
// creates it on the thread that received the call, and from Scheduler::Submit on only the scheduler
// touches it. The policy sees it as a Task, which is queued anew for each partition.
#ifndef TENSORD_SERVER_SCHEDULER_JOB_H_
#define TENSORD_SERVER_SCHEDULER_JOB_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "backends/cpu/batch.h"
#include "core/run_options.h"
#include "core/status.h"
#include "server/executors/arena_pool.h"
#include "server/executors/execution_plan.h"
#include "server/executors/gpu_flight.h"
#include "server/scheduler/gpu_allowance.h"
#include "server/scheduler/memory_quota.h"
#include "server/scheduler/task.h"

namespace tensord {

struct JobResult {
  Status status;
  Device device = Device::kCpu;
  std::string kernel;
  Duration queued{0};
  Duration ran{0};
  int batch_size = 1;
  Time received;
  // Its share of the devices' time.
  Duration cpu_time{0};
  Duration gpu_time{0};
  std::vector<LayerTime> layers = {};  // If the run was profiled.
};

// What a job runs next, if that depends on the results of what it has run. One thread at a time
// calls it, with no lock held.
class Continuation {
 public:
  using Tensors = absl::InlinedVector<HostTensor, 4>;
  // Says why a wait should end, if it should.
  using GiveUp = std::function<Status()>;
  struct Next {
    Status status = {};
    std::shared_ptr<const ExecutionPlan> execution = {};  // Null if the job is over.
    Tensors tensors = {};
  };

  virtual ~Continuation() = default;
  // Called before the job's first execution plan, and after each. With a null `give_up` it must
  // be brief; if it cannot, it returns nothing, and is called again on a thread that may block.
  virtual std::optional<Next> Advance(const GiveUp* give_up) = 0;
  // Lets go of its memory. A device may yet write to memory that is not reusable.
  virtual void Release(bool is_reusable) = 0;
};

class Job : private Task {
 public:
  using Tensors = Continuation::Tensors;
  // Called once, on any thread, after the last use of the tensors. It must not block.
  using Done = std::function<void(const JobResult&)>;

  // `tensors` holds the inputs, then the outputs; they have been checked against the execution
  // plan.
  Job(ClientId id, std::shared_ptr<const ExecutionPlan> execution, Tensors tensors,
      const RunOptions& options, Done done);

  // These may be set before it is submitted.
  bool in_place = false;  // An output is also an input, so a run that has begun cannot be repeated.
  // The quotas in which it waits for room before it starts; null for no limit. The arena must pass
  // CheckFitsAlone of its quota.
  std::shared_ptr<MemoryQuota> arena_quota;
  std::shared_ptr<MemoryQuota> gpu_quota;
  // If set, it gives all the work, and the job's own execution plan has no partitions.
  std::shared_ptr<Continuation> continuation;

 private:
  friend class Scheduler;

  const std::shared_ptr<const Partition>& partition() const {
    return execution_->partitions[partition_index_];
  }
  // Points the task at the current partition.
  void BeginPartition();
  bool NeedsArena() const {
    return (device == Device::kCpu ? execution_->arena_bytes : execution_->crossing_bytes) > 0;
  }
  // Gets the memory that the partition needs on its device, just before it first runs.
  Status Start(ArenaPool& arenas, Time now);
  std::span<const HostTensor> partition_tensors() const {
    return {partition_tensors_.data(), partition_tensors_.size()};
  }
  // A window of the batch that it leads, if it does; or else of its own.
  void RunWindow(int stage, int64_t window) const;
  void RunOwnWindow(int stage, int64_t window) const;
  // Makes one series of stages of its own and its followers'.
  void MergeFollowers();
  void RunWhole() const;
  // Notes how the partition has ended on the GPU, and whether its outputs may have been written.
  void NoteGpuEnd(const Status& status, bool wrote);
  // Notes where the partition ran.
  void RecordPartition();
  void RecordLayers();
  // Checks the indices of the execution plan that has run, and lets go of its memory.
  void EndExecution(ArenaPool& arenas);
  // Lets go of all memory, then reports.
  void Complete(ArenaPool& arenas, Time now);

  std::shared_ptr<const ExecutionPlan> execution_;
  const RunOptions options_;
  Tensors tensors_;
  Done done_;
  const Time received_;

  std::shared_ptr<Job> self_;  // Keeps it alive while the scheduler has it.
  bool cancelled_ = false;
  std::atomic<bool> has_ended_ = false;  // Also read without the scheduler's mutex.
  int borrowed_worker_ = -1;             // By the thread that submitted it.
  size_t partition_index_ = 0;
  Time started_ = Time::max();
  Tensors partition_tensors_;
  std::shared_ptr<MemoryQuota::Claim> arena_claim_;
  bool awaits_memory_ = false;
  ArenaPool::Block arena_;
  std::optional<CpuBatch> batch_;
  Time partition_started_;
  std::unique_ptr<NodeClock[]> clocks_;  // If it is profiled.
  bool has_recorded_ = false;
  JobResult result_;

  // For a job on the GPU. The batch's leader has the flight.
  std::string gpu_kernel_;
  bool may_retry_ = true;
  std::shared_ptr<GpuAllowance> gpu_allowance_;
  bool turned_back_ = false;  // It found no room in the GPU's quota, and is to be queued again.
  std::shared_ptr<GpuFlight> flight_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_JOB_H_
