#include "client/rpc.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <cstring>

#include "absl/strings/ascii.h"
#include "client/fork_guard.h"
#include "client/local_calls.h"
#include "core/errors.h"
#include "core/text.h"
#include "proto/convert.h"
#include "tensord/v1/tensord.grpc.pb.h"

namespace tensord::internal {
namespace {

using Stub = v1::Tensord::Stub;

constexpr std::chrono::nanoseconds kForever = std::chrono::nanoseconds::max();
// Loading and planning wait for their share of the CPU, for memory and for the disk.
constexpr std::chrono::minutes kTimeoutWithWork{10};

// A gRPC target is a URI.
std::string UriOf(const Target& target) {
  if (target.socket.empty()) return "dns:///" + target.address;
  std::string uri = "unix:";
  for (const char c : target.socket) {
    const bool plain = absl::ascii_isalnum(c) || (c == '/' && uri != "unix:/");
    uri += plain ? std::string(1, c) : "%" + Hex({&c, 1});
  }
  return uri;
}

// Copies between a stream's chunks and pieces of memory.
class PieceCursor {
 public:
  explicit PieceCursor(const Rpc::Pieces& pieces) : pieces_(pieces.rbegin(), pieces.rend()) {
    std::erase_if(pieces_, [](std::span<std::byte> piece) { return piece.empty(); });
  }
  bool done() const { return pieces_.empty(); }
  // The next bytes, at most `most` of them.
  std::span<std::byte> Take(size_t most) {
    const std::span<std::byte> taken = pieces_.back().first(std::min(most, pieces_.back().size()));
    pieces_.back() = pieces_.back().subspan(taken.size());
    if (pieces_.back().empty()) pieces_.pop_back();
    return taken;
  }

 private:
  Rpc::Pieces pieces_;  // Last first.
};

// Whether this process may use gRPC, whose threads do not survive a fork.
bool MayStartGrpc() {
  static const ForkStamp kFirstUse;
  return !kFirstUse.is_inherited();
}

template <typename Writer, typename Message>
void WriteLast(Writer& stream, const Message& message) {
  if constexpr (std::is_same_v<Writer, LocalCalls::Call>) {
    stream.WriteLast(message);
  } else {
    stream.WriteLast(message, {});
  }
}

// Writes the request and then `inputs`, in chunks. A failed write is not reported here: if the
// daemon refuses midway, the stream's Finish says why.
template <typename Message, typename Writer, typename Request>
void Send(Writer& stream, const Request& request, const Rpc::Pieces& inputs) {
  Message message;
  *message.mutable_request() = request;
  for (PieceCursor cursor(inputs); !cursor.done();) {
    if (std::ssize(message.data()) == kChunkBytes) {
      if (!stream.Write(message)) return;
      message.Clear();
    }
    const std::span<std::byte> bytes = cursor.Take(kChunkBytes - message.data().size());
    message.mutable_data()->append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  WriteLast(stream, message);
}

// Returns whether the pieces were all filled.
template <typename Stream>
StatusOr<bool> Receive(Stream& stream, v1::RunStreamReply& message, const Rpc::Pieces& outputs) {
  PieceCursor cursor(outputs);
  do {
    for (std::string_view data = message.data(); !data.empty();) {
      if (cursor.done())
        return Status(StatusCode::kInternal, "the daemon sent more bytes than its outputs hold");
      const std::span<std::byte> room = cursor.Take(data.size());
      std::memcpy(room.data(), data.data(), room.size());
      data.remove_prefix(room.size());
    }
  } while (stream.Read(&message));
  return cursor.done();
}

// All of a RunStream call. `finish` ends it, and is told whether to abandon it.
template <typename Stream, typename PlaceOutputs, typename Finish>
StatusOr<v1::RunReply> Exchange(Stream& stream, const v1::RunRequest& request,
                                const Rpc::Pieces& inputs, const PlaceOutputs& place_outputs,
                                const Finish& finish) {
  Send<v1::RunStreamRequest>(stream, request, inputs);
  v1::RunStreamReply message;
  v1::RunReply reply;
  StatusOr<bool> whole = false;
  if (stream.Read(&message)) {
    reply = message.reply();
    const StatusOr<Rpc::Pieces> outputs = place_outputs(reply);
    whole = outputs.ok() ? Receive(stream, message, *outputs) : outputs.status();
  }
  const Status status = finish(!whole.ok());
  TD_RETURN_IF_ERROR(whole.status());
  TD_RETURN_IF_ERROR(status);
  if (!*whole)
    return Status(StatusCode::kUnavailable, "the daemon's reply ended before its outputs did");
  return reply;
}

}  // namespace

struct Rpc::Impl {
  void Authorize(grpc::ClientContext& context) const {
    if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
  }

