// The part of the scheduler that deals with the OpenCL device, and with its failures.
#include "server/scheduler/scheduler.h"

namespace tensord {
namespace {

using Outcome = Task::Outcome;
using Progress = GpuFlight::Progress;

}  // namespace

std::shared_ptr<GpuFlight> Scheduler::MakeFlight(Job& leader) {
  const Time now = Now();
  std::vector<GpuFlight::Member> members;
  ForEachMember(&leader, [&](Job& job) {
    Status status = job.Start(arenas_, now);
    if (job.gpu_quota != nullptr && job.gpu_allowance_ == nullptr)
      job.gpu_allowance_ = std::make_shared<GpuAllowance>(job.gpu_quota, job.client, job.priority);
    members.push_back({job.partition_tensors_, job.gpu_allowance_, std::move(status)});
  });
  return std::make_shared<GpuFlight>(leader.partition(), std::move(members));
}

// Runs one slice, on the worker's work thread. While the lock is released, OnGpuClosed may take the
// batch away and its jobs may be destroyed, so only the flight is touched then.
bool Scheduler::WorkOnGpu(GpuWorker& worker) {
  std::shared_ptr<GpuFlight> flight;
  std::shared_ptr<const Partition> partition;
  bool wanted = false;
  {
    const MutexLock lock(mutex_);
    if (gpu_worker_ != &worker) return false;
    on_gpu_ = policy_.TakeGpu();
    if (on_gpu_ == nullptr) return false;
    Job& leader = JobOf(on_gpu_);
    ForEachMember(on_gpu_,
                  [&](const Job& job) { wanted = wanted || job.outcome == Outcome::kDone; });
    if (leader.flight_ == nullptr) leader.flight_ = MakeFlight(leader);
    flight = leader.flight_;
    partition = leader.partition();
  }
  Duration spent{0};
  const StatusOr<Progress> progress =
      wanted ? flight->Advance(worker, Policy::kGpuSlice, spent) : Progress::kDone;
  if (!progress.ok() || *progress != Progress::kMore) flight->Land();
  if (!progress.ok()) worker.Suspect();

  Actions actions;
  {
    const Time end = Now();
    const MutexLock lock(mutex_);
    if (gpu_worker_ != &worker) return false;
    FinishSlice(JobOf(std::exchange(on_gpu_, nullptr)), progress, spent);
    policy_.Advance(end);
    Collect(actions);
    Staff(actions);
  }
  if (progress.ok() && *progress == Progress::kUnbuilt) worker.Build(partition, true);
  Perform(actions);
  return true;
}

void Scheduler::FinishSlice(Job& leader, const StatusOr<Progress>& progress, Duration spent) {
  using Result = Policy::GpuProgress;
  counters_.gpu_time += spent;
  const Result result = !progress.ok()                    ? Result::kFailed
                        : *progress == Progress::kMore    ? Result::kMore
                        : *progress == Progress::kUnbuilt ? Result::kUnbuilt
                                                          : Result::kDone;
  if (result != Result::kMore) {
    const std::shared_ptr<GpuFlight> flight = std::move(leader.flight_);
    size_t member = 0;
    ForEachMember(&leader, [&](Job& job) ABSL_NO_THREAD_SAFETY_ANALYSIS {
      const Status& refusal = flight->refusal(member++);
      job.NoteGpuEnd(refusal.ok() ? progress.status() : refusal,
                     refusal.ok() && flight->gate().touched());
      if (job.outcome != Outcome::kDone) return;
      if (!refusal.ok()) {
        job.outcome = Outcome::kFailed;
        job.turned_back_ = refusal.code() == StatusCode::kUnavailable;
      } else if (result == Result::kDone) {
        job.gpu_kernel_ = flight->kernel();
      } else if (result == Result::kUnbuilt) {
        if (job.partition_index_ == 0) job.started_ = Time::max();
        awaiting_build_.insert(&job);
      }
    });
  }
  if (result == Result::kDone) ++counters_.gpu_batches;
  policy_.FinishGpu(leader, spent, result);
}

// Takes a batch from a worker that will not finish it.
void Scheduler::Evacuate(Job& leader, const Status& why) {
  std::shared_ptr<GpuFlight> flight = std::move(leader.flight_);
  const bool still_writing = flight != nullptr && flight->gate().Abandon();
  ForEachMember(&leader, [&](Job& job) {
    job.NoteGpuEnd(why, flight != nullptr && flight->gate().touched());
    if (!still_writing) return;
    job.result_.status = {StatusCode::kDataLoss,
                          why.message() +
                              ". The device may yet write to the run's outputs, so "
                              "their memory must not be used again"};
    job.arena_.reset();
  });
  if (flight != nullptr) gpu_worker_->Bury(std::move(flight));
  policy_.FinishGpu(leader, {}, Policy::GpuProgress::kFailed);
}

void Scheduler::OnGpuOpened(GpuWorker& worker, bool is_cpu) {
  {
    const MutexLock lock(mutex_);
    gpu_worker_ = &worker;
    gpu_absence_ = {};
    policy_.SetSeparateGpu(!is_cpu);
  }
  worker.Wake();
}

void Scheduler::OnGpuClosed(const Status& why) {
  Actions actions;
  {
    const MutexLock lock(mutex_);
    gpu_absence_ = why;
    policy_.SetSeparateGpu(false);
    if (on_gpu_ != nullptr) Evacuate(JobOf(std::exchange(on_gpu_, nullptr)), why);
    while (Task* task = policy_.TakeGpu()) Evacuate(JobOf(task), why);
    gpu_worker_ = nullptr;
    // The GPU's remaining jobs wait for a build, for memory, or in a batch window.
    for (Job* job : jobs_) {
      const bool ended = job->books.state == Task::Books::State::kOutside;
      const bool aside =
          awaiting_build_.contains(job) || (job->awaits_memory_ && job->device == Device::kGpu);
      if (ended || (job->wanted != Device::kGpu && !aside)) continue;
      job->may_retry_ = true;
      Fail(*job, why);
    }
    Collect(actions);
    Staff(actions);
  }
  Perform(actions);
}

void Scheduler::OnBuilt(GpuWorker& worker, const Partition& partition, const Status& status) {
  Actions actions;
  {
    const MutexLock lock(mutex_);
    if (gpu_worker_ != &worker) return;
    for (auto at = awaiting_build_.begin(); at != awaiting_build_.end();) {
      Job& job = **at;
      if (job.partition().get() != &partition) {
        ++at;
        continue;
      }
      at = awaiting_build_.erase(at);
      status.ok() ? policy_.Resume(job) : Fail(job, status);
    }
    Collect(actions);
    Staff(actions);
  }
  Perform(actions);
}

}  // namespace tensord
