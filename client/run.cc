#include "client/run.h"

#include "client/tensor_state.h"
#include "core/errors.h"
#include "core/overlap.h"
#include "core/spin.h"
#include "core/text.h"
#include "proto/convert.h"

namespace tensord::internal {
namespace {

std::span<std::byte> BytesOf(const Tensor& dense) {
  return {dense.data<std::byte>(), static_cast<size_t>(dense.info().dense_size())};
}

RunResult ResultOf(const v1::RunReply& reply) {
  return {.device = static_cast<Device>(reply.device()),
          .kernel = reply.kernel(),
          .queued = std::chrono::nanoseconds(reply.queued_ns()),
          .ran = std::chrono::nanoseconds(reply.ran_ns()),
          .batch_size = reply.batch_size()};
}

// The daemon never sees these tensors themselves, so it cannot check them.
Status CheckUnshared(const Tensor& tensor, bool input) {
  const TensorInfo& info = tensor.info();
  if (info.is_dynamic())
    return InvalidArgument("%s has a dynamic dimension; bind it first", info.ToString());
  if (tensor.memory() == nullptr && info.num_elements() > 0)
    return InvalidArgument("%s was borrowed from a null pointer", info.ToString());
  if (input) return {};
  if (tensor.state().storage.read_only)
    return InvalidArgument("it was borrowed from a const pointer; an output must be writable");
  if (OverlapsItself(info))
    return InvalidArgument("%s overlaps itself; each element needs its own bytes", info.ToString());
  return {};
}

}  // namespace

Run::Run(std::shared_ptr<Connection> connection, std::shared_ptr<const Recipe> recipe,
         const Tensors& inputs, const Tensors& outputs, const RunOptions& options, bool background)
    : connection_(std::move(connection)),
      recipe_(std::move(recipe)),
      options_(options),
      inputs_(inputs),
      outputs_(outputs) {
  if (Status status = Start(background); !status.ok()) {
    result_ = std::move(status);
    done_ = true;
    if (background && !InForkedChild()) connection_->AnnounceCompletion();
  }
}

Run::~Run() {
  if (waited_) return;
  if (InForkedChild()) {
    new std::thread(std::move(thread_));  // It does not exist here, and cannot be joined.
    return;
  }
  Cancel();
  given_outputs_.clear();
  (void)Wait();
}

StatusOr<Tensor> Run::StageOne(const Tensor& tensor, bool input) {
  const Session* session = connection_->session();
  TD_RETURN_IF_ERROR(CheckUnshared(tensor, input));
  if (session == nullptr && tensor.info().is_dense()) return tensor;
  TD_ASSIGN_OR_RETURN(Tensor copy, connection_->Allocate(tensor.info().Packed(), false));
  if (input) TD_RETURN_IF_ERROR(copy.CopyFrom(tensor));
  if (!input && given_outputs_.empty()) given_outputs_ = outputs_;
  return copy;
}

Status Run::Stage() {
  const Session* session = connection_->session();
  for (Tensors* tensors : {&inputs_, &outputs_}) {
    const bool input = tensors == &inputs_;
    for (size_t i = 0; i < tensors->size(); ++i) {
      Tensor& tensor = (*tensors)[i];
      if (session != nullptr && tensor.state().storage.session == session->id()) continue;
      StatusOr<Tensor> staged = StageOne(tensor, input);
      if (!staged.ok()) {
        return staged.status().In(
            absl::StrFormat("%s: %s %d", recipe_->graph ? "the program" : Printable(recipe_->op),
                            input ? "input" : "output", i));
      }
      tensor = *std::move(staged);
    }
  }
  if (session == nullptr) return {};
  TD_ASSIGN_OR_RETURN(binding_, connection_->Bind(*recipe_, inputs_, outputs_));
  for (size_t i = outputs_.size(); i < binding_->outputs.size(); ++i) {
    TD_ASSIGN_OR_RETURN(Tensor output, connection_->Allocate(binding_->outputs[i], false));
    outputs_.push_back(std::move(output));
  }
  return {};
}

Status Run::Start(bool background) {
  TD_RETURN_IF_ERROR(CheckNotForked());
  TD_RETURN_IF_ERROR(Stage());
  if (binding_ != nullptr && binding_->slot) return StartOnRing();
  tag_ = connection_->NextTag();
  const auto call = [this, background] {
    result_ = connection_->WithProgram(
        *recipe_, [this] { return binding_ != nullptr ? CallShared() : CallStreamed(); });
    done_ = true;
    if (background) connection_->AnnounceCompletion();
  };
  if (!background) return call(), Status();
  stop_ = std::stop_source();
  try {
    thread_ = std::thread(call);
  } catch (const std::system_error& error) {
    return SystemError("cannot start a thread for the run", error.code().value());
  }
  return {};
}

Status Run::StartOnRing() {
  ring::Submission entry = {.kind = ring::Kind::kRun,
                            .device = static_cast<uint8_t>(options_.device),
                            .priority = static_cast<uint8_t>(options_.priority),
                            .slot = binding_->slot.value_or(0),
                            .timeout_us = options_.timeout.count()};
  for (const Tensors* tensors : {&inputs_, &outputs_}) {
    for (const Tensor& tensor : *tensors) {
      const Storage& storage = tensor.state().storage;
      entry.tensors[entry.tensor_count++] = {storage.buffer,
                                             storage.offset + tensor.info().extent().begin};
    }
  }
  TD_ASSIGN_OR_RETURN(tag_, connection_->ring()->Submit(entry));
  on_ring_ = true;
  return {};
}

v1::RunRequest Run::MakeRequest() const {
  v1::RunRequest request;
  request.set_priority(static_cast<v1::Priority>(options_.priority));
  request.set_timeout_us(options_.timeout.count());
  request.set_tag(tag_);
  v1::Call& call = *request.mutable_call();
  connection_->Describe(*recipe_, call);
  call.set_device(static_cast<v1::Device>(options_.device));
  for (const Tensors* tensors : {&inputs_, &outputs_}) {
    for (const Tensor& tensor : *tensors) {
      v1::Tensor& message = *(tensors == &inputs_ ? call.add_inputs() : call.add_outputs());
      ToProto(tensor.info(), *message.mutable_info());
      const Storage& storage = tensor.state().storage;
      if (binding_ != nullptr) message.set_buffer(storage.buffer);
      message.mutable_info()->set_offset(
          binding_ != nullptr ? storage.offset + tensor.info().offset() : 0);
    }
  }
  return request;
}

StatusOr<RunResult> Run::CallShared() {
  TD_ASSIGN_OR_RETURN(const v1::RunReply reply, connection_->rpc().Run(MakeRequest()));
  return ResultOf(reply);
}

StatusOr<Rpc::Pieces> Run::PlaceOutputs(const v1::RunReply& reply) {
  Rpc::Pieces pieces;
  for (const v1::Tensor& output : reply.outputs()) {
    TD_ASSIGN_OR_RETURN(const TensorInfo info, FromProto(output.info()));
    if (pieces.size() == outputs_.size()) {
      TD_ASSIGN_OR_RETURN(Tensor tensor, connection_->Allocate(info.Packed(), false));
      outputs_.push_back(std::move(tensor));
    }
    pieces.push_back(BytesOf(outputs_[pieces.size()]));
  }
  return pieces;
}

StatusOr<RunResult> Run::CallStreamed() {
  Rpc::Pieces pieces;
  for (const Tensor& input : inputs_) pieces.push_back(BytesOf(input));
  TD_ASSIGN_OR_RETURN(
      const v1::RunReply reply,
      connection_->rpc().RunStream(MakeRequest(), pieces, std::bind_front(&Run::PlaceOutputs, this),
                                   stop_.get_token()));
  return ResultOf(reply);
}

bool Run::Ready() {
  return InForkedChild() || done_ || (on_ring_ && connection_->ring()->Ready(tag_));
}

void Run::Cancel() {
  if (InForkedChild() || done_) return;
  if (on_ring_) return connection_->ring()->Cancel(tag_);
  if (binding_ == nullptr) {
    stop_.request_stop();
    return;
  }
  // Ending the gRPC call would lose the reply that says when the buffers are free again.
  v1::CancelRequest request;
  request.set_session(connection_->session()->token());
  request.set_tag(tag_);
  while (!done_) {
    const StatusOr<v1::CancelReply> reply = connection_->rpc().Cancel(request);
    if (!reply.ok() || reply->found()) return;
  }
}

StatusOr<RunResult> Run::Wait() {
  TD_RETURN_IF_ERROR(CheckNotForked());
  if (std::exchange(waited_, true))
    return Status(StatusCode::kFailedPrecondition, "this run's result has been taken already");
  if (thread_.joinable()) thread_.join();
  StatusOr<RunResult> result =
      on_ring_ ? connection_->ring()->Wait(tag_, binding_->quick) : *std::move(result_);
  done_ = true;
  if (!result.ok()) return result;
  if (on_ring_)
    binding_->quick.store(result->queued + result->ran < SpinPolicy::kLimit,
                          std::memory_order_relaxed);
  for (size_t i = 0; i < given_outputs_.size(); ++i) {
    if (given_outputs_[i].memory() != outputs_[i].memory())
      TD_RETURN_IF_ERROR(given_outputs_[i].CopyFrom(outputs_[i]));
  }
  result->outputs = std::move(given_outputs_.empty() ? outputs_ : given_outputs_);
  return result;
}

}  // namespace tensord::internal
