#include "client/connection.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "client/tensor_state.h"
#include "core/errors.h"
#include "core/signature.h"
#include "core/text.h"
#include "proto/convert.h"
#include "proto/unix_socket.h"

namespace tensord::internal {

Connection::Connection(const Target& target)
    : rpc_(target),
      announcements_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      completions_(epoll_create1(EPOLL_CLOEXEC)),
      bindings_(ring::kSlots * 3 / 4) {
  for (uint32_t slot = ring::kSlots; slot > 0; --slot) free_slots_.push_back(slot - 1);
}

StatusOr<std::shared_ptr<Connection>> Connection::Open(const std::string& name,
                                                       const ClientOptions& options) {
  TD_RETURN_IF_ERROR(CheckNotForked());
  TD_ASSIGN_OR_RETURN(const Target target, Target::Parse(name));
  // In a forked child its locks may be held for ever, and gRPC's threads are gone.
  const std::shared_ptr<Connection> connection(new Connection(target), [](Connection* own) {
    if (!InForkedChild()) delete own;
  });
  if (!connection->announcements_.valid() || !connection->completions_.valid()) {
    return Status(StatusCode::kResourceExhausted,
                  "this process has no descriptors left for a connection");
  }
  if (!target.socket.empty())
    TD_RETURN_IF_ERROR(connection->OpenSession(target.socket, options.use_ring));
  if (connection->session_ == nullptr) TD_RETURN_IF_ERROR(connection->rpc_.Ping());
  return connection;
}

Status Connection::OpenSession(const std::string& socket, bool use_ring) {
  StatusOr<std::shared_ptr<Session>> session = Session::Open(socket);
  if (!session.ok()) {
    const Status grpc = ConnectUnix(socket, SOCK_STREAM, 1).status();
    if (grpc.code() == StatusCode::kPermissionDenied) return grpc;
    if (!grpc.ok())
      return Error(StatusCode::kUnavailable, "%s; is tensord running?", grpc.message());
    // A socket forwarded from another machine has no session socket beside it.
    return session.status().code() == StatusCode::kNotFound ? Status() : session.status();
  }
  session_ = *std::move(session);
  pool_ = std::make_shared<BufferPool>(session_);
  if (!use_ring) return {};
  StatusOr<std::unique_ptr<RingClient>> ring =
      RingClient::Attach(*session_, [this] { AnnounceCompletion(); });
  // A daemon that does not know this ring's version still serves by gRPC.
  if (!ring.ok())
    return ring.status().code() == StatusCode::kUnimplemented ? Status() : ring.status();
  ring_ = *std::move(ring);
  return {};
}

StatusOr<Tensor> Connection::Allocate(const TensorInfo& info, bool zeroed) {
  TD_RETURN_IF_ERROR(CheckNotForked());
  if (info.is_dynamic())
    return InvalidArgument("cannot allocate %s; its dynamic dimensions must be bound",
                           info.ToString());
  return pool_ != nullptr ? pool_->Allocate(info, zeroed) : MakePrivateTensor(info);
}

StatusOr<std::string> Connection::Prepare(const Graph& graph) const {
  v1::PrepareRequest request;
  ToProto(graph, *request.mutable_program());
  if (session_ != nullptr) request.set_session(session_->token());
  TD_ASSIGN_OR_RETURN(const v1::PrepareReply reply, rpc_.Prepare(request));
  return reply.name();
}

void Connection::Describe(const Recipe& recipe, v1::Call& call) const {
  if (recipe.graph) {
    call.set_program(recipe.key);
  } else {
    call.set_op(Printable(recipe.op));
    ToProto(recipe.attributes, *call.mutable_attributes());
  }
  if (session_ != nullptr) call.set_session(session_->token());
}

StatusOr<std::vector<TensorInfo>> Connection::Validate(const Recipe& recipe,
                                                       const v1::ValidateRequest& request) const {
  TD_ASSIGN_OR_RETURN(const v1::ValidateReply reply,
                      WithProgram(recipe, [&] { return rpc_.Validate(request); }));
  std::vector<TensorInfo> outputs;
  for (const v1::TensorInfo& output : reply.outputs()) {
    TD_ASSIGN_OR_RETURN(outputs.emplace_back(), FromProto(output));
  }
  return outputs;
}

std::optional<uint32_t> Connection::TakeSlot() {
  const MutexLock lock(slots_mutex_);
  if (free_slots_.empty()) return std::nullopt;
  const uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

StatusOr<std::shared_ptr<const Binding>> Connection::Bind(const Recipe& recipe,
                                                          const Tensors& inputs,
                                                          const Tensors& outputs) {
  thread_local std::string key;  // Kept for its capacity.
  key.clear();
  AppendBytes(key, recipe.key, inputs.size());
  for (const Tensors* tensors : {&inputs, &outputs}) {
    for (const Tensor& tensor : *tensors) key += tensor.state().signature;
  }
  {
    const MutexLock lock(bindings_mutex_);
    if (const auto* found = bindings_.Find(key)) return *found;
  }

  v1::ValidateRequest request;
  Describe(recipe, *request.mutable_call());
  for (const Tensor& input : inputs)
    ToProto(input.info(), *request.mutable_call()->add_inputs()->mutable_info());
  for (const Tensor& output : outputs)
    ToProto(output.info(), *request.mutable_call()->add_outputs()->mutable_info());
  const size_t tensors =
      recipe.graph ? recipe.graph->inputs.size() + recipe.graph->outputs.size() : inputs.size() + 1;
  const std::optional<uint32_t> slot =
      ring_ != nullptr && tensors <= ring::kMaxTensors ? TakeSlot() : std::nullopt;
  const std::shared_ptr<Binding> binding(new Binding{.slot = slot},
                                         [this, slot](const Binding* own) {
                                           delete own;
                                           const MutexLock lock(slots_mutex_);
                                           if (slot) free_slots_.push_back(*slot);
                                         });
  if (slot) request.set_ring_slot(*slot);
  StatusOr<std::vector<TensorInfo>> infos = Validate(recipe, request);
  if (slot && infos.status().code() == StatusCode::kResourceExhausted) {
    // Past the quota of bound plans, gRPC still serves.
    request.clear_ring_slot();
    binding->slot.reset();
    infos = Validate(recipe, request);
  }
  TD_ASSIGN_OR_RETURN(binding->outputs, std::move(infos));
  const MutexLock lock(bindings_mutex_);
  return bindings_.Insert(key, binding);
}

int Connection::completion_fd() {
  std::call_once(watch_once_, [this] {
    for (const int fd : {announcements_.get(), ring_ != nullptr ? ring_->Watch() : -1}) {
      // The doorbell stays readable once the daemon has gone, and must not keep this readable.
      epoll_event event = {.events = fd == announcements_.get() ? EPOLLIN : EPOLLIN | EPOLLET};
      if (fd >= 0) epoll_ctl(completions_.get(), EPOLL_CTL_ADD, fd, &event);
    }
    AnnounceCompletion();  // For the runs that were reaped before.
  });
  return completions_.get();
}

void Connection::AnnounceCompletion() const { eventfd_write(announcements_.get(), 1); }

void Connection::ClearCompletions() const {
  std::array<epoll_event, 2> events = {};
  epoll_wait(completions_.get(), events.data(), events.size(), 0);
  if (ring_ != nullptr) ring_->Poll();
  eventfd_t ignored = 0;
  eventfd_read(announcements_.get(), &ignored);
}

}  // namespace tensord::internal
