// The part of the scheduler that takes a job from one execution plan to the next, where the first
// one's results decide what follows. Each plan is queued anew, so even a loop that never ends gets
// only its fair share, and meets its deadline and its cancellation.
#include "server/scheduler/scheduler.h"

namespace tensord {
namespace {

// A small plan runs on the thread that ended the one before, and this many may follow each other
// so.
constexpr int kMostInline = 8;

}  // namespace

void Scheduler::Advance(const std::shared_ptr<Job>& job) {
  job->EndExecution(arenas_);
  if (!job->result_.status.ok()) return Continue(*job, {job->result_.status});
  if (std::optional<Continuation::Next> next = job->continuation->Advance(nullptr))
    return Continue(*job, *std::move(next));

  const Status posted = guest_threads_->Post(job->client.user, job->priority, [this, job] {
    const Continuation::GiveUp give_up = [&] {
      const MutexLock lock(mutex_);
      if (job->cancelled_ || is_overdue_) return WhyStopped(*job, Task::Outcome::kCancelled);
      return Now() < job->deadline ? Status() : WhyStopped(*job, Task::Outcome::kExpired);
    };
    Continuation::Next next = {give_up()};
    if (next.status.ok()) {
      const Guest guest(*this, job->client, job->priority);
      next = job->continuation->Advance(&give_up).value_or(Continuation::Next());
    }
    Continue(*job, std::move(next));
  });
  if (!posted.ok()) Continue(*job, {posted});
}

void Scheduler::Continue(Job& job, Continuation::Next next) {
  thread_local int depth = 0;
  Actions actions;
  ++depth;
  {
    const Time now = Now();
    const MutexLock lock(mutex_);
    if (next.execution != nullptr && job.options_.device == Device::kGpu)
      next.status = CheckGpuLocked(*next.execution);
    job.result_.status = std::move(next.status);
    if (!job.result_.status.ok() || next.execution == nullptr) {
      Retire(job, actions);
    } else {
      const Priority priority = job.priority;
      job.execution_.swap(next.execution);
      job.tensors_ = std::move(next.tensors);
      job.partition_index_ = 0;
      job.BeginPartition();
      Enter(job, now, actions);
      Collect(actions);
      if (depth <= kMostInline) RunInline(priority, 1, actions);
      Staff(actions);
    }
  }
  Perform(actions);
  --depth;
}

}  // namespace tensord
