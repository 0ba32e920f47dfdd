#include "client/pending_call.h"

#include <algorithm>

#include "client/tensor_state.h"
#include "core/errors.h"

namespace tensord::internal {
namespace {

std::span<std::byte> BytesOf(const Tensor& dense) {
  return {dense.data<std::byte>(), static_cast<size_t>(dense.info().dense_size())};
}

RunResult ResultOf(const v1::RunReply& reply) {
  RunResult result = {.device = static_cast<Device>(reply.device()),
                      .kernel = reply.kernel(),
                      .queued = std::chrono::nanoseconds(reply.queued_ns()),
                      .ran = std::chrono::nanoseconds(reply.ran_ns()),
                      .batch_size = reply.batch_size()};
  for (const v1::LayerTime& layer : reply.layers()) result.layers.push_back(FromProto(layer));
  return result;
}

}  // namespace

Status PendingCall::Begin() {
  tag_ = connection_.NextTag();
  given_outputs_ = work_.outputs.size();
  Session* session = channel_->session();
  if (session == nullptr) return stop_ = std::stop_source(), Status();
  TD_ASSIGN_OR_RETURN(
      binding_, channel_->Bind(*work_.spec, work_.inputs, work_.outputs, work_.options.priority));
  // Inputs first, so that an output which cannot fit beside them is never allocated.
  const auto use = [&](const Tensor& tensor, bool writes) -> Status {
    const Allocation& allocation = *tensor.state().storage.allocation;
    if (allocation.is_dma_buf()) {
      TD_ASSIGN_OR_RETURN(dma_bufs_.emplace_back(), Allocation::AccessByCpu(&allocation));
    }
    const Allocation::Use& used = uses_.emplace_back(allocation, writes);
    TD_ASSIGN_OR_RETURN(buffers_.emplace_back(), used.buffer().IdIn(*session));
    return {};
  };
  for (const Tensor& input : work_.inputs) TD_RETURN_IF_ERROR(use(input, false));
  for (size_t i = given_outputs_; i < binding_->call.outputs.size(); ++i) {
    TD_ASSIGN_OR_RETURN(Tensor output, connection_.Allocate(binding_->call.outputs[i], false));
    work_.outputs.push_back(std::move(output));
  }
  for (const Tensor& output : work_.outputs) TD_RETURN_IF_ERROR(use(output, true));
  if (!binding_->slot || work_.options.profile) return {};
  ring::Submission entry = {.kind = ring::Kind::kRun,
                            .device = static_cast<uint8_t>(work_.options.device),
                            .priority = static_cast<uint8_t>(work_.options.priority),
                            .slot = *binding_->slot,
                            .timeout_us = work_.options.timeout.count()};
  for (const Tensors* tensors : {&work_.inputs, &work_.outputs}) {
    for (const Tensor& tensor : *tensors) {
      const size_t index = entry.tensor_count++;
      entry.tensors[index] = {buffers_[index],
                              uses_[index].offset() + tensor.info().extent().begin};
    }
  }
  TD_ASSIGN_OR_RETURN(tag_, channel_->ring()->Submit(
                                entry, {work_.caller_waits,
                                        binding_->last_length.load(std::memory_order_relaxed)}));
  on_ring_ = true;
  return {};
}

StatusOr<RunResult> PendingCall::End() {
  // Outputs whose shapes depend on the data come by a stream from a local daemon too.
  const bool is_streamed = binding_ == nullptr || work_.outputs.empty();
  StatusOr<RunResult> result = on_ring_      ? channel_->ring()->Wait(tag_)
                               : is_streamed ? CallStreamed()
                                             : CallShared();
  ended_ = true;
  dma_bufs_.clear();
  uses_.clear();
  if (result.ok()) {
    if (on_ring_)
      binding_->last_length.store(result->queued + result->ran, std::memory_order_relaxed);
    return result;
  }
  const Status& status = result.status();
  if (on_ring_ && status.code() == StatusCode::kNotFound) {
    lost_slot_ = true;
    channel_->Forget(*binding_);
  }
  // The next try may have other outputs: the slot's model may have been replaced, and a shape may
  // depend on random numbers.
  if (lost_slot_ || is_streamed) work_.outputs.resize(given_outputs_);
  const bool interrupted = status.code() == StatusCode::kAborted ||
                           (wrote_outputs_ && status.code() == StatusCode::kUnavailable);
  if (!interrupted) return result;
  if (!work_.in_place) return Status(StatusCode::kUnavailable, status.message());
  return Error(StatusCode::kAborted,
               "%s. The run was in place and may have half happened, so it was not repeated",
               status.message());
}

v1::RunRequest PendingCall::MakeRequest() const {
  v1::RunRequest request;
  request.set_priority(static_cast<v1::Priority>(work_.options.priority));
  request.set_timeout_us(work_.options.timeout.count());
  request.set_tag(tag_);
  request.set_profile(work_.options.profile);
  v1::Call& call = *request.mutable_call();
  channel_->Describe(*work_.spec, call);
  call.set_device(static_cast<v1::Device>(work_.options.device));
  size_t index = 0;
  for (const Tensors* tensors : {&work_.inputs, &work_.outputs}) {
    for (const Tensor& tensor : *tensors) {
      v1::Tensor& message = *(tensors == &work_.inputs ? call.add_inputs() : call.add_outputs());
      ToProto(tensor.info(), *message.mutable_info());
      if (binding_ != nullptr) message.set_buffer(buffers_[index]);
      message.mutable_info()->set_offset(
          binding_ != nullptr ? uses_[index++].offset() + tensor.info().offset() : 0);
    }
  }
  return request;
}

StatusOr<RunResult> PendingCall::CallShared() {
  v1::RunRequest request = MakeRequest();
  const StatusOr<v1::RunReply> reply = channel_->WithProgram(
      *work_.spec, *request.mutable_call(), [&] { return channel_->rpc().Run(request); });
  if (reply.ok()) return ResultOf(*reply);
  // The call may have broken while the daemon lives on and still writes to the outputs. So
  // this returns only once the daemon no longer has the run, or has gone, or time is up.
  Backoff backoff(std::chrono::seconds(30));
  while (reply.status().code() == StatusCode::kAborted && !channel_->ended() && backoff.Pause()) {
    if (const StatusOr<bool> found = AskToStop(); found.ok() && !*found) break;
  }
  return reply.status();
}

StatusOr<Rpc::Pieces> PendingCall::PlaceOutputs(const v1::RunReply& reply) {
  Rpc::Pieces pieces;
  for (const v1::Tensor& output : reply.outputs()) {
    TD_ASSIGN_OR_RETURN(const TensorInfo info, FromProto(output.info()));
    if (pieces.size() == work_.outputs.size()) {
      TD_ASSIGN_OR_RETURN(Tensor tensor, connection_.Allocate(info.Packed(), false));
      work_.outputs.push_back(std::move(tensor));
    }
    pieces.push_back(BytesOf(work_.outputs[pieces.size()]));
  }
  wrote_outputs_ = true;
  return pieces;
}

StatusOr<RunResult> PendingCall::CallStreamed() {
  Rpc::Pieces pieces;
  if (binding_ == nullptr)
    std::ranges::transform(work_.inputs, std::back_inserter(pieces), BytesOf);
  v1::RunRequest request = MakeRequest();
  const StatusOr<v1::RunReply> reply =
      channel_->WithProgram(*work_.spec, *request.mutable_call(), [&] {
        return channel_->rpc().RunStream(
            request, pieces, std::bind_front(&PendingCall::PlaceOutputs, this), stop_.get_token());
      });
  if (reply.ok()) return ResultOf(*reply);
  return stop_.stop_requested() ? Status(StatusCode::kCancelled, "the run was cancelled")
                                : reply.status();
}

StatusOr<bool> PendingCall::AskToStop() const {
  v1::CancelRequest request;
  request.set_session(channel_->session()->token());
  request.set_tag(tag_);
  TD_ASSIGN_OR_RETURN(const v1::CancelReply reply, channel_->rpc().Cancel(request));
  return reply.found();
}

void PendingCall::Cancel() {
  if (on_ring_) return channel_->ring()->Cancel(tag_);
  if (binding_ == nullptr) return void(stop_.request_stop());
  // Ending the call would lose the reply that says when the buffers are free again.
  while (!ended_) {
    if (const StatusOr<bool> found = AskToStop(); !found.ok() || *found) return;
  }
}

}  // namespace tensord::internal
