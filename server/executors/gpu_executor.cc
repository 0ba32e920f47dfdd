#include "server/executors/gpu_executor.h"

#include <pthread.h>

#include <algorithm>

#include "core/errors.h"
#include "server/base/log.h"

namespace tensord {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kLooksPerTimeout = 5;
constexpr int kTimeoutsPerBuild = 12;
// Each worker that never comes back holds threads, a context and client memory.
constexpr size_t kMostStuckWorkers = 3;

double Seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

Status Degraded(const Status& why) {
  return {StatusCode::kFailedPrecondition, "the OpenCL device is degraded: " + why.message()};
}

}  // namespace

GpuExecutor::GpuExecutor(Options options, Callbacks callbacks)
    : options_(std::move(options)), callbacks_(std::move(callbacks)) {}

GpuExecutor::~GpuExecutor() { Stop(Condition::TimePoint::max()); }

void GpuExecutor::Start() {
  if (options_.enabled) {
    thread_ = std::thread(&GpuExecutor::Supervise, this);
    return;
  }
  // On this thread, so that even the first call is told why.
  constexpr const char* kReason = "it is turned off by --opencl-device none";
  {
    const MutexLock lock(mutex_);
    report_.worker.passed_over.push_back({"OpenCL", kReason});
  }
  callbacks_.closed(
      Error(StatusCode::kFailedPrecondition, "there is no OpenCL device: %s", kReason));
  Announce(Health::kNone, {});
}

bool GpuExecutor::Stop(Condition::TimePoint until) {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    changed_.NotifyAll();
  }
  if (thread_.joinable()) thread_.join();
  while (Reap() > 0) {
    const MutexLock lock(mutex_);
    if (!std::exchange(worker_changed_, false) && !changed_.Wait(mutex_, until)) return false;
  }
  return true;
}

GpuExecutor::Report GpuExecutor::report(Condition::TimePoint until) {
  const MutexLock lock(mutex_);
  while (report_.health == Health::kStarting && !stopping_ && changed_.Wait(mutex_, until)) {
  }
  if (report_.health == Health::kReady && worker_ != nullptr) report_.worker = worker_->state();
  return report_;
}

std::optional<GpuLimits> GpuExecutor::Expected() {
  const MutexLock lock(mutex_);
  if (report_.health == Health::kNone) return std::nullopt;
  return GpuLimits{.has_long = has_long_};
}

std::shared_ptr<GpuWorker> GpuExecutor::worker() {
  const MutexLock lock(mutex_);
  return worker_;
}

size_t GpuExecutor::Reap() {
  std::vector<std::shared_ptr<GpuWorker>> ended;  // Joined after the lock is released.
  const MutexLock lock(mutex_);
  std::erase_if(retired_, [&](std::shared_ptr<GpuWorker>& worker) {
    return worker->state().ended && (ended.push_back(worker), true);
  });
  return retired_.size();
}

bool GpuExecutor::Sleep(std::chrono::nanoseconds time) {
  const Clock::time_point until = Clock::now() + time;
  const MutexLock lock(mutex_);
  while (!stopping_ && changed_.Wait(mutex_, until)) {
  }
  return !stopping_;
}

void GpuExecutor::Announce(Health health, const Status& why) {
  const MutexLock lock(mutex_);
  if (health == Health::kDegraded) {
    report_.reason = why.message();
    ++report_.failures;
  }
  report_.health = health;
  changed_.NotifyAll();
}

Status GpuExecutor::Watch(GpuWorker& worker) {
  const auto period = options_.timeout / kLooksPerTimeout;
  bool announced = false;
  for (Clock::time_point look_at = Clock::now() + period;;) {
    {
      const MutexLock lock(mutex_);
      while (!worker_changed_ && !stopping_ && changed_.Wait(mutex_, look_at)) {
      }
      worker_changed_ = false;
      if (stopping_) return {};
    }
    GpuWorker::State state = worker.state();
    if (state.open && !std::exchange(announced, true)) {
      callbacks_.opened(worker, state.facts.is_cpu());
      const MutexLock lock(mutex_);
      has_long_ = state.facts.has_long;
      if (report_.health == Health::kDegraded)
        Log(Severity::kInfo, "the OpenCL device works again");
      report_ = {.health = Health::kReady, .failures = report_.failures};
      changed_.NotifyAll();
    }
    TD_RETURN_IF_ERROR(state.failure);
    if (Clock::now() < look_at) continue;
    look_at = Clock::now() + period;
    Reap();
    const bool work = worker.LookAtWork() >= kLooksPerTimeout;
    if (work || worker.LookAtBuilds() >= kTimeoutsPerBuild * kLooksPerTimeout) {
      return Error(StatusCode::kDeadlineExceeded, "%s did not end within %g s; see gpu-timeout",
                   work        ? "a launch"
                   : announced ? "a build"
                               : "opening it",
                   Seconds(options_.timeout) * (work ? 1 : kTimeoutsPerBuild));
    }
  }
}

void GpuExecutor::Supervise() {
  pthread_setname_np(pthread_self(), "tensord-watch");
  const auto degrade = [this](const Status& why, std::chrono::nanoseconds pause) {
    Log(Severity::kWarning,
        absl::StrFormat("serving on the CPU alone, and trying OpenCL again in %g s: %s",
                        Seconds(pause), why.message()));
    Announce(Health::kDegraded, why);
    bool go_on = Sleep(pause);
    while (go_on && Reap() >= kMostStuckWorkers) go_on = Sleep(pause);
    return go_on;
  };
  bool failed_before = !options_.hold_off_reason.empty();
  if (failed_before) {
    const Status why(StatusCode::kInternal, options_.hold_off_reason);
    callbacks_.closed(Degraded(why));
    if (!degrade(why, options_.hold_off)) return;
  }
  options_.loading();

  const auto changed = [this] {
    const MutexLock lock(mutex_);
    worker_changed_ = true;
    changed_.NotifyAll();
  };
  for (auto pause = options_.retry;; pause = std::min(2 * pause, 64 * options_.retry)) {
    const auto worker = std::make_shared<GpuWorker>(
        GpuWorker::Options{options_.device, failed_before, options_.retry},
        GpuWorker::Callbacks{callbacks_.work, callbacks_.built, changed});
    {
      const MutexLock lock(mutex_);
      worker_ = worker;
    }
    const Clock::time_point start = Clock::now();
    const Status why = Watch(*worker);
    if (Clock::now() - start > 64 * options_.retry) pause = options_.retry;
    // A device that is absent at the start stays so: the loader looks for drivers only once.
    const bool absent = !failed_before && why.code() == StatusCode::kFailedPrecondition;
    callbacks_.closed(why.ok() ? Status(StatusCode::kUnavailable, "the daemon is shutting down")
                      : absent ? why
                               : Degraded(why));
    {
      const MutexLock lock(mutex_);
      report_.worker = worker->state();
      retired_.push_back(std::move(worker_));
    }
    worker->Stop();
    if (absent) return Announce(Health::kNone, why);
    if (why.ok() || !degrade(why, pause)) return;
    failed_before = true;
  }
}

}  // namespace tensord
