#include "server/scheduler/job.h"

#include <algorithm>

#include "core/errors.h"

namespace tensord {

Job::Job(ClientId id, std::shared_ptr<const ExecutionPlan> execution, Tensors tensors,
         const RunOptions& options, Done done)
    : execution_(std::move(execution)),
      options_(options),
      tensors_(std::move(tensors)),
      done_(std::move(done)),
      received_(std::chrono::steady_clock::now()) {
  client = id;
  priority = options.priority;
  if (options.timeout.count() > 0) deadline = received_ + options.timeout;
}

void Job::BeginPartition() {
  const Partition& own = *partition();
  wanted = options_.device;
  batch_window = partition_index_ == 0 ? execution_->batch_window : Duration::zero();
  work = {&own, own.key, own.family, own.bytes, own.stage_windows};
  gpu = !own.gpu_support.ok() || received_ < own.gpu_retry_at.load() ? Gpu::kUnable
        : own.gpu_built                                              ? Gpu::kReady
                                                                     : Gpu::kUnbuilt;
}

Status Job::Start(ArenaPool& arenas, Time now) {
  started_ = std::min(started_, now);
  if (arena_ == nullptr && NeedsArena()) {
    TD_ASSIGN_OR_RETURN(arena_, arenas.Take(execution_->arena_bytes));
  }
  // A tensor in the arena that has no bytes has no arena either.
  static const auto* const kNothing = new ArenaPool::Block(std::make_shared<const Mapping>());
  partition_tensors_.clear();
  for (const auto& [tensor, arena_offset] : partition()->tensors) {
    partition_tensors_.push_back(
        tensor >= 0 ? tensors_[tensor]
                    : HostTensor{arena_ != nullptr ? arena_ : *kNothing, arena_offset});
  }
  return {};
}

void Job::RunWindow(int stage, int64_t window) const {
  partition()->cpu.RunWindow(
      stage, window, partition_tensors(),
      arena_ != nullptr ? arena_->data() + execution_->crossing_bytes : nullptr);
}

void Job::RunWhole() const {
  for (int stage = 0; stage < std::ssize(work.stage_windows); ++stage) {
    for (int64_t window = 0; window < work.stage_windows[stage]; ++window) RunWindow(stage, window);
  }
}

void Job::NoteGpuEnd(const Status& status, bool wrote) {
  may_retry_ = !(in_place && wrote);
  result_.status =
      status.ok() || may_retry_ ? status : Status(StatusCode::kAborted, status.message());
}

void Job::RecordPartition() {
  const std::string& kernel = device == Device::kCpu ? partition()->cpu_kernel : gpu_kernel_;
  if (partition_index_ == 0) {
    result_.device = device;
    result_.kernel = kernel;
  } else {
    if (result_.device != device) result_.device = Device::kAuto;
    if (!result_.kernel.ends_with("..."))
      result_.kernel = JoinKernels(std::array{result_.kernel, kernel});
  }
  result_.batch_size = std::max(result_.batch_size, batch_size);
}

void Job::Complete(ArenaPool& arenas, Time now) {
  partition_tensors_.clear();
  tensors_.clear();
  for (const IndexCheck& check : execution_->index_checks) {
    if (result_.status.ok()) result_.status = check.Apply(arena_->data());
  }
  if (arena_ != nullptr) arenas.Return(std::move(arena_));
  arena_claim_.reset();
  started_ = std::min(started_, now);
  result_.received = received_;
  result_.queued = started_ - received_;
  result_.ran = now - started_;
  std::exchange(done_, nullptr)(result_);
}

}  // namespace tensord
