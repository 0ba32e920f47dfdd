// The scheduling policy: it decides what runs on which device, when, and in which batch. It has no
// threads, locks or clock, so the same code serves Scheduler, which calls it under its mutex from
// many threads, and the simulator in tests/server.
//
// A task must stay alive from Admit until it appears in ended(). No thread is working on it then.
#ifndef TENSORD_SERVER_SCHEDULER_POLICY_H_
#define TENSORD_SERVER_SCHEDULER_POLICY_H_

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/status.h"
#include "server/scheduler/cost_model.h"
#include "server/scheduler/fair_queue.h"
#include "server/scheduler/task.h"

namespace tensord {

class Policy {
 public:
  // Work expected to take less is done whole by one thread, and by the one that received it if
  // nothing more urgent waits: a hand-off would cost more.
  static constexpr Duration kSmall = std::chrono::microseconds(50);
  // How long the GPU works before the policy chooses again.
  static constexpr Duration kGpuSlice = std::chrono::milliseconds(2);
  // How long a thread may stay with one long task while others of its priority wait. Changing tasks
  // at each window would leave each one's data in another core's cache.
  static constexpr Duration kCpuTurn = std::chrono::milliseconds(4);

  struct Options {
    int threads = 1;
    // The threads after these are on cores that take `slowdown` times as long.
    int fast_threads = 1;
    double slowdown = 1;
    int max_batch = 32;
    // The most tasks in the system.
    int max_for_process = 512;
    int max_for_user = 8192;
    int max_in_all = 32768;
  };
  // Either one window of `task` or of the batch that it leads, or the whole of it and of each of
  // its followers.
  struct CpuWork {
    Task* task = nullptr;
    bool whole = false;
    bool first = false;  // Nothing of the task has run before.
    int stage = 0;
    int64_t window = 0;
  };
  // What a thread has been working on, and for how long. The task must be alive, but may have
  // ended.
  struct Turn {
    Task* task = nullptr;
    Duration spent{0};
  };
  enum class GpuProgress : uint8_t {
    kMore,  // It needs another slice.
    kDone,
    kFailed,
    kUnbuilt,  // Nothing ran. The batch is set aside until Resume.
  };

  // Called when a task is about to start. If it returns false, the task is set aside until Resume.
  using HasMemory = std::function<bool(Task&)>;

  // Called when a task starts with followers that share its weights. It must set the leader's
  // stage_windows to those of the batch. Without it, there are no such batches.
  using Merge = std::function<void(Task& leader)>;

  explicit Policy(const Options& options, HasMemory has_memory = {}, Merge merge = {});

  // Whether `auto` may use a GPU: there is one, and it is not the CPU under another name.
  void SetSeparateGpu(bool separate) { separate_gpu_ = separate; }

  // Chooses a device for a task, and queues it. ResourceExhausted if a queue is full.
  Status Admit(Task& task, Time now);
  // Queues a thread from outside the pool (see Scheduler::Guest) for one turn on the CPU, and
  // charges its client for the time that it has `used` since its last turn. The policy forgets the
  // task once TakeCpu has returned it.
  void AdmitGuest(Task& task, Duration used);
  // Drops a task that waits, and stops one that runs when its windows or its slice have ended.
  void Stop(Task& task, Task::Outcome outcome);
  // Enforces deadlines and ends batch windows. It is next needed at NextEvent().
  void Advance(Time now);
  Time NextEvent() const;

  // Whether a thread should ask for work. One on a slow core leaves the last windows of a stage to
  // the fast ones, which would otherwise end theirs and wait for it.
  bool Suits(int thread) const;
  // The next work for a pool thread, if any. The caller adds the time that it takes to `turn`.
  std::optional<CpuWork> TakeCpu(int thread, Turn& turn);
  // Whole work for the thread that has just admitted a task of `priority`, if it should do any.
  std::optional<CpuWork> TakeInline(Priority priority);
  void FinishCpu(const CpuWork& work, Duration spent);
  // How many threads the queued work could keep busy, up to all of them.
  int cpu_demand() const;

