#include "server/transport/run_call.h"

#include <algorithm>
#include <cstring>

#include "compiler/arena.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "proto/convert.h"

namespace tensord {
namespace {

constexpr std::chrono::milliseconds kAbandonCheckPeriod{20};

struct Outcome {
  Mutex mutex;
  Condition changed;
  std::optional<JobResult> result ABSL_GUARDED_BY(mutex);
};

std::string_view ViewOf(const FlowRun::Value& dense) {
  return {reinterpret_cast<const char*>(dense.data()),
          static_cast<size_t>(dense.info.dense_size())};
}

}  // namespace

int64_t MaxInlineBytes(const Quotas& quotas) {
  const Limit limit = quotas.limits().of(Resource::kDaemonBytes);
  return limit.alone();
}

void DropStalledStreams(Engine& engine, StallWatch& stalls, std::chrono::nanoseconds timeout) {
  // What a stalled stream holds may be what others wait for. Its client repeats the call.
  constexpr std::chrono::nanoseconds kUnderPressure = std::chrono::seconds(1);
  const bool pressed = !stalls.empty() && engine.counters().at("waiting_for_memory") > 0;
  stalls.CancelOlderThan(pressed ? kUnderPressure : 3 * timeout);
}

Status RunCall::Open(const v1::RunRequest& request, bool streamed) {
  const v1::Call& call = request.call();
  streamed_ = streamed;
  tag_ = request.tag();
  TD_ASSIGN_OR_RETURN(options_,
                      MakeRunOptions(call.device(), request.priority(), request.timeout_us()));
  options_.profile = request.profile();
  TD_ASSIGN_OR_RETURN(const CheckedCall checked, CheckCall(engine_, caller_, call, options_));
  plan_ = checked.plan;
  for (int i = 0; i < std::ssize(plan_->tensors); ++i) {
    const bool input = i < call.inputs_size();
    const bool given = i < std::ssize(checked.given);
    const v1::Tensor& tensor = input   ? call.inputs(i)
                               : given ? call.outputs(i - call.inputs_size())
                                       : v1::Tensor::default_instance();
    const Status status = AddOperand(tensor, given ? checked.given[i] : plan_->tensors[i], input);
    if (!status.ok()) return status.In(plan_->TensorName(i));
  }
  return PlaceInline(call, checked.given);
}

RunCall::~RunCall() {
  if (block_ != nullptr) engine_.scheduler().arenas().Return(std::move(block_));
}

// Claims the memory for the inline tensors and the arena at once: calls that held one part and
// waited for the other could deadlock.
Status RunCall::AwaitMemory(const v1::Call& call) {
  using std::chrono::microseconds;
  const auto start = std::chrono::steady_clock::now();
  const microseconds timeout = options_.timeout;
  const auto give_up = [&]() -> Status {
    if (abandoned_()) return {StatusCode::kCancelled, "the run was cancelled"};
    if (timeout.count() == 0) return {};
    options_.timeout =
        timeout - duration_cast<microseconds>(std::chrono::steady_clock::now() - start);
    if (options_.timeout.count() > 0) return {};
    return Error(StatusCode::kDeadlineExceeded,
                 "the run found no memory within its timeout of %d us", timeout.count());
  };
  const MemoryQuota::Request request = {caller_.client, options_.priority,
                                        inline_bytes_ + plan_->execution.arena_bytes, streamed_};
  MemoryQuota& quota = *caller_.account->daemon_bytes();
  TD_RETURN_IF_ERROR(quota.CheckFitsAlone(request.bytes));
  if (memory_ = quota.TryTake(request); memory_ != nullptr) return {};
  // The message takes memory while it waits, and may hold megabytes of tensors.
  const int64_t held = options_.priority == Priority::kRealtime ? 0 : call.ByteSizeLong();
  TD_ASSIGN_OR_RETURN(const Account::Lease message,
                      caller_.account->Take(Resource::kDaemonBytes, held));
  TD_ASSIGN_OR_RETURN(memory_, quota.Take(request, give_up));
  return {};
}

Status RunCall::PlaceInline(const v1::Call& call, const std::vector<TensorInfo>& given) {
  for (int i = 0; i < std::ssize(operands_); ++i) {
    if (!is_inline(i)) continue;
    if (block_ == nullptr) {
      TD_RETURN_IF_ERROR(AwaitMemory(call));
      TD_ASSIGN_OR_RETURN(block_, engine_.scheduler().arenas().Take(inline_bytes_));
    }
    operands_[i].buffer.memory = block_;
    if (i >= call.inputs_size()) continue;
    const ByteRange extent = given[i].extent();
    const std::span<std::byte> bytes(block_->data() + operands_[i].offset - extent.begin,
                                     extent.end);
    if (call.inputs(i).memory_case() == v1::Tensor::kData) {
      std::memcpy(bytes.data(), call.inputs(i).data().data(), bytes.size());
    } else if (!bytes.empty()) {
      unfilled_.push_back(bytes);
      missing_ += std::ssize(bytes);
    }
  }
  std::ranges::reverse(unfilled_);
  return {};
}

std::string_view RunCall::BytesOf(size_t output) const {
  return {reinterpret_cast<const char*>(block_->data()) + operands_[output].offset,
          static_cast<size_t>(plan_->tensors[output].total_size())};
}

Status RunCall::AddOperand(const v1::Tensor& tensor, const TensorInfo& given, bool input) {
  if (tensor.memory_case() == v1::Tensor::kBuffer) {
    if (caller_.session == nullptr) {
      return Error(
          StatusCode::kNotFound,
          "it names buffer %d, but the call has no session; only local callers have buffers",
          tensor.buffer());
    }
    TD_ASSIGN_OR_RETURN(Buffer buffer, caller_.session->FindBuffer(tensor.buffer()));
    operands_.push_back({std::move(buffer), given.extent().begin});
    return {};
  }
  const bool has_data = tensor.memory_case() == v1::Tensor::kData;
  if (!input && (has_data || !given.is_dense() || given.offset() != 0)) {
    return InvalidArgument(
        "it has data, strides or an offset; an inline output must be dense, with a description "
        "alone");
  }
  const int64_t size = given.extent().end;
  if (input && (has_data || !streamed_) && std::ssize(tensor.data()) < size) {
    return InvalidArgument("%s overruns its data: it needs %d bytes, and %d were sent",
                           given.ToString(), size, tensor.data().size());
  }
  if (size > 0 && size > MaxInlineBytes(engine_.quotas()) - inline_bytes_) {
    return Error(StatusCode::kResourceExhausted,
                 "%s has %d bytes; the settings max-daemon-bytes and max-daemon-bytes-per-user "
                 "allow %d for a call's tensors together",
                 given.ToString(), size, MaxInlineBytes(engine_.quotas()));
  }
  operands_.push_back({{}, inline_bytes_ + given.extent().begin});
  inline_bytes_ += RoundUp(size, ArenaLayout::kAlignment);
  return input ? Status() : CountReplyBytes(given);
}

Status RunCall::CountReplyBytes(const TensorInfo& output) {
  constexpr int64_t kRestOfReply = 64 << 10;
  output_bytes_ += output.dense_size();
  if (streamed_ || output_bytes_ <= kMaxMessageBytes - kRestOfReply) return {};
  return Error(StatusCode::kResourceExhausted,
               "%s has %d bytes, too many for a reply of at most %d; use RunStream",
               output.ToString(), output.dense_size(), kMaxMessageBytes);
}

Status RunCall::Receive(std::string_view bytes) {
  if (std::ssize(bytes) > missing_) {
    return InvalidArgument("the stream has %d bytes more than its inputs need",
                           std::ssize(bytes) - missing_);
  }
  missing_ -= std::ssize(bytes);
  while (!bytes.empty()) {
    std::span<std::byte>& room = unfilled_.back();
    const size_t count = std::min(room.size(), bytes.size());
    std::memcpy(room.data(), bytes.data(), count);
    bytes.remove_prefix(count);
    room = room.subspan(count);
    if (room.empty()) unfilled_.pop_back();
  }
  return {};
}

Status RunCall::Run(v1::RunReply& reply) {
  if (missing_ > 0) {
    return InvalidArgument("%s: the stream ended with %d bytes of the inputs still to come",
                           plan_->TensorName(0), missing_);
  }
  const auto outcome = std::make_shared<Outcome>();
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<Job> job,
                      MakeJob(engine_, caller_, plan_, operands_, options_, tag_,
                              [outcome](const JobResult& result) {
                                {
                                  const MutexLock lock(outcome->mutex);
                                  outcome->result = result;
                                }
                                outcome->changed.NotifyOne();
                              }));
  if (memory_ != nullptr) job->arena_quota = nullptr;
  if (plan_->outputs().empty()) flow_ = std::static_pointer_cast<FlowRun>(job->continuation);
  engine_.scheduler().Submit({&job, 1});

