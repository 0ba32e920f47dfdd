#include "client/channel.h"

#include <sys/socket.h>

#include "client/local_calls.h"
#include "client/tensor_state.h"
#include "core/errors.h"
#include "core/signature.h"
#include "core/text.h"
#include "proto/unix_socket.h"

namespace tensord::internal {

namespace {

// Whether the constants are few enough to travel inside a message.
bool IsLight(const Graph& graph) {
  int64_t bytes = 0;
  for (const Graph::Constant& constant : graph.constants)
    bytes += std::min(constant.info.dense_size(), kChunkBytes + 1);
  return bytes <= kChunkBytes;
}

}  // namespace

Channel::Channel() : bindings_(ring::kSlots * 3 / 4) {
  for (uint32_t slot = ring::kSlots; slot > 0; --slot) free_slots_.push_back(slot - 1);
}

StatusOr<std::shared_ptr<Channel>> Channel::Open(const Target& target, bool use_ring,
                                                 std::function<void()> on_ready,
                                                 std::chrono::nanoseconds timeout) {
  const std::shared_ptr<Channel> channel(new Channel());
  const bool is_local = !target.socket.empty();
  if (is_local && use_ring) TD_RETURN_IF_ERROR(channel->OpenSession(target.socket, timeout));
  if (channel->session_ != nullptr) {
    StatusOr<std::unique_ptr<LocalCalls>> calls = LocalCalls::Open(channel->session_);
    if (!calls.ok() && calls.status().code() != StatusCode::kUnimplemented) return calls.status();
    TD_ASSIGN_OR_RETURN(channel->ring_,
                        RingClient::Attach(*channel->session_, std::move(on_ready)));
    if (calls.ok()) {
      channel->rpc_.emplace(target, *std::move(calls));
      return channel;
    }
  }
  // The ping makes gRPC connect now, while the daemon still admits new connections. If the daemon
  // refuses gRPC, it refuses the session too, and that refusal carries the reason.
  const Status reached = channel->rpc_.emplace(target).Ping(timeout);
  if (is_local && !use_ring && reached.code() != StatusCode::kDeadlineExceeded)
    TD_RETURN_IF_ERROR(channel->OpenSession(target.socket, timeout));
  TD_RETURN_IF_ERROR(reached);
  return channel;
}

Status Channel::OpenSession(const std::string& socket, std::chrono::nanoseconds timeout) {
  StatusOr<std::shared_ptr<Session>> session = Session::Open(socket, timeout);
  if (session.status().code() == StatusCode::kDeadlineExceeded) return session.status();
  if (!session.ok()) {
    const Status grpc = ConnectUnix(socket, SOCK_STREAM, 1).status();
    if (grpc.code() == StatusCode::kPermissionDenied ||
        grpc.code() == StatusCode::kResourceExhausted)
      return Error(grpc.code(), "%s; `tensorctl doctor` says what to do", grpc.message());
    if (!grpc.ok())
      return Error(StatusCode::kUnavailable,
                   "%s; is tensord running? `sudo systemctl start tensord` starts it, and "
                   "`tensorctl doctor` says what is wrong",
                   grpc.message());
    // A socket forwarded from another machine has no session socket beside it.
    return session.status().code() == StatusCode::kNotFound ? Status() : session.status();
  }
  session_ = *std::move(session);
  return {};
}

StatusOr<std::string> Channel::Prepare(const Graph& graph) const {
  Rpc::Pieces pieces;
  for (const auto& [name, info, data] : graph.constants) {
    if (data == nullptr && info.dense_size() > 0)
      return InvalidArgument("the constant %s has no data", Quoted(name));
    pieces.emplace_back(const_cast<std::byte*>(data.get()), info.dense_size());
  }
  const bool light = IsLight(graph);
  v1::PrepareRequest request;
  ToProto(graph, *request.mutable_program(), light);
  if (session_ != nullptr) request.set_session(session_->token());
  TD_ASSIGN_OR_RETURN(const v1::PrepareReply reply,
                      light ? rpc_->Prepare(request) : rpc_->PrepareStream(request, pieces));
  return reply.name();
}

StatusOr<bool> Channel::Reupload(const Graph& graph, int round, v1::Call& call) const {
  if (IsLight(graph)) {
    if (round == 1) ToProto(graph, *call.mutable_definition());
    return round == 1;
  }
  // If the daemon cannot hold all its clients' models at once, another client's may evict this one
  // between the upload and the run.
  constexpr int kMostRounds = 32;
  if (round > kMostRounds || ended()) return false;
  TD_ASSIGN_OR_RETURN(*call.mutable_program(), Prepare(graph));
  return true;
}

void Channel::Describe(const ProgramSpec& spec, v1::Call& call) const {
  if (spec.graph) {
    call.set_program(spec.key);
  } else {
    call.set_op(Printable(spec.op));
    ToProto(spec.attributes, *call.mutable_attributes());
  }
  if (session_ != nullptr) call.set_session(session_->token());
}

StatusOr<CallDescription> Channel::Validate(const ProgramSpec& spec,
                                            v1::ValidateRequest request) const {
  TD_ASSIGN_OR_RETURN(
      const v1::ValidateReply reply,
      WithProgram(spec, *request.mutable_call(), [&] { return rpc_->Validate(request); }));
  CallDescription call = {{}, reply.weight_bytes(), reply.run_bytes()};
  for (const v1::TensorInfo& output : reply.outputs()) {
    TD_ASSIGN_OR_RETURN(call.outputs.emplace_back(), FromProto(output));
  }
  for (const v1::ValidateReply::Alias& alias : reply.aliases())
    call.aliases.emplace_back(alias.input(), alias.output());
  return call;
}

std::optional<uint32_t> Channel::TakeSlot() {
  const MutexLock lock(slots_mutex_);
  if (free_slots_.empty()) return std::nullopt;
  const uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

StatusOr<std::shared_ptr<const Binding>> Channel::Bind(const ProgramSpec& spec,
                                                       const Tensors& inputs,
                                                       const Tensors& outputs, Priority priority) {
  thread_local std::string key;  // Kept for its capacity.
  key.clear();
  AppendBytes(key, spec.key, inputs.size());
  for (const Tensors* tensors : {&inputs, &outputs}) {
    for (const Tensor& tensor : *tensors) key += tensor.state().signature;
  }
  {
    const MutexLock lock(bindings_mutex_);
    if (const auto* found = bindings_.Find(key)) return *found;
  }

  v1::ValidateRequest request;
  request.set_priority(static_cast<v1::Priority>(priority));
  Describe(spec, *request.mutable_call());
  for (const Tensor& input : inputs)
    ToProto(input.info(), *request.mutable_call()->add_inputs()->mutable_info());
  for (const Tensor& output : outputs)
    ToProto(output.info(), *request.mutable_call()->add_outputs()->mutable_info());
  const size_t tensors =
      spec.graph ? spec.graph->inputs.size() + spec.graph->outputs.size() : inputs.size() + 1;
  const std::optional<uint32_t> slot =
      ring_ != nullptr && tensors <= ring::kMaxTensors ? TakeSlot() : std::nullopt;
  const std::shared_ptr<Binding> binding(new Binding{.slot = slot},
                                         [this, slot](const Binding* own) {
                                           delete own;
                                           const MutexLock lock(slots_mutex_);
                                           if (slot) free_slots_.push_back(*slot);
                                         });
  if (slot) request.set_ring_slot(*slot);
  StatusOr<CallDescription> call = Validate(spec, request);
  if (slot && call.status().code() == StatusCode::kResourceExhausted) {
    // The daemon refuses a slot past its quota of bound plans, or if there are more outputs than a
    // ring entry holds. The call can still go as a message.
    request.clear_ring_slot();
    binding->slot.reset();
    call = Validate(spec, request);
  }
  TD_ASSIGN_OR_RETURN(binding->call, std::move(call));
  if (binding->call.outputs.empty()) binding->slot.reset();
  const MutexLock lock(bindings_mutex_);
  return bindings_.Insert(key, binding);
}

void Channel::Forget(const Binding& binding) {
  const MutexLock lock(bindings_mutex_);
  bindings_.DropIf([&](const auto& entry) { return entry.value.get() == &binding; });
}

}  // namespace tensord::internal
