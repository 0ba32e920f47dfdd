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
  wanted = options_.profile && options_.device == Device::kAuto ? Device::kCpu : options_.device;
  batch_.reset();
  batch_window = partition_index_ == 0 ? execution_->batch_window : Duration::zero();
  work = {&own,      own.key,           own.family,
          own.bytes, own.stage_windows, options_.profile ? 0 : own.cpu.weights_key()};
  gpu = !own.gpu_support.ok() || received_ < own.gpu_retry_at.load() ? Gpu::kUnable
        : own.gpu_built                                              ? Gpu::kReady
                                                                     : Gpu::kUnbuilt;
}

Status Job::Start(ArenaPool& arenas, Time now) {
  started_ = std::min(started_, partition_started_ = now);
  if (options_.profile) clocks_ = std::make_unique<NodeClock[]>(partition()->graph.nodes.size());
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

void Job::MergeFollowers() {
  std::vector<const CpuExecutable*> members = {&partition()->cpu};
  for (const Task* follower : followers)
    members.push_back(&static_cast<const Job*>(follower)->partition()->cpu);
  work.stage_windows = batch_.emplace(std::move(members)).stage_windows();
}

void Job::RunWindow(int stage, int64_t window) const {
  if (!batch_) return RunOwnWindow(stage, window);
  batch_->ForEachPart(stage, window, [this](size_t member, int own_stage, int64_t own_window) {
    const Job* job = member == 0 ? this : static_cast<const Job*>(followers[member - 1]);
    job->RunOwnWindow(own_stage, own_window);
  });
}

void Job::RunOwnWindow(int stage, int64_t window) const {
  if (!result_.status.ok()) return;  // It found no memory.
  partition()->cpu.RunWindow(
      stage, window, partition_tensors(),
      arena_ != nullptr ? arena_->data() + execution_->crossing_bytes : nullptr, clocks_.get());
}

void Job::RunWhole() const {
  for (int stage = 0; stage < std::ssize(work.stage_windows); ++stage) {
    for (int64_t window = 0; window < work.stage_windows[stage]; ++window)
      RunOwnWindow(stage, window);
  }
}

void Job::NoteGpuEnd(const Status& status, bool wrote) {
  may_retry_ = !(in_place && wrote);
  result_.status =
      status.ok() || may_retry_ ? status : Status(StatusCode::kAborted, status.message());
}

void Job::RecordPartition() {
  const std::string& kernel = device == Device::kCpu ? partition()->cpu_kernel : gpu_kernel_;
  if (options_.profile) RecordLayers();
  if (!std::exchange(has_recorded_, true)) {
    result_.device = device;
    result_.kernel = kernel;
  } else {
    if (result_.device != device) result_.device = Device::kAuto;
    if (!result_.kernel.ends_with("..."))
      result_.kernel = JoinKernels(std::array{result_.kernel, kernel});
  }
  result_.batch_size = std::max(result_.batch_size, batch_size);
}

void Job::RecordLayers() {
  constexpr size_t kMostLayers = 8192;
  const std::vector<Node>& nodes = partition()->graph.nodes;
  for (size_t i = 0; i < nodes.size() && result_.layers.size() < kMostLayers; ++i) {
    // On the GPU, a profiled partition is one node.
    const bool on_gpu = device == Device::kGpu;
    const Time begin = on_gpu ? partition_started_ : clocks_[i].begin.load();
    const Time end = on_gpu ? std::chrono::steady_clock::now() : clocks_[i].end.load();
    if (end < begin) continue;  // It has no elements.
    constexpr std::string_view kPrefix = "node ";
    result_.layers.push_back({nodes[i].name.substr(std::min(kPrefix.size(), nodes[i].name.size())),
                              nodes[i].op->description.name,
                              on_gpu ? gpu_kernel_ : partition()->cpu.kernels()[i],
                              begin - received_, end - begin});
  }
}

void Job::EndExecution(ArenaPool& arenas) {
  partition_tensors_.clear();
  tensors_.clear();
  if (arena_ != nullptr) {
    for (const IndexCheck& check : execution_->index_checks) {
      if (result_.status.ok()) result_.status = check.Apply(arena_->data());
    }
    arenas.Return(std::move(arena_));
  }
  arena_claim_.reset();
}

void Job::Complete(ArenaPool& arenas, Time now) {
  EndExecution(arenas);
  if (continuation != nullptr)
    continuation->Release(result_.status.code() != StatusCode::kDataLoss);
  started_ = std::min(started_, now);
  result_.received = received_;
  result_.queued = started_ - received_;
  result_.ran = now - started_;
  std::exchange(done_, nullptr)(result_);
}

}  // namespace tensord