  // The leader of the batch that gets the GPU's next slice, or null. A batch that was stopped after
  // it started is returned once more, with its outcome set, so that the GPU's thread can clean it
  // up.
  Task* TakeGpu();
  void FinishGpu(Task& leader, Duration spent, GpuProgress progress);
  // Queues a task that was set aside.
  void Resume(Task& task);
  bool has_gpu_work() const { return gpu_.queued > 0; }

  // The tasks that have ended. The caller empties it.
  std::vector<Task*>& ended() { return ended_; }
  int queued(Device device) const {
    return device == Device::kGpu ? gpu_.queued : cpu_.queued + static_cast<int>(deferred_.size());
  }
  int size() const { return in_all_; }
  CostModel& costs() { return costs_; }

 private:
  using State = Task::Books::State;
  // One device's queue, and the time that its tasks are expected to take.
  struct Lane {
    FairQueue queue;
    int queued = 0;
    std::array<Duration, kUrgencies> backlog = {};
  };
  // Tasks with one batch key that are held back until their batch window ends or the batch is full.
  struct Gathering {
    Time until;
    std::vector<Task*> tasks;
  };

  Lane& LaneOf(const Task& task) { return task.device == Device::kGpu ? gpu_ : cpu_; }
  static Duration Backlog(const Lane& lane, Priority priority);
  static bool IsSmall(const Task& task);
  static int64_t UnclaimedWindows(const Task& task);

  Status Count(const Task& task);
  void Hold(Task& task, Time now);
  void Release(const void* batch_key);
  void Dispatch(Task& task);
  void Enqueue(Task& task, bool front);
  void Dequeue(Task& task);
  // Whether the task has its memory. If not, sets it aside.
  bool MayStart(Task& task);
  Task* NextToStart(Lane& lane);
  void StartBatch(Task& leader, Duration budget, Duration each,
                  const std::function<bool(const Task&)>& suits = {});
  // These are in policy_sharing.cc.
  Duration SharingBudget() const;
  bool MayShare(const Task& task) const;
  // Sets the task aside if the threads are busy with runs of its weights. Returns whether it did.
  bool Defer(Task& task);
  void StartSharing(Task& leader);
  // For a task that has ended or has run for too long: queues those that waited for it.
  void StopSharing(Task& task);
  Duration GpuBatchBudget(const Task& leader, const CostModel::Costs& costs) const;
  CpuWork Claim(Task& task, int thread);
  void Charge(Task& task, Duration spent);
  void EndTurnIfOver(Task& task);
  void ChargeBatch(Task& leader, Duration spent);
  void EndBatch(Task& leader);
  void End(Task& task);

  const Options options_;
  const HasMemory has_memory_;
  const Merge merge_;
  std::vector<double> speeds_;  // Of each thread.
  bool separate_gpu_ = false;
  CostModel costs_;
  Lane cpu_;
  Lane gpu_;
  int64_t cpu_windows_ = 0;  // Queued and unclaimed.
  const void* last_gpu_key_ = nullptr;
  // For each urgency: the leader of the batch of several that last gave up the GPU unfinished.
  std::array<Task*, kUrgencies> paused_ = {};
  // The started tasks that have a weights_key, and the tasks that wait for one of them to end.
  std::vector<Task*> sharing_;
  std::vector<Task*> deferred_;
  Time now_;  // From the last Admit or Advance.

  int in_all_ = 0;
  std::unordered_map<uint64_t, int> for_user_;
  std::map<std::pair<uint64_t, uint64_t>, int> for_process_;
  std::set<std::pair<Time, Task*>> deadlines_;
  std::unordered_map<const void*, Gathering> gatherings_;
  std::set<std::pair<Time, const void*>> gathering_ends_;
  std::vector<Task*> ended_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_POLICY_H_
