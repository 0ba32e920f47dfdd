// The scheduler runs jobs: it carries out Policy's decisions on the CPU pool and the OpenCL device,
// and owns both. gRPC threads and the ring thread submit and cancel jobs; the CPU workers and the
// GPU's work thread call back into it for work; and its own timer thread enforces deadlines and
// batch windows. Thread-safe, with one mutex that is never held while a kernel runs.
#ifndef TENSORD_SERVER_SCHEDULER_SCHEDULER_H_
#define TENSORD_SERVER_SCHEDULER_SCHEDULER_H_

#include <atomic>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <unordered_set>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/mutex.h"
#include "kernels/base/preemption.h"
#include "server/executors/arena_pool.h"
#include "server/executors/cpu_pool.h"
#include "server/executors/gpu_executor.h"
#include "server/scheduler/guest_threads.h"
#include "server/scheduler/job.h"
#include "server/scheduler/policy.h"

namespace tensord {

class Scheduler {
 public:
  struct Options {
    Policy::Options policy;
    Topology topology;
    GpuExecutor::Options gpu;
    std::filesystem::path costs_file;     // Empty keeps the cost model in memory.
    int64_t most_idle_bytes = INT64_MAX;  // As in ArenaPool.
  };

  // Makes a thread outside the pool, which loads or plans a program, count against a client's share
  // of the CPU. While the Guest lives, the thread queues for a turn at its PreemptionPoint calls. A
  // pool worker, its host, then sleeps for that turn to leave it a core.
  class Guest : private Task {
   public:
    Guest(Scheduler& scheduler, ClientId id, Priority guests_priority);
    ~Guest();

   private:
    friend class Scheduler;
    enum class Answer : uint8_t { kNone, kGo, kLater };

    void AtPreemptionPoint();

    Scheduler& scheduler_;
    std::optional<Time> turn_ends_;  // Absent until the first preemption point.
    Duration thread_time_{0};        // The thread's CPU time when its turn began.
    // These are guarded by the scheduler's mutex.
    Answer answer_ = Answer::kNone;
    Condition answered_;
    std::shared_ptr<Condition> host_;  // The hosting worker sleeps on it.
    const PreemptionScope scope_;
  };

  explicit Scheduler(const Options& options);
  ~Scheduler();

  // Each job reports through its callback, a refusal too. Small ones may run before this returns.
  void Submit(std::span<const std::shared_ptr<Job>> jobs) ABSL_LOCKS_EXCLUDED(mutex_);
  // The same, but this thread then takes the place of a worker that would have been woken, if its
  // core suits, until the first job ends or the CPU has no work. It calls `on_long`, once, after a
  // while or before it does another job's work.
  void SubmitAndWork(std::span<const std::shared_ptr<Job>> jobs,
                     const std::function<void()>& on_long) ABSL_LOCKS_EXCLUDED(mutex_);
  // Submits one job, and waits for it.
  JobResult Run(ClientId client, std::shared_ptr<const ExecutionPlan> execution,
                Job::Tensors tensors, const RunOptions& options);
  // May come before Submit, or after the job has ended.
  void Cancel(Job& job) ABSL_LOCKS_EXCLUDED(mutex_);

  // Refuses new jobs, gives the others until `until` to end, and cancels what is left. False if a
  // driver still holds a thread: the process must then exit without destroying this.
  bool Drain(Time until) ABSL_LOCKS_EXCLUDED(mutex_);

  // Why the execution plan could not run on the GPU alone, as far as is known yet.
  Status CheckGpu(const ExecutionPlan& execution) ABSL_LOCKS_EXCLUDED(mutex_);

  // For the watchdog's thread alone: whether the CPU is idle, or has finished some work since the
  // last call.
  bool Progressing() ABSL_LOCKS_EXCLUDED(mutex_);

  int threads() const { return options_.policy.threads; }
  GpuExecutor& gpu() { return gpu_; }
  ArenaPool& arenas() { return arenas_; }
  void AddLimits(std::map<std::string, int64_t>& limits) const;
  void AddCounters(std::map<std::string, int64_t>& counters) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // What was decided under the lock, to be done after it.
  struct Actions {
    absl::InlinedVector<std::shared_ptr<Job>, 4> complete;
    std::vector<std::shared_ptr<Job>> advance;  // Their continuations are to be asked.
    absl::InlinedVector<int, 8> workers;
    std::vector<std::shared_ptr<const Partition>> build;
    std::vector<std::shared_ptr<void>> release;
    bool wake_gpu = false;
    const std::function<void()>* on_long = nullptr;
  };
  // A thread that has borrowed a worker for its own job.
  struct StandIn {
    const Job& own;
    Time long_at;
    const std::function<void()>* on_long;  // Null once it has been called.
  };

  static Job& JobOf(Task* task) { return *static_cast<Job*>(task); }
  template <typename Visit>
  static void ForEachMember(Task* leader, Visit visit) {
    visit(JobOf(leader));
    for (Task* follower : leader->followers) visit(JobOf(follower));
  }
  static Time Now() { return std::chrono::steady_clock::now(); }