  std::optional<JobResult> result;
  while (true) {
    {
      const MutexLock lock(outcome->mutex);
      if (!outcome->result)
        outcome->changed.Wait(outcome->mutex,
                              std::chrono::steady_clock::now() + kAbandonCheckPeriod);
      result.swap(outcome->result);
    }
    if (result) break;
    if (abandoned_()) engine_.scheduler().Cancel(*job);
  }
  // The device may yet write to the block, so it must not go back to the pool for another caller.
  if (result->status.code() == StatusCode::kDataLoss) block_.reset();
  TD_RETURN_IF_ERROR(result->status);

  reply.set_device(static_cast<v1::Device>(result->device));
  reply.set_kernel(result->kernel);
  reply.set_queued_ns(result->queued.count());
  reply.set_ran_ns(result->ran.count());
  reply.set_batch_size(result->batch_size);
  for (const LayerTime& layer : result->layers) ToProto(layer, *reply.add_layers());
  return DescribeOutputs(reply);
}

Status RunCall::DescribeOutputs(v1::RunReply& reply) {
  for (size_t i = plan_->num_inputs(); i < operands_.size(); ++i) {
    v1::Tensor& output = *reply.add_outputs();
    ToProto(plan_->tensors[i], *output.mutable_info());
    if (!streamed_ && is_inline(i)) output.mutable_data()->append(BytesOf(i));
  }
  for (size_t i = 0; flow_ != nullptr && i < flow_->results().size(); ++i) {
    const FlowRun::Value& value = flow_->results()[i];
    TD_RETURN_IF_ERROR(CountReplyBytes(value.info).In(plan_->program->OutputName(i)));
    v1::Tensor& output = *reply.add_outputs();
    ToProto(value.info, *output.mutable_info());
    if (!streamed_) output.mutable_data()->append(ViewOf(value));
  }
  return {};
}

