#include "server/executors/gpu_executor.h"

#include <pthread.h>

#include <bit>
#include <fstream>

#include "core/errors.h"
#include "core/files.h"
#include "core/spin.h"
#include "kernels/digest.h"

namespace tensord {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kPreparedSteps = 8192;
constexpr int kCompilers = 2;
constexpr std::chrono::seconds kTrimPeriod{1};
constexpr std::string_view kTuningHeader = "tensord-group-size-1";

}  // namespace

GpuExecutor::GpuExecutor(Options options, Callbacks callbacks)
    : options_(std::move(options)), callbacks_(std::move(callbacks)), prepared_(kPreparedSteps) {}

GpuExecutor::~GpuExecutor() { Stop(Condition::TimePoint::max()); }

void GpuExecutor::Start() {
  const MutexLock lock(mutex_);
  Spawn("tensord-gpu", &GpuExecutor::Serve);
}

void GpuExecutor::Spawn(const char* name, void (GpuExecutor::*body)()) {
  if (stopping_) return;
  ++running_;
  threads_.emplace_back([this, name, body] {
    pthread_setname_np(pthread_self(), name);
    (this->*body)();
    const MutexLock lock(mutex_);
    --running_;
    changed_.NotifyAll();
  });
}

bool GpuExecutor::Stop(Condition::TimePoint until) {
  std::vector<std::thread> ended;
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    changed_.NotifyAll();
    work_changed_.NotifyAll();
    while (running_ > 0) {
      if (!changed_.Wait(mutex_, until)) return false;
    }
    ended.swap(threads_);
  }
  for (std::thread& thread : ended) thread.join();
  return true;
}

GpuExecutor::Report GpuExecutor::report(Condition::TimePoint until) {
  const MutexLock lock(mutex_);
  while (report_.starting && !stopping_ && changed_.Wait(mutex_, until)) {
  }
  return report_;
}

void GpuExecutor::Wake() {
  if (woken_.exchange(true)) return;
  { const MutexLock lock(mutex_); }  // The work thread is now either waiting, or yet to look.
  work_changed_.NotifyOne();
}

void GpuExecutor::Build(std::shared_ptr<const Segment> segment, bool urgent) {
  constexpr size_t kMostInBackground = 64;
  const MutexLock lock(mutex_);
  if (!urgent && to_build_.size() >= kMostInBackground) return;
  if (segment->gpu_state.exchange(Segment::GpuState::kBuilding) == Segment::GpuState::kBuilding)
    return;
  to_build_.push_back(std::move(segment));
  changed_.NotifyAll();
}

std::filesystem::path GpuExecutor::TuningFile() const {
  const ClFacts& facts = device_->facts();
  return options_.device.cache_directory / (Digest({facts.platform_name, facts.name}) + ".tuning");
}

void GpuExecutor::SetGroupSize(int64_t size) {
  group_size_ = size;
  if (options_.device.cache_directory.empty()) return;
  // Failing to store it costs only speed after a restart.
  (void)WriteFile(TuningFile(), {kTuningHeader, " ", std::to_string(size), "\n"});
}

GpuLimits GpuExecutor::LimitsFor(const Segment& segment) const {
  return {device_->limits().max_group_size,
          segment.gpu_group_size != 0 ? segment.gpu_group_size : group_size_.load()};
}

void GpuExecutor::Open() {
  Report report = {.starting = false};
  Status status(StatusCode::kFailedPrecondition,
                "there is no OpenCL device: it is turned off by --opencl-device none");
  if (!options_.enabled) {
    report.passed_over.push_back({"OpenCL", "it is turned off by --opencl-device none"});
  } else if (auto opened = GpuDevice::Open(options_.device, report.passed_over); opened.ok()) {
    device_ = *std::move(opened);
    report.device = device_.get();
    status = {};
    std::string header;
    uint64_t size = 0;
    if (!options_.device.cache_directory.empty()) std::ifstream(TuningFile()) >> header >> size;
    const bool usable = header == kTuningHeader && std::has_single_bit(size) &&
                        size <= static_cast<uint64_t>(device_->limits().max_group_size);
    group_size_ = usable ? static_cast<int64_t>(size) : device_->limits().tuned_group_size;
  } else {
    status = opened.status();
  }
  callbacks_.opened(status, status.ok() && device_->facts().is_cpu());

  const MutexLock lock(mutex_);
  report_ = std::move(report);
  changed_.NotifyAll();
  for (int i = 0; status.ok() && i < kCompilers; ++i) Spawn("tensord-build", &GpuExecutor::Compile);
}

void GpuExecutor::Serve() {
  Open();
  if (device_ == nullptr) return;
  SpinPolicy spin;
  bool untidy = false;
  bool stopping = false;
  Clock::time_point swept = Clock::now();
  while (!stopping) {
    woken_ = false;
    while (callbacks_.work()) {
      untidy = true;
      if (Clock::now() - swept < kTrimPeriod) continue;
      device_->host_access().Sweep();
      swept = Clock::now();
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
    if (idle) untidy = device_->Trim();
  }
}

void GpuExecutor::Compile() {
  while (true) {
    std::shared_ptr<const Segment> segment;
    {
      const MutexLock lock(mutex_);
      while (to_build_.empty() && !stopping_) changed_.Wait(mutex_);
      if (stopping_) return;
      segment = std::move(to_build_.front());
      to_build_.pop_front();
    }
    const Status status =
        GpuSequence::Prepare(*device_, segment->sequence, LimitsFor(*segment), true).status();
    segment->gpu_state = status.ok() ? Segment::GpuState::kBuilt : Segment::GpuState::kFailed;
    callbacks_.built(*segment, status);
  }
}

StatusOr<std::shared_ptr<GpuExecutor::Prepared>> GpuExecutor::Prepare(
    const std::shared_ptr<const Segment>& segment) {
  if (prepared_group_size_ != group_size_) {
    prepared_group_size_ = group_size_;
    while (prepared_.DropOldest()) {
    }
  }
  if (const auto* found = prepared_.Find(segment.get())) return *found;
  TD_ASSIGN_OR_RETURN(
      std::unique_ptr<GpuSequence> sequence,
      GpuSequence::Prepare(*device_, segment->sequence, LimitsFor(*segment), false));
  if (sequence == nullptr) return std::shared_ptr<Prepared>();
  auto unbuilt = Segment::GpuState::kUnbuilt;
  segment->gpu_state.compare_exchange_strong(unbuilt, Segment::GpuState::kBuilt);
  std::string kernel = JoinKernels(sequence->kernels());
  constexpr int64_t kOverhead = 16;  // As many steps, for the entry itself.
  return prepared_.Insert(
      segment.get(),
      std::make_shared<Prepared>(Prepared{segment, std::move(sequence), std::move(kernel)}),
      kOverhead + std::ssize(segment->sequence.steps));
}

}  // namespace tensord
