#include "server/executors/gpu_worker.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <sstream>

#include "core/dcheck.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/spin.h"
#include "kernels/base/digest.h"
#include "server/base/log.h"

namespace tensord {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kPreparedNodes = 8192;
// After a build finds no room for a model's weights, the next waits this many times `build_retry`,
// because finding that out costs packing most of them.
constexpr int kRetriesPerShortage = 30;
constexpr std::chrono::seconds kTrimPeriod{1};
constexpr std::chrono::milliseconds kSweepPeriod{250};  // While there is work.
constexpr std::string_view kTuningHeader = "tensord-group-size-1";

// Lets a signal handler run on this thread after a driver has overflowed its stack.
class SignalStack {
 public:
  SignalStack() : memory_(1 << 16) {
    const stack_t own = {.ss_sp = memory_.data(), .ss_size = memory_.size()};
    sigaltstack(&own, &earlier_);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() { sigaltstack(&earlier_, nullptr); }

 private:
  std::vector<std::byte> memory_;
  stack_t earlier_ = {};
};

}  // namespace

std::optional<int64_t> GpuWorker::ParseTuning(const std::string& text, int64_t most) {
  std::string header;
  int64_t size = 0;
  std::istringstream(text) >> header >> size;
  const bool sound =
      header == kTuningHeader && size > 0 && size <= most && std::has_single_bit<uint64_t>(size);
  return sound ? std::optional(size) : std::nullopt;
}

GpuWorker::GpuWorker(Options options, Callbacks callbacks)
    : options_(std::move(options)),
      callbacks_(std::move(callbacks)),
      prepared_(kPreparedNodes),
      thread_(&GpuWorker::Live, this) {}

GpuWorker::~GpuWorker() {
  Stop();
  thread_.join();
}

GpuWorker::State GpuWorker::state() {
  const MutexLock lock(mutex_);
  state_.group_size = group_size_;
  if (state_.open) state_.programs = device_->programs().stats();
  return state_;
}

void GpuWorker::Stop() {
  const MutexLock lock(mutex_);
  stopping_ = true;
  builds_changed_.NotifyAll();
  work_changed_.NotifyAll();
}

void GpuWorker::Wake() {
  if (woken_.exchange(true)) return;
  // Taking the lock ensures that the work thread is either waiting, or has yet to read `woken_`.
  { const MutexLock lock(mutex_); }
  work_changed_.NotifyOne();
}

void GpuWorker::Build(std::shared_ptr<const Partition> partition, bool urgent) {
  constexpr size_t kMostInBackground = 64;
  const MutexLock lock(mutex_);
  if (!urgent && to_build_.size() >= kMostInBackground) return;
  if (!building_.insert(partition.get()).second) return;
  to_build_.emplace_back(std::move(partition),
                         urgent ? Weights::Need::kRequired : Weights::Need::kSpeculative);
  builds_changed_.NotifyOne();
}

void GpuWorker::Bury(std::shared_ptr<void> remains) {
  const MutexLock lock(mutex_);
  TD_DCHECK(!stopping_);
  buried_.push_back(std::move(remains));
}

int GpuWorker::LookAtBuilds() {
  int most = 0;
  for (Heartbeat& heartbeat : build_heartbeats_) most = std::max(most, heartbeat.Look());
  return most;
}

std::filesystem::path GpuWorker::TuningFile(const ClFacts& facts) const {
  return options_.device.cache_directory / (Digest({facts.platform_name, facts.name}) + ".tuning");
}

void GpuWorker::SetGroupSize(int64_t size) {
  group_size_ = size;
  if (options_.device.cache_directory.empty()) return;
  // Failing to store it costs only speed after a restart.
  (void)WriteFile(TuningFile(state().facts), {kTuningHeader, " ", std::to_string(size), "\n"});
}

Status GpuWorker::Open() {
  const Heartbeat::Busy busy(build_heartbeats_[0]);
  State state;
  StatusOr<std::unique_ptr<GpuDevice>> opened = GpuDevice::Open(options_.device, state.passed_over);
  Status status = opened.ok() && options_.probe ? (*opened)->Probe() : opened.status();
  if (status.ok()) {
    device_ = *std::move(opened);
    state.open = true;
    state.facts = device_->facts();
    state.memory_path = device_->memory_path();
    state.max_group_size = device_->limits().max_group_size;
    const StatusOr<std::string> tuning = options_.device.cache_directory.empty()
                                             ? std::string()
                                             : ReadFile(TuningFile(state.facts), 100);
    group_size_ = ParseTuning(tuning.ok() ? *tuning : "", state.max_group_size)
                      .value_or(device_->limits().tuned_group_size);
  }
  if (!state.open || state.facts.is_cpu()) state.closed_nodes = FindClosedNodes();
  const MutexLock lock(mutex_);
  state_ = std::move(state);
  return status;
}

void GpuWorker::Live() {
  pthread_setname_np(pthread_self(), "tensord-gpu");
  const SignalStack signal_stack;
  std::vector<std::jthread> compilers;
  Status status = Open();
  if (status.ok()) {
    for (int i = 1; i <= kCompilers; ++i)
      compilers.emplace_back([this, i] { Compile(build_heartbeats_[i]); });
    callbacks_.changed();
    status = Serve();
  }
  {
    const MutexLock lock(mutex_);
    state_.failure = std::move(status);
  }
  callbacks_.changed();

  std::vector<std::shared_ptr<void>> buried;
  {
    const MutexLock lock(mutex_);
    while (!stopping_) work_changed_.Wait(mutex_);
    state_.open = false;
    buried.swap(buried_);
  }
  compilers.clear();
  buried.clear();
  SweepPrepared();
  while (prepared_.DropOldest()) {
  }
  device_.reset();
  {
    const MutexLock lock(mutex_);
    state_.ended = true;
  }
  callbacks_.changed();
}

Status GpuWorker::Serve() {
  SpinPolicy spin;
  bool untidy = false;
  bool stopping = false;
  Clock::time_point swept = Clock::now();
  const auto work = [&] {
    const Heartbeat::Busy busy(work_heartbeat_);
    if (!callbacks_.work(*this)) return false;
    if (Clock::now() - swept >= kSweepPeriod) {
      device_->host_access().Sweep();
      SweepPrepared();
      swept = Clock::now();
    }
    return true;
  };
  while (!stopping) {
    if (woken_.exchange(false)) untidy = true;
    while (work()) {
      untidy = true;
      if (!std::exchange(suspected_, false)) continue;
      const Heartbeat::Busy busy(work_heartbeat_);
      TD_RETURN_IF_ERROR(device_->Probe());
    }
    bool idle = false;
    spin.Wait([this] { return woken_.load(); },
              [&] {
                const MutexLock lock(mutex_);
                const Clock::time_point until =
                    untidy ? Clock::now() + kTrimPeriod : Clock::time_point::max();
                while (!woken_ && !stopping_ && !idle) idle = !work_changed_.Wait(mutex_, until);
                stopping = stopping_;
              });
    const Heartbeat::Busy busy(work_heartbeat_);
    if (!idle) continue;
    const bool has_weights = SweepPrepared();
    untidy = device_->Trim() || has_weights;
  }
  return {};
}

void GpuWorker::Compile(Heartbeat& heartbeat) {
  pthread_setname_np(pthread_self(), "tensord-build");
  const SignalStack signal_stack;
  while (true) {
    std::shared_ptr<const Partition> partition;
    Weights::Need need = {};
    {
      const MutexLock lock(mutex_);
      while (to_build_.empty() && !stopping_) builds_changed_.Wait(mutex_);
      if (stopping_) return;
      std::tie(partition, need) = std::move(to_build_.front());
      to_build_.pop_front();
    }
    const Heartbeat::Busy busy(heartbeat);
    StatusOr<std::shared_ptr<Prepared>> made = Make(partition, need, &heartbeat);
    Status status = made.status();
    if (made.ok() && (*made)->has_weights) {
      const MutexLock lock(mutex_);
      built_[partition.get()].swap(*made);
    }
    partition->gpu_built = status.ok();
    if (need == Weights::Need::kSpeculative && status.code() == StatusCode::kResourceExhausted) {
      LogSparingly(Severity::kWarning, "a model stays on the CPU: " + status.message());
      partition->gpu_retry_at = Clock::now() + kRetriesPerShortage * options_.build_retry;
      status = {};  // A run that has begun to wait for this build will ask for an urgent one.
    } else if (!status.ok()) {
      partition->gpu_retry_at = Clock::now() + options_.build_retry;
      LogSparingly(Severity::kWarning, "an OpenCL build failed: " + status.message());
    }
    {
      const MutexLock lock(mutex_);
      building_.erase(partition.get());
    }
    callbacks_.built(*this, *partition, status);
    Wake();  // So that the work thread will collect `built_`, and free it once it is unused.
  }
}

StatusOr<std::shared_ptr<GpuWorker::Prepared>> GpuWorker::Make(
    const std::shared_ptr<const Partition>& partition, Weights::Need need, Heartbeat* heartbeat) {
  const int64_t group_size = group_size_;
  GpuLimits limits = device_->limits();
  limits.tuned_group_size = partition->gpu_group_size != 0 ? partition->gpu_group_size : group_size;
  // A network has many programs and weights, so the watchdog's timeout starts anew for each.
  const auto progress = [heartbeat] {
    if (heartbeat != nullptr) heartbeat->MoveOn();
  };
  TD_ASSIGN_OR_RETURN(
      std::unique_ptr<GpuExecutable> graph,
      GpuExecutable::Prepare(*device_, partition->graph, limits, heartbeat != nullptr,
                             partition->payer.With(need), progress));
  if (graph == nullptr) return std::shared_ptr<Prepared>();
  std::string kernel = JoinKernels(graph->kernels());
  return std::make_shared<Prepared>(Prepared{partition, std::move(graph), std::move(kernel),
                                             group_size, std::ssize(partition->graph.nodes),
                                             !partition->graph.constants.empty()});
}

std::shared_ptr<GpuWorker::Prepared> GpuWorker::Keep(const Partition* key,
                                                     std::shared_ptr<Prepared> prepared) {
  constexpr int64_t kOverhead = 16;  // The cost of the entry itself, in nodes.
  const int64_t weight = kOverhead + prepared->nodes;
  return prepared_.Insert(key, nullptr, weight) = std::move(prepared);
}

bool GpuWorker::SweepPrepared() {
  decltype(built_) built;
  {
    const MutexLock lock(mutex_);
    built.swap(built_);
  }
  for (auto& [key, prepared] : built) Keep(key, std::move(prepared));
  prepared_.DropIf([](const auto& entry) { return entry.value->partition.expired(); });
  return std::ranges::any_of(prepared_.entries(),
                             [](const auto& entry) { return entry.value->has_weights; });
}

StatusOr<std::shared_ptr<GpuWorker::Prepared>> GpuWorker::Prepare(
    const std::shared_ptr<const Partition>& partition) {
  // The key is an address, so an entry may be that of a dead partition that lay there before.
  const auto serves = [this](const std::shared_ptr<Prepared>& prepared) {
    return prepared != nullptr && !prepared->partition.expired() &&
           prepared->group_size == group_size_;
  };
  if (const auto* found = prepared_.Find(partition.get()); found != nullptr && serves(*found))
    return *found;
  std::shared_ptr<Prepared> prepared;
  {
    const MutexLock lock(mutex_);
    if (auto node = built_.extract(partition.get())) prepared = std::move(node.mapped());
  }
  if (!serves(prepared)) {
    TD_ASSIGN_OR_RETURN(prepared, Make(partition, Weights::Need::kRequired, nullptr));
  }
  partition->gpu_built = prepared != nullptr;
  return prepared == nullptr ? prepared : Keep(partition.get(), std::move(prepared));
}

}  // namespace tensord