std::vector<std::string_view> RunCall::InlineOutputs() const {
  std::vector<std::string_view> outputs;
  if (flow_ != nullptr)
    std::ranges::transform(flow_->results(), std::back_inserter(outputs), ViewOf);
  for (size_t i = plan_->num_inputs(); i < operands_.size(); ++i) {
    if (is_inline(i)) outputs.push_back(BytesOf(i));
  }
  return outputs;
}

Status RunCall::RunStream(v1::RunStreamRequest& message, const std::function<bool()>& next,
                          const std::function<bool(const v1::RunStreamReply&, bool)>& write) {
  TD_RETURN_IF_ERROR(Open(message.request(), true));
  do {
    TD_RETURN_IF_ERROR(Receive(message.data()));
  } while (missing_ > 0 && next());

  v1::RunStreamReply reply;
  TD_RETURN_IF_ERROR(Run(*reply.mutable_reply()));
  for (std::string_view output : InlineOutputs()) {
    while (!output.empty()) {
      if (std::ssize(reply.data()) == kChunkBytes) {
        if (!write(reply, false)) return {StatusCode::kCancelled, "the caller has gone"};
        reply.Clear();
      }
      const std::string_view chunk = output.substr(0, kChunkBytes - reply.data().size());
      reply.mutable_data()->append(chunk);
      output.remove_prefix(chunk.size());
    }
  }
  write(reply, true);
  return {};
}

}  // namespace tensord
