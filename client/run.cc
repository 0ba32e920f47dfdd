#include "client/run.h"

#include <algorithm>

#include "client/tensor_state.h"
#include "core/errors.h"
#include "core/overlap.h"
#include "core/text.h"

namespace tensord::internal {
namespace {

// How often one run binds a ring slot, if the daemon keeps dropping the slot's plan.
constexpr int kMostBindings = 64;
// State of up to this size is copied before a run overwrites it. That takes microseconds, and lets
// the run be repeated if the daemon restarts.
constexpr int64_t kMostCopiedStateBytes = 64 << 10;

// For a tensor that reaches the daemon as a copy. The daemon never sees the original, so cannot
// check it.
Status CheckUnshared(const Tensor& tensor, bool input) {
  const TensorInfo& info = tensor.info();
  if (info.is_dynamic())
    return InvalidArgument("%s has a dynamic dimension; bind it first", info.ToString());
  if (tensor.memory() == nullptr && info.num_elements() > 0)
    return InvalidArgument("%s was borrowed from a null pointer", info.ToString());
  if (input) return {};
  if (tensor.state().storage.read_only)
    return InvalidArgument(
        "it is read-only, or was borrowed from a const pointer; an output must be writable");
  if (OverlapsItself(info))
    return InvalidArgument("%s overlaps itself; each element needs its own bytes", info.ToString());
  return {};
}

// Whether writing `output` changes `input`. For a local daemon, SeparateInputs has already removed
// every overlap but that of identical elements.
bool IsInPlace(const Tensor& input, const Tensor& output, bool local) {
  if (local) return input.data<std::byte>() == output.data<std::byte>();
  const auto begin = [](const Tensor& tensor) {
    return reinterpret_cast<intptr_t>(tensor.data<std::byte>());
  };
  return begin(input) < begin(output) + output.info().dense_size() &&
         begin(output) < begin(input) + input.info().dense_size();
}

}  // namespace

Run::Run(std::shared_ptr<Connection> connection, std::shared_ptr<const ProgramSpec> spec,
         const Tensors& inputs, const Tensors& outputs, const RunOptions& options, Start start)
    : connection_(std::move(connection)), work_{std::move(spec), options, inputs, outputs} {
  work_.caller_waits = start != Start::kInBackground;
  const bool background = start != Start::kInWait;
  if (Status status = Stage(); !status.ok()) {
    Conclude(std::move(status));
  } else if (background) {
    StartInBackground();
  }
  if (background && done_ && !connection_->is_inherited()) connection_->AnnounceCompletion();
}

Run::~Run() {
  if (stamp_.is_inherited()) {
    // The thread does not exist here, and the call's locks may be held for ever: leak both.
    new std::thread(std::move(thread_));
    new std::shared_ptr<PendingCall>(std::move(call_));
  } else if (!waited_) {
    Cancel();
    given_outputs_.clear();
    (void)Wait();
  }
}

StatusOr<Tensor> Run::StageOne(const Tensor& tensor, bool input) {
  const BufferPool* pool = connection_->pool();
  const Allocation* allocation = tensor.state().storage.allocation;
  if (allocation != nullptr && allocation->retired) {
    return Status(StatusCode::kFailedPrecondition,
                  "its memory was retired after a DATA_LOSS; allocate another tensor");
  }
  if (pool != nullptr && allocation != nullptr && !allocation->is_inherited()) return tensor;
  TD_RETURN_IF_ERROR(CheckUnshared(tensor, input));
  const bool is_dma_buf = allocation != nullptr && allocation->is_dma_buf();
  if (pool == nullptr && tensor.info().is_dense() && !is_dma_buf) return tensor;
  TD_ASSIGN_OR_RETURN(Tensor copy, connection_->Allocate(tensor.info().Packed(), false));
  if (input) TD_RETURN_IF_ERROR(copy.CopyFrom(tensor));
  if (!input && given_outputs_.empty()) given_outputs_ = work_.outputs;
  return copy;
}

StatusOr<bool> Run::WorksInPlace(int input, int output) const {
  const ProgramSpec& spec = *work_.spec;
  if (!spec.graph || spec.graph->nodes.size() == 1) {
    TD_ASSIGN_OR_RETURN(const bool in_place,
                        connection_->WorksInPlace(spec.graph ? spec.graph->nodes[0].op : spec.op));
    if (in_place) return true;
  }
  if (work_.inputs[input].info().dense_size() <= kMostCopiedStateBytes) return false;
  // If this fails, so will the run, which reports it or tries again.
  const auto binding =
      connection_->channel()->Bind(spec, work_.inputs, work_.outputs, work_.options.priority);
  return binding.ok() && std::ranges::count((*binding)->call.aliases, std::pair(input, output)) > 0;
}

Status Run::SeparateInputs() {
  for (int i = 0; i < std::ssize(work_.inputs); ++i) {
    Tensor& input = work_.inputs[i];
    for (int j = 0; j < std::ssize(work_.outputs); ++j) {
      const Tensor& output = work_.outputs[j];
      if (!input.state().storage.allocation->Aliases(*output.state().storage.allocation)) continue;
      if (!Overlap(output.info(), input.info(), 0)) continue;
      if (input.memory() == output.memory() && SameElements(output.info(), input.info(), 0)) {
        TD_ASSIGN_OR_RETURN(const bool in_place, WorksInPlace(i, j));
        if (in_place) continue;
      }
      TD_ASSIGN_OR_RETURN(Tensor copy, connection_->Allocate(input.info().Packed(), false));
      TD_RETURN_IF_ERROR(copy.CopyFrom(input));
      input = std::move(copy);
      break;
    }
  }
  return {};
}

Status Run::Stage() {
  if (connection_->is_inherited()) {
    TD_ASSIGN_OR_RETURN(connection_, connection_->InThisProcess());
  }
  for (Tensors* tensors : {&work_.inputs, &work_.outputs}) {
    const bool input = tensors == &work_.inputs;
    for (size_t i = 0; i < tensors->size(); ++i) {
      StatusOr<Tensor> staged = StageOne((*tensors)[i], input);
      if (!staged.ok()) {
        const ProgramSpec& spec = *work_.spec;
        return staged.status().In(absl::StrFormat("%s: %s %d",
                                                  spec.graph ? "the program" : Printable(spec.op),
                                                  input ? "input" : "output", i));
      }
      (*tensors)[i] = *std::move(staged);
    }
  }
  if (connection_->pool() != nullptr) TD_RETURN_IF_ERROR(SeparateInputs());
  for (const Tensor& output : work_.outputs) {
    for (const Tensor& input : work_.inputs)
      work_.in_place = work_.in_place || IsInPlace(input, output, connection_->pool() != nullptr);
  }
  return {};
}

Status Run::Begin(std::shared_ptr<Channel> channel) {
  // A run in place cannot be repeated once it may have begun, so check for a dead daemon first.
  if (work_.in_place && channel->ended()) return {StatusCode::kUnavailable, "tensord has stopped"};
  auto call = std::make_shared<PendingCall>(*connection_, std::move(channel), work_);
  const MutexLock lock(mutex_);
  call_.reset();
  if (cancelled_) return {StatusCode::kCancelled, "the run was cancelled"};
  const Status status = call->Begin();
  if (status.ok()) call_ = call;
  // A new daemon answers NotFound for its predecessor's session. That becomes Unavailable, so that
  // the run is retried.
  return status.ok() || !Connection::MayRepeat(status, &call->channel())
             ? status
             : Status(StatusCode::kUnavailable, status.message());
}

bool Run::MayRepeat(const Status& status) const {
  return Connection::MayRepeat(status, call_ != nullptr ? &call_->channel() : nullptr);
}

StatusOr<RunResult> Run::Retry(std::optional<Status> failure) {
  StatusOr<RunResult> result = failure ? *std::move(failure) : call_->End();
  const std::chrono::nanoseconds timeout =
      std::min<std::chrono::microseconds>(work_.options.timeout, std::chrono::hours(24));
  const std::chrono::nanoseconds limit = connection_->reconnect_timeout();
  Backoff backoff(timeout.count() > 0 ? std::min(limit, timeout) : limit);
  for (int bindings = 1; !result.ok();) {
    const bool rebind = call_ != nullptr && call_->lost_slot() && bindings++ < kMostBindings;
    if (!rebind && !MayRepeat(result.status())) break;
    if (cancelled_) return Status(StatusCode::kCancelled, "the run was cancelled");
    if (!rebind && !backoff.Pause()) break;
    const StatusOr<std::shared_ptr<Channel>> channel = connection_->LiveChannel(backoff);
    const Status begun = channel.ok() ? Begin(*channel) : channel.status();
    result = begun.ok() ? call_->End() : begun;
  }
  return result;
}

void Run::Conclude(StatusOr<RunResult> result) {
  if (result.status().code() == StatusCode::kDataLoss && connection_->pool() != nullptr) {
    for (const Tensor& output : work_.outputs) output.state().storage.allocation->retired = true;
  }
  result_ = std::move(result);
  done_ = true;
}

void Run::RetryInBackground(std::optional<Status> failure) {
  try {
    thread_ = std::thread([this, failure = std::move(failure)] {
      Conclude(Retry(failure));
      connection_->AnnounceCompletion();
      const MutexLock lock(done_mutex_);
      concluded_.NotifyAll();
    });
  } catch (const std::system_error& error) {
    Conclude(SystemError("cannot start a thread for the run", error.code().value()));
  }
}

void Run::StartInBackground() {
  const Status begun = Begin(connection_->channel());
  if (begun.ok()) {
    if (!call_->on_ring()) RetryInBackground(std::nullopt);
  } else if (MayRepeat(begun)) {
    RetryInBackground(begun);
  } else {
    Conclude(begun);
  }
}

bool Run::Ready() {
  if (stamp_.is_inherited() || done_) return true;
  if (thread_.joinable() || !call_->Ready()) return false;
  StatusOr<RunResult> result = call_->End();
  if (!result.ok() && (call_->lost_slot() || MayRepeat(result.status()))) {
    RetryInBackground(result.status());
  } else {
    Conclude(std::move(result));
  }
  return done_;
}

bool Run::WaitUntil(Condition::TimePoint until) {
  if (stamp_.is_inherited() || done_) return true;
  if (!thread_.joinable()) call_->Await(until);
  if (Ready() || !thread_.joinable()) return done_;
  const MutexLock lock(done_mutex_);
  while (!done_ && concluded_.Wait(done_mutex_, until)) {
  }
  return done_;
}

void Run::Cancel() {
  if (stamp_.is_inherited() || done_) return;
  cancelled_ = true;
  std::shared_ptr<PendingCall> call;
  {
    const MutexLock lock(mutex_);
    call = call_;
  }
  if (call != nullptr) call->Cancel();
}

StatusOr<RunResult> Run::Wait() {
  if (stamp_.is_inherited())
    return Status(StatusCode::kFailedPrecondition,
                  "the run belongs to the process that forked this one");
  if (std::exchange(waited_, true))
    return Status(StatusCode::kFailedPrecondition, "this run's result has been taken already");
  if (thread_.joinable()) thread_.join();
  if (!done_) {
    const Status begun = call_ != nullptr ? Status() : Begin(connection_->channel());
    Conclude(Retry(begun.ok() ? std::nullopt : std::optional(begun)));
  }
  StatusOr<RunResult> result = *std::move(result_);
  if (!result.ok()) return result;
  for (size_t i = 0; i < given_outputs_.size(); ++i) {
    if (given_outputs_[i].memory() != work_.outputs[i].memory())
      TD_RETURN_IF_ERROR(given_outputs_[i].CopyFrom(work_.outputs[i]));
  }
  result->outputs = std::move(given_outputs_.empty() ? work_.outputs : given_outputs_);
  return result;
}

}  // namespace tensord::internal