  Status CheckGpuLocked(const ExecutionPlan& execution) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // If they are handed off, it tries to borrow a worker for the first, and returns that or -1.
  int AdmitAll(std::span<const std::shared_ptr<Job>> jobs, bool is_handed_off, Actions& actions)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Admit(Job& job, Time now, Actions& actions) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Enter(Job& job, Time now, Actions& actions) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Retire(Job& job, Actions& actions) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Fail(Job& job, Status status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Claims what the job's partition needs of the quotas. If that must wait, OnMemory will be
  // called.
  bool HasMemory(Task& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnMemory(Job& job) ABSL_LOCKS_EXCLUDED(mutex_);
  // The error of a job that has been cancelled, or has expired.
  Status WhyStopped(const Job& job, Task::Outcome outcome) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Takes each job that the policy has ended, and queues its next partition, retries it or retires
  // it.
  void Collect(Actions& actions) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Decides which threads to wake for the queued work, and resets the timer.
  void Staff(Actions& actions) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Perform(Actions& actions) ABSL_LOCKS_EXCLUDED(mutex_);

  // Runs small work on this thread, with no hand-off, until `count` jobs have had a turn.
  void RunInline(Priority priority, size_t count, Actions& actions)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Releases the lock while it performs `actions` and runs the work.
  Duration RunCpu(const Policy::CpuWork& work, Actions& actions)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // As CpuPool asks. With `stand_in`, it also returns once that thread's own job has ended.
  bool WorkOnCpu(int worker, StandIn* stand_in) ABSL_LOCKS_EXCLUDED(mutex_);
  void GiveBackWorker(Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void KeepTime() ABSL_LOCKS_EXCLUDED(mutex_);
  void SaveCosts() ABSL_LOCKS_EXCLUDED(mutex_);

  // These are in scheduler_continuations.cc. Between the two, the policy does not have the job.
  void Advance(const std::shared_ptr<Job>& job) ABSL_LOCKS_EXCLUDED(mutex_);
  void Continue(Job& job, Continuation::Next next) ABSL_LOCKS_EXCLUDED(mutex_);

  // These are in scheduler_guests.cc.
  void AwaitTurn(Guest& guest, Duration used) ABSL_LOCKS_EXCLUDED(mutex_);
  void EndTurn(Guest& guest) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool MustSpareRealtime(const Guest& guest) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives the guest its turn. Releases the lock while it performs `actions` and sleeps.
  void Host(Guest& guest, Actions& actions) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These are in scheduler_gpu.cc.
  std::shared_ptr<GpuFlight> MakeFlight(Job& leader) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool WorkOnGpu(GpuWorker& worker) ABSL_LOCKS_EXCLUDED(mutex_);
  void FinishSlice(Job& leader, const StatusOr<GpuFlight::Progress>& progress, Duration spent)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Evacuate(Job& leader, const Status& why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnGpuOpened(GpuWorker& worker, bool is_cpu) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnGpuClosed(const Status& why) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnBuilt(GpuWorker& worker, const Partition& partition, const Status& status)
      ABSL_LOCKS_EXCLUDED(mutex_);

  const Options options_;
  ArenaPool arenas_;
  std::atomic<int> guests_ = 0;

  Mutex mutex_;
  Policy policy_ ABSL_GUARDED_BY(mutex_);
  std::unordered_set<Job*> jobs_ ABSL_GUARDED_BY(mutex_);
  std::unordered_set<Job*> awaiting_build_ ABSL_GUARDED_BY(mutex_);
  int realtime_jobs_ ABSL_GUARDED_BY(mutex_) = 0;
  Time next_guest_beside_realtime_ ABSL_GUARDED_BY(mutex_);
  std::vector<bool> worker_awake_ ABSL_GUARDED_BY(mutex_);
  // Woken, but not yet in WorkOnCpu.
  int workers_on_their_way_ ABSL_GUARDED_BY(mutex_) = 0;
  int workers_asleep_ ABSL_GUARDED_BY(mutex_);
  int stages_to_follow_ ABSL_GUARDED_BY(mutex_) = 0;  // Running windows that another stage follows.
  int cpu_steps_running_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t cpu_steps_seen_ ABSL_GUARDED_BY(mutex_) = 0;
  GpuWorker* gpu_worker_ ABSL_GUARDED_BY(mutex_) = nullptr;  // Any other has been given up.
  Task* on_gpu_ ABSL_GUARDED_BY(mutex_) = nullptr;  // The leader of the batch that is running.
  Status gpu_absence_ ABSL_GUARDED_BY(mutex_);
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_overdue_ ABSL_GUARDED_BY(mutex_) = false;  // The time for draining is over.
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  Time timer_set_for_ ABSL_GUARDED_BY(mutex_) = Time::max();
  Time tidy_at_ ABSL_GUARDED_BY(mutex_) = Time::max();
  struct Counters {
    int64_t runs = 0;
    int64_t cpu_runs = 0;
    int64_t inline_runs = 0;
    int64_t handed_off_runs = 0;
    int64_t gpu_runs = 0;
    int64_t cpu_batches = 0;
    int64_t gpu_batches = 0;
    int64_t cpu_steps = 0;  // Windows and whole batches.
    Duration cpu_time{0};
    Duration gpu_time{0};
  } counters_ ABSL_GUARDED_BY(mutex_);
  Condition timer_changed_;
  Condition drained_;
  Condition realtime_ended_;

  // Last, so that their threads end before the rest is destroyed.
  std::optional<GuestThreads> guest_threads_{std::in_place};
  std::optional<CpuPool> pool_;
  GpuExecutor gpu_;
  std::thread timer_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_SCHEDULER_H_