  Status FromGrpc(const grpc::ClientContext& context, const grpc::Status& status,
                  StatusCode if_lost = StatusCode::kUnavailable) const {
    if (status.ok()) return {};
    const auto code = static_cast<StatusCode>(status.error_code());
    // A proxy whose backend dies resets the stream, which gRPC reports in any of these ways.
    const bool lost = (code == StatusCode::kUnavailable || code == StatusCode::kInternal ||
                       code == StatusCode::kUnknown || code == StatusCode::kCancelled) &&
                      !context.GetServerTrailingMetadata().contains(kAnsweredKey);
    if (lost && code != StatusCode::kCancelled) broken = true;
    const Status result(lost ? if_lost : code, status.error_message());
    return lost || code == StatusCode::kUnavailable ? result.In("tensord at " + Quoted(name))
                                                    : result;
  }

  Status Finish(LocalCalls::Call& call, StatusCode if_lost = StatusCode::kUnavailable) const {
    const Status status = call.Finish(if_lost);
    return status.code() == StatusCode::kUnavailable ? status.In("tensord at " + Quoted(name))
                                                     : status;
  }

  Status CheckGrpc() const {
    if (stub != nullptr) return {};
    if (local != nullptr) return {StatusCode::kUnimplemented, "this method goes only by gRPC"};
    return {StatusCode::kFailedPrecondition,
            "this process was forked from one that had used gRPC, which does not survive a fork, "
            "so it can reach only a local daemon; fork before connecting, or exec, as Python's "
            "start method \"spawn\" does"};
  }

  template <typename Request, typename Reply>
  using StubMethod = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Reply*);

  template <typename Request, typename Reply>
  StatusOr<Reply> CallGrpc(StubMethod<Request, Reply> method, const Request& request,
                           std::chrono::nanoseconds timeout = kTimeout,
                           StatusCode if_lost = StatusCode::kUnavailable) const {
    TD_RETURN_IF_ERROR(CheckGrpc());
    grpc::ClientContext context;
    Authorize(context);
    if (timeout != kForever) context.set_deadline(std::chrono::system_clock::now() + timeout);
    Reply reply;
    TD_RETURN_IF_ERROR(FromGrpc(context, (*stub.*method)(&context, request, &reply), if_lost));
    return reply;
  }

  template <typename Request, typename Reply>
  StatusOr<Reply> Call(StubMethod<Request, Reply> by_grpc, Method method, const Request& request,
                       std::chrono::nanoseconds timeout = kTimeout,
                       StatusCode if_lost = StatusCode::kUnavailable) const {
    if (local == nullptr) return CallGrpc(by_grpc, request, timeout, if_lost);
    TD_ASSIGN_OR_RETURN(
        const auto call,
        local->Begin(method, timeout == kForever ? CallSocket::Time::max()
                                                 : std::chrono::steady_clock::now() + timeout));
    call->WriteLast(request);
    Reply reply;
    call->Read(&reply);
    TD_RETURN_IF_ERROR(Finish(*call, if_lost));
    return reply;
  }

