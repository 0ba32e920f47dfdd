#include "server/scheduler/scheduler.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <future>

#include "core/errors.h"
#include "core/files.h"

namespace tensord {
namespace {

using namespace std::chrono_literals;
using Outcome = Task::Outcome;

// While there is work, spare memory is freed this often. The cost model is stored less often, to
// spare a board's flash.
constexpr Duration kTidyDelay = 5s;
constexpr Duration kSavePeriod = 60s;

}  // namespace

Scheduler::Scheduler(const Options& options)
    : options_(options),
      arenas_(options.most_idle_bytes),
      policy_(options.policy, std::bind_front(&Scheduler::HasMemory, this),
              [](Task& leader) { JobOf(&leader).MergeFollowers(); }),
      worker_awake_(options.policy.threads),
      workers_asleep_(options.policy.threads),
      gpu_(options.gpu, {.opened = std::bind_front(&Scheduler::OnGpuOpened, this),
                         .closed = std::bind_front(&Scheduler::OnGpuClosed, this),
                         .work = std::bind_front(&Scheduler::WorkOnGpu, this),
                         .built = std::bind_front(&Scheduler::OnBuilt, this)}) {
  constexpr int64_t kLargestFile = int64_t{1} << 20;
  if (const StatusOr<std::string> costs = ReadFile(options.costs_file, kLargestFile); costs.ok())
    policy_.costs().Parse(*costs);
  pool_.emplace(threads(), options.topology,
                [this](int worker) { return WorkOnCpu(worker, nullptr); });
  timer_ = std::thread(&Scheduler::KeepTime, this);
  gpu_.Start();
}

Scheduler::~Scheduler() {
  Drain(Now());
  gpu_.Stop(Time::max());
  {
    const MutexLock lock(mutex_);
    while (!jobs_.empty()) drained_.Wait(mutex_);
    stopping_ = true;
    timer_changed_.NotifyAll();
  }
  guest_threads_.reset();
  timer_.join();
  pool_.reset();
}

int Scheduler::AdmitAll(std::span<const std::shared_ptr<Job>> jobs, bool is_handed_off,
                        Actions& actions) {
  const Time now = Now();
  const MutexLock lock(mutex_);
  counters_.handed_off_runs += is_handed_off ? std::ssize(jobs) : 0;
  int urgency = kUrgencies;
  Priority priority = Priority::kBackground;
  for (const std::shared_ptr<Job>& job : jobs) {
    job->self_ = job;
    jobs_.insert(job.get());
    if (job->priority == Priority::kRealtime) ++realtime_jobs_;
    Admit(*job, now, actions);
    if (UrgencyOf(job->priority) < urgency) urgency = UrgencyOf(priority = job->priority);
  }
  Collect(actions);
  RunInline(priority, jobs.size(), actions);
  if (tidy_at_ == Time::max()) tidy_at_ = now + kTidyDelay;
  Staff(actions);
  if (!is_handed_off || jobs[0]->has_ended_ || actions.workers.empty() ||
      !pool_->Borrow(actions.workers[0]))
    return -1;
  return jobs[0]->borrowed_worker_ = actions.workers[0];
}

void Scheduler::Submit(std::span<const std::shared_ptr<Job>> jobs) {
  Actions actions;
  AdmitAll(jobs, false, actions);
  Perform(actions);
}

void Scheduler::SubmitAndWork(std::span<const std::shared_ptr<Job>> jobs,
                              const std::function<void()>& on_long) {
  constexpr Duration kLong = 500us;
  Actions actions;
  const int worker = AdmitAll(jobs, true, actions);
  Perform(actions);
  if (worker < 0) return;
  Job& own = *jobs[0];
  StandIn stand_in = {own, Now() + kLong, &on_long};
  for (bool more_soon = false; pool_->TakeWake(worker, more_soon, own.has_ended_);)
    more_soon = WorkOnCpu(worker, &stand_in);
  if (own.has_ended_) return;
  const MutexLock lock(mutex_);
  GiveBackWorker(own);
}

void Scheduler::GiveBackWorker(Job& job) {
  if (job.borrowed_worker_ >= 0) pool_->GiveBack(std::exchange(job.borrowed_worker_, -1));
}

// The bound keeps other threads' submissions from occupying this thread for ever.
void Scheduler::RunInline(Priority priority, size_t count, Actions& actions) {
  for (size_t done = 0; done < count;) {
    const std::optional<Policy::CpuWork> work = policy_.TakeInline(priority);
    if (!work) break;
    done += work->task->batch_size;
    counters_.inline_runs += work->task->batch_size;
    actions.wake_gpu = policy_.has_gpu_work();
    RunCpu(*work, actions);
  }
}

JobResult Scheduler::Run(ClientId client, std::shared_ptr<const ExecutionPlan> execution,
                         Job::Tensors tensors, const RunOptions& options) {
  const auto promise = std::make_shared<std::promise<JobResult>>();
  const auto job =
      std::make_shared<Job>(client, std::move(execution), std::move(tensors), options,
                            [promise](const JobResult& result) { promise->set_value(result); });
  Submit({&job, 1});
  return promise->get_future().get();
}

Status Scheduler::CheckGpu(const ExecutionPlan& execution) {
  const MutexLock lock(mutex_);
  return CheckGpuLocked(execution);
}

Status Scheduler::CheckGpuLocked(const ExecutionPlan& execution) const {
  TD_RETURN_IF_ERROR(gpu_absence_);
  for (const auto& partition : execution.partitions) TD_RETURN_IF_ERROR(partition->gpu_support);
  return {};
}

void Scheduler::Admit(Job& job, Time now, Actions& actions) {
  Status& status = job.result_.status;
  if (job.options_.device == Device::kGpu) status = CheckGpuLocked(*job.execution_);
  if (draining_) status = {StatusCode::kUnavailable, "the daemon is shutting down"};
  if (!status.ok()) return Retire(job, actions);
  if (job.continuation != nullptr) return actions.advance.push_back(job.self_);
  job.BeginPartition();
  Enter(job, now, actions);
}

// Gives the policy the job's current partition.
void Scheduler::Enter(Job& job, Time now, Actions& actions) {
  job.result_.status = policy_.Admit(job, now);
  if (!job.result_.status.ok()) return Retire(job, actions);
  if (job.cancelled_ || is_overdue_) policy_.Stop(job, Outcome::kCancelled);
}

void Scheduler::Retire(Job& job, Actions& actions) {
  ++counters_.runs;
  jobs_.erase(&job);
  job.has_ended_ = true;
  // Before the client hears, since it may then take the core of the thread that borrowed it.
  GiveBackWorker(job);
  if (job.priority == Priority::kRealtime && --realtime_jobs_ == 0) realtime_ended_.NotifyAll();
  actions.complete.push_back(std::move(job.self_));
  if (draining_) drained_.NotifyAll();
}

void Scheduler::Fail(Job& job, Status status) {
  job.result_.status = std::move(status);
  policy_.Stop(job, Outcome::kFailed);
}

bool Scheduler::HasMemory(Task& task) {
  Job& job = JobOf(&task);
  const auto resume = [&] { return [this, held = job.self_] { OnMemory(*held); }; };
  if (job.arena_quota != nullptr && job.arena_claim_ == nullptr && job.NeedsArena()) {
    job.arena_claim_ =
        job.arena_quota->Ask({job.client, job.priority, job.execution_->arena_bytes}, resume());
  }
  bool ready = job.arena_claim_ == nullptr || job.arena_claim_->granted();
  if (ready && job.device == Device::kGpu && job.gpu_allowance_ != nullptr)
    ready = job.gpu_allowance_->IsReady(resume());
  job.awaits_memory_ = !ready;
  return ready;
}

void Scheduler::OnMemory(Job& job) {
  Actions actions;
  {
    const MutexLock lock(mutex_);
    if (!std::exchange(job.awaits_memory_, false)) return;
    policy_.Resume(job);
    Staff(actions);
  }
  Perform(actions);
}

void Scheduler::Cancel(Job& job) {
  Actions actions;
  {
    const MutexLock lock(mutex_);
    job.cancelled_ = true;
    policy_.Stop(job, Outcome::kCancelled);
    Collect(actions);
  }
  Perform(actions);
}

Status Scheduler::WhyStopped(const Job& job, Outcome outcome) const {
  if (outcome == Outcome::kExpired) {
    return Error(StatusCode::kDeadlineExceeded, "the run did not end within its timeout of %d us",
                 job.options_.timeout.count());
  }
  if (!draining_ || job.cancelled_) return {StatusCode::kCancelled, "the run was cancelled"};
  // UNAVAILABLE tells a client that it may try again.
  const bool half_done = job.in_place && job.started_ != Time::max();
  return {half_done ? StatusCode::kAborted : StatusCode::kUnavailable,
          "the daemon shut down before the run ended"};
}

void Scheduler::Collect(Actions& actions) {
  std::vector<Task*>& ended = policy_.ended();
  // NOLINTNEXTLINE(modernize-loop-convert): Enter may add more.
  for (size_t i = 0; i < ended.size(); ++i) {
    Job& job = JobOf(ended[i]);
    if (!awaiting_build_.empty()) awaiting_build_.erase(&job);
    job.awaits_memory_ = false;
    if (job.gpu_allowance_ != nullptr) actions.release.push_back(job.gpu_allowance_->Surrender());
    if (job.wants_gpu_build) actions.build.push_back(job.partition());
    (job.device == Device::kCpu ? job.result_.cpu_time : job.result_.gpu_time) += job.books.spent;
    if (job.outcome == Outcome::kDone) {
      ++(job.device == Device::kCpu ? counters_.cpu_runs : counters_.gpu_runs);
      job.RecordPartition();
      if (job.partition_index_ + 1 < job.execution_->partitions.size()) {
        ++job.partition_index_;
        job.BeginPartition();
        Enter(job, Now(), actions);
        continue;
      }
      if (job.continuation != nullptr) {
        actions.advance.push_back(job.self_);
        continue;
      }
    } else if (job.result_.status.code() == StatusCode::kDataLoss) {
      // Keep this status, whatever else stopped the job: the client must not reuse the outputs.
    } else if (job.outcome != Outcome::kFailed) {
      job.result_.status = WhyStopped(job, job.outcome);
    } else if (std::exchange(job.turned_back_, false)) {
      job.batch_window = {};
      Enter(job, Now(), actions);
      continue;
    } else if (job.device == Device::kGpu && job.wanted == Device::kAuto && job.may_retry_) {
      job.wanted = Device::kCpu;
      Enter(job, Now(), actions);
      continue;
    }
    Retire(job, actions);
  }
  ended.clear();
}

void Scheduler::Staff(Actions& actions) {
  int wanted = workers_asleep_ > 0 ? policy_.cpu_demand() - workers_on_their_way_ : 0;
  for (int i = 0; i < threads() && wanted > 0 && policy_.Suits(i); ++i) {
    if (worker_awake_[i]) continue;
    worker_awake_[i] = true;
    --workers_asleep_;
    ++workers_on_their_way_;
    --wanted;
    actions.workers.push_back(i);
  }
  actions.wake_gpu = policy_.has_gpu_work();
  if (const Time next = std::min(policy_.NextEvent(), tidy_at_); next < timer_set_for_) {
    timer_set_for_ = next;
    timer_changed_.NotifyOne();
  }
}

void Scheduler::Perform(Actions& actions) {
  for (const int worker : actions.workers) pool_->Wake(worker);
  if (actions.on_long != nullptr) (*std::exchange(actions.on_long, nullptr))();
  const std::shared_ptr<GpuWorker> gpu =
      actions.wake_gpu || !actions.build.empty() ? gpu_.worker() : nullptr;
  if (std::exchange(actions.wake_gpu, false) && gpu != nullptr) gpu->Wake();
  actions.release.clear();
  if (!actions.complete.empty()) {
    const Time now = Now();
    for (const std::shared_ptr<Job>& job : actions.complete) job->Complete(arenas_, now);
  }
  for (std::shared_ptr<const Partition>& partition : actions.build) {
    if (gpu != nullptr && !partition->gpu_built) gpu->Build(std::move(partition), false);
  }
  for (const std::shared_ptr<Job>& job : actions.advance) Advance(job);
  actions.advance.clear();
  actions.workers.clear();
  actions.complete.clear();
  actions.build.clear();
}

Duration Scheduler::RunCpu(const Policy::CpuWork& work, Actions& actions) {
  if (work.first) {
    const Time now = Now();
    ForEachMember(work.task, [&](Job& job) ABSL_NO_THREAD_SAFETY_ANALYSIS {
      Status status = job.Start(arenas_, now);
      if (!status.ok()) Fail(job, std::move(status));
    });
  }
  const bool realtime = work.task->priority == Priority::kRealtime;
  const bool background = work.task->priority == Priority::kBackground;

  const int followed =
      !work.whole && !background && work.stage + 1 < std::ssize(work.task->work.stage_windows) ? 1
                                                                                               : 0;
  stages_to_follow_ += followed;
  ++cpu_steps_running_;
  mutex_.Unlock();
  const bool woke_a_client = !actions.complete.empty();
  Perform(actions);
  CpuPool::SetUrgent(realtime);
  // The pool may occupy every core, and Linux would leave other threads waiting for milliseconds.
  if (!work.whole && (background || woke_a_client)) sched_yield();
  const Time start = Now();
  if (work.whole) {
    ForEachMember(work.task, [](const Job& job) { job.RunWhole(); });
  } else {
    JobOf(work.task).RunWindow(work.stage, work.window);
  }
  const Time end = Now();
  mutex_.Lock();

  stages_to_follow_ -= followed;
  --cpu_steps_running_;
  ++counters_.cpu_steps;
  counters_.cpu_batches += work.first ? 1 : 0;
  counters_.cpu_time += end - start;
  policy_.FinishCpu(work, end - start);
  policy_.Advance(end);
  Collect(actions);
  return end - start;
}

bool Scheduler::WorkOnCpu(int worker, StandIn* stand_in) {
  Actions actions;
  bool more_soon = false;
  {
    const MutexLock lock(mutex_);
    --workers_on_their_way_;
    Policy::Turn turn;  // `actions` keeps a task that has ended alive.
    while (policy_.Suits(worker)) {
      const std::optional<Policy::CpuWork> work = policy_.TakeCpu(worker, turn);
      if (!work) break;
      Staff(actions);
      if (stand_in != nullptr && (work->task != &stand_in->own || Now() >= stand_in->long_at))
        actions.on_long = std::exchange(stand_in->on_long, nullptr);
      if (work->task->is_guest) {
        turn = {};
        Host(*static_cast<Guest*>(work->task), actions);
      } else {
        turn.spent += RunCpu(*work, actions);
      }
      if (stand_in != nullptr && stand_in->own.has_ended_) break;
    }
    worker_awake_[worker] = false;
    ++workers_asleep_;
    more_soon = stages_to_follow_ > 0;
    Staff(actions);
  }
  Perform(actions);
  return more_soon;
}

void Scheduler::KeepTime() {
  pthread_setname_np(pthread_self(), "tensord-timer");
  prctl(PR_SET_TIMERSLACK, 1);  // A batch window may be shorter than the default slack.
  int64_t runs_when_tidied = 0;
  int64_t runs_when_saved = 0;
  Time save_at = Now();
  while (true) {
    Actions actions;
    bool tidy = false;
    bool save = false;
    {
      const MutexLock lock(mutex_);
      timer_set_for_ = std::min(policy_.NextEvent(), tidy_at_);
      if (!stopping_) timer_changed_.Wait(mutex_, timer_set_for_);
      if (stopping_) return;
      const Time now = Now();
      tidy = now >= tidy_at_;
      if (tidy) {
        save = now >= save_at && std::exchange(runs_when_saved, counters_.runs) != counters_.runs;
        if (save) save_at = now + kSavePeriod;
        const bool idle =
            std::exchange(runs_when_tidied, counters_.runs) == counters_.runs && jobs_.empty();
        tidy_at_ = idle && runs_when_saved == counters_.runs ? Time::max() : now + kTidyDelay;
      }
      policy_.Advance(now);
      Collect(actions);
      Staff(actions);
    }
    Perform(actions);
    if (tidy) arenas_.Trim();
    if (save) SaveCosts();
  }
}

// Errors are ignored: without the file, the costs are learned again after a restart.
void Scheduler::SaveCosts() {
  if (options_.costs_file.empty()) return;
  std::string text;
  {
    const MutexLock lock(mutex_);
    text = policy_.costs().Serialize();
  }
  (void)WriteFile(options_.costs_file, {text});
}

bool Scheduler::Drain(Time until) {
  Actions actions;
  {
    const MutexLock lock(mutex_);
    if (std::exchange(draining_, true)) return jobs_.empty();
    while (!jobs_.empty() && drained_.Wait(mutex_, until)) {
    }
    is_overdue_ = true;
    for (Job* job : jobs_) policy_.Stop(*job, Outcome::kCancelled);
    Collect(actions);
  }
  Perform(actions);
  SaveCosts();
  const Time give_up = Now() + 1s;
  {
    const MutexLock lock(mutex_);
    while (!jobs_.empty()) {
      if (!drained_.Wait(mutex_, give_up)) return false;
    }
  }
  return gpu_.Stop(give_up);
}

bool Scheduler::Progressing() {
  const MutexLock lock(mutex_);
  const bool moved = std::exchange(cpu_steps_seen_, counters_.cpu_steps) != counters_.cpu_steps;
  return moved || (cpu_steps_running_ == 0 && policy_.cpu_demand() == 0);
}

void Scheduler::AddLimits(std::map<std::string, int64_t>& limits) const {
  limits["max_batch"] = options_.policy.max_batch;
  limits["max_runs_per_process"] = options_.policy.max_for_process;
  limits["max_runs_per_user"] = options_.policy.max_for_user;
  limits["max_runs"] = options_.policy.max_in_all;
}

void Scheduler::AddCounters(std::map<std::string, int64_t>& counters) {
  const MutexLock lock(mutex_);
  counters["runs"] = counters_.runs;
  counters["runs_in_flight"] = std::ssize(jobs_);
  counters["cpu_runs"] = counters_.cpu_runs;
  counters["inline_runs"] = counters_.inline_runs;
  counters["handed_off_runs"] = counters_.handed_off_runs;
  counters["gpu_runs"] = counters_.gpu_runs;
  counters["gpu_batches"] = counters_.gpu_batches;
  counters["cpu_batches"] = counters_.cpu_batches;
  counters["cpu_busy_us"] = counters_.cpu_time / 1us;
  counters["gpu_busy_us"] = counters_.gpu_time / 1us;
  counters["cpu_queued"] = policy_.queued(Device::kCpu);
  counters["gpu_queued"] = policy_.queued(Device::kGpu);
  counters["arenas_mapped"] = arenas_.mapped();
}

}  // namespace tensord