  std::string name;
  std::string token;
  std::unique_ptr<LocalCalls> local;
  std::unique_ptr<Stub> stub;
  mutable std::atomic<bool> broken = false;
};

Rpc::Rpc(const Target& target, std::unique_ptr<LocalCalls> calls)
    : impl_(new Impl{.name = target.ToString(), .local = std::move(calls)}) {}

Rpc::Rpc(const Target& target) : impl_(new Impl{target.ToString(), target.token}) {
  if (!MayStartGrpc()) return;
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Probing for bandwidth would add pings to every local call, and gain nothing.
  if (!target.socket.empty()) arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // A new connection must not inherit another's back-off from a daemon that has since restarted.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetMaxReceiveMessageSize(4 * kMaxMessageBytes);  // For Stats with thousands of clients.
  if (target.socket.empty()) {
    // A board that loses power does not close its TCP connections, so only keepalives detect it.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  const auto credentials =
      target.tls_ca.empty()
          ? grpc::InsecureChannelCredentials()
          : grpc::SslCredentials({target.tls_ca, target.tls_key, target.tls_cert});
  impl_->stub =
      v1::Tensord::NewStub(grpc::CreateCustomChannel(UriOf(target), credentials, arguments));
}

Rpc::~Rpc() = default;

bool Rpc::broken() const { return impl_->broken; }

Status Rpc::Ping(std::chrono::nanoseconds timeout) const {
  return impl_->Call(&Stub::Ping, Method::kPing, v1::PingRequest(), timeout).status();
}

StatusOr<v1::InfoReply> Rpc::Info() const {
  return impl_->Call(&Stub::Info, Method::kInfo, v1::InfoRequest());
}

StatusOr<v1::ListOperatorsReply> Rpc::ListOperators() const {
  return impl_->Call(&Stub::ListOperators, Method::kListOperators, v1::ListOperatorsRequest());
}

StatusOr<v1::PrepareReply> Rpc::Prepare(const v1::PrepareRequest& request) const {
  return impl_->Call(&Stub::Prepare, Method::kPrepare, request, kTimeoutWithWork);
}

StatusOr<v1::PrepareReply> Rpc::PrepareStream(const v1::PrepareRequest& request,
                                              const Pieces& constants) const {
  v1::PrepareReply reply;
  if (impl_->local != nullptr) {
    TD_ASSIGN_OR_RETURN(const auto call,
                        impl_->local->Begin(Method::kPrepareStream, CallSocket::Time::max()));
    Send<v1::PrepareStreamRequest>(*call, request, constants);
    call->Read(&reply);
    TD_RETURN_IF_ERROR(impl_->Finish(*call));
    return reply;
  }
  TD_RETURN_IF_ERROR(impl_->CheckGrpc());
  grpc::ClientContext context;
  impl_->Authorize(context);
  const auto stream = impl_->stub->PrepareStream(&context, &reply);
  Send<v1::PrepareStreamRequest>(*stream, request, constants);
  TD_RETURN_IF_ERROR(impl_->FromGrpc(context, stream->Finish()));
  return reply;
}
StatusOr<v1::PublishReply> Rpc::Publish(const v1::PublishRequest& request) const {
  return impl_->Call(&Stub::Publish, Method::kPublish, request, kTimeoutWithWork);
}
StatusOr<v1::ListModelsReply> Rpc::ListModels() const {
  return impl_->Call(&Stub::ListModels, Method::kListModels, v1::ListModelsRequest(),
                     kTimeoutWithWork);
}
StatusOr<v1::ValidateReply> Rpc::Validate(const v1::ValidateRequest& request) const {
  return impl_->Call(&Stub::Validate, Method::kValidate, request, kTimeoutWithWork);
}

StatusOr<v1::RunReply> Rpc::Run(const v1::RunRequest& request) const {
  return impl_->Call(&Stub::Run, Method::kRun, request, kForever, StatusCode::kAborted);
}

StatusOr<v1::CancelReply> Rpc::Cancel(const v1::CancelRequest& request) const {
  if (impl_->local == nullptr) return impl_->CallGrpc(&Stub::Cancel, request);
  // It needs no call socket, so it works when the quota of those is used up.
  TD_ASSIGN_OR_RETURN(const bool found, impl_->local->session().Cancel(request.tag()));
  v1::CancelReply reply;
  reply.set_found(found);
  return reply;
}

StatusOr<v1::TuneReply> Rpc::Tune() const {
  return impl_->CallGrpc(&Stub::Tune, v1::TuneRequest(), kForever);
}

StatusOr<v1::StatsReply> Rpc::Stats() const {
  return impl_->CallGrpc(&Stub::Stats, v1::StatsRequest());
}

Status Rpc::Trace(const v1::TraceRequest& request,
                  const std::function<bool(const v1::TraceReply&)>& receive) const {
  TD_RETURN_IF_ERROR(impl_->CheckGrpc());
  grpc::ClientContext context;
  impl_->Authorize(context);
  const auto stream = impl_->stub->Trace(&context, request);
  bool wanted = true;
  for (v1::TraceReply reply; wanted && stream->Read(&reply);) wanted = receive(reply);
  if (!wanted) context.TryCancel();
  const Status status = impl_->FromGrpc(context, stream->Finish());
  return wanted ? status : Status();
}

StatusOr<v1::RunReply> Rpc::RunStream(
    const v1::RunRequest& request, const Pieces& inputs,
    const std::function<StatusOr<Pieces>(const v1::RunReply&)>& place_outputs,
    const std::stop_token& stop) const {
  if (impl_->local != nullptr) {
    TD_ASSIGN_OR_RETURN(const auto call,
                        impl_->local->Begin(Method::kRunStream, CallSocket::Time::max()));
    return Exchange(*call, request, inputs, place_outputs,
                    [&](bool abandon) { return abandon ? Status() : impl_->Finish(*call); });
  }
  TD_RETURN_IF_ERROR(impl_->CheckGrpc());
  grpc::ClientContext context;
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  impl_->Authorize(context);
  context.set_initial_metadata_corked(true);
  const auto stream = impl_->stub->RunStream(&context);
  return Exchange(*stream, request, inputs, place_outputs, [&](bool abandon) {
    if (abandon) context.TryCancel();
    return impl_->FromGrpc(context, stream->Finish());
  });
}

}  // namespace tensord::internal
