#include "server/transport/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include "core/errors.h"
#include "core/text.h"
#include "proto/convert.h"
#include "server/transport/queries.h"
#include "server/transport/run_call.h"
#include "tensord/v1/tensord.grpc.pb.h"

namespace tensord {
namespace {

using grpc::ServerContext;
using Stream = grpc::ServerReaderWriter<v1::RunStreamReply, v1::RunStreamRequest>;

grpc::Status ToGrpc(const Status& status) {
  // A longer message would pass the limit on metadata, and the client would see none of it.
  constexpr size_t kLongest = 2000;
  return {static_cast<grpc::StatusCode>(status.code()), status.message().substr(0, kLongest)};
}

// Connections that were adopted from the Unix socket are named "fd:N".
bool IsLocal(const std::string& peer) {
  return peer.starts_with("fd:") || peer.starts_with("unix:");
}

// The synchronous API: a call runs on the thread that read it, with no hand-off. (In gRPC 1.51 the
// callback API can also sleep for 100 ms after a quiet second.)
class Service final : public v1::Tensord::Service {
 public:
  explicit Service(Engine& engine) : engine_(engine) {}

  grpc::Status Ping(ServerContext* /*context*/, const v1::PingRequest* /*request*/,
                    v1::PingReply* /*reply*/) override {
    return {};
  }

  grpc::Status Info(ServerContext* /*context*/, const v1::InfoRequest* /*request*/,
                    v1::InfoReply* reply) override {
    AnswerInfo(engine_, *reply);
    return {};
  }

  grpc::Status ListOperators(ServerContext* /*context*/,
                             const v1::ListOperatorsRequest* /*request*/,
                             v1::ListOperatorsReply* reply) override {
    AnswerListOperators(*reply);
    return {};
  }

  grpc::Status Prepare(ServerContext* context, const v1::PrepareRequest* request,
                       v1::PrepareReply* reply) override {
    return Query(*context, request->session(), AnswerPrepare, *request, *reply);
  }

  grpc::Status Validate(ServerContext* context, const v1::ValidateRequest* request,
                        v1::ValidateReply* reply) override {
    return Query(*context, request->call().session(), AnswerValidate, *request, *reply);
  }

  grpc::Status Run(ServerContext* context, const v1::RunRequest* request,
                   v1::RunReply* reply) override {
    return As(*context, request->call().session(), [&](const Caller& caller) {
      RunCall call(engine_, caller);
      TD_RETURN_IF_ERROR(call.Open(*request, false));
      return call.Run([context] { return context->IsCancelled(); }, *reply);
    });
  }

  grpc::Status RunStream(ServerContext* context, Stream* stream) override {
    v1::RunStreamRequest first;
    {
      // Until it has spoken, nobody knows whose thread this is.
      const auto thread = engine_.AnonymousCaller(0).account->Take(Resource::kGrpcCalls, 1);
      if (!thread.ok()) return ToGrpc(thread.status());
      if (!stream->Read(&first) || !first.has_request())
        return ToGrpc(InvalidArgument("the stream's first message must have a request"));
    }
    return As(*context, first.request().call().session(),
              [&](const Caller& caller) { return RunStreamed(*context, caller, first, *stream); });
  }

  grpc::Status Cancel(ServerContext* context, const v1::CancelRequest* request,
                      v1::CancelReply* reply) override {
    return Query(*context, request->session(), AnswerCancel, *request, *reply);
  }

  grpc::Status Tune(ServerContext* context, const v1::TuneRequest* /*request*/,
                    v1::TuneReply* reply) override {
    if (!IsLocal(context->peer())) return {grpc::PERMISSION_DENIED, "tuning is for local callers"};
    if (tuning_.exchange(true)) return {grpc::ABORTED, "another caller is tuning"};
    grpc::Status status =
        As(*context, "", [&](const Caller& caller) { return AnswerTune(engine_, caller, *reply); });
    tuning_ = false;
    return status;
  }

 private:
  StatusOr<Caller> Identify(const ServerContext& context, const std::string& token) {
    const std::string peer = context.peer();
    // The port is left out, so that more connections do not make more shares.
    if (token.empty())
      return engine_.AnonymousCaller(std::hash<std::string>()(peer.substr(0, peer.rfind(':'))));
    if (!IsLocal(peer))
      return Status(StatusCode::kPermissionDenied,
                    "a session cannot be used over TCP; send tensors inline");
    return engine_.CallerWithToken(token);
  }

  // For calls that do not wait. They take nothing from the quota, so that a user whose runs have
  // used it up can still cancel them, and use rings.
  template <typename Answer, typename Request, typename Reply>
  grpc::Status Query(const ServerContext& context, const std::string& token, Answer answer,
                     const Request& request, Reply& reply) {
    const StatusOr<Caller> caller = Identify(context, token);
    return ToGrpc(caller.ok() ? answer(engine_, *caller, request, reply) : caller.status());
  }

  template <typename Body>
  grpc::Status As(const ServerContext& context, const std::string& token, Body body) {
    const StatusOr<Caller> caller = Identify(context, token);
    if (!caller.ok()) return ToGrpc(caller.status());
    const StatusOr<Account::Lease> thread = caller->account->Take(Resource::kGrpcCalls, 1);
    return ToGrpc(thread.ok() ? body(*caller) : thread.status());
  }

  Status RunStreamed(const ServerContext& context, const Caller& caller,
                     v1::RunStreamRequest& message, Stream& stream) {
    RunCall call(engine_, caller);
    TD_RETURN_IF_ERROR(call.Open(message.request(), true));
    do {
      TD_RETURN_IF_ERROR(call.Receive(message.data()));
    } while (call.missing_bytes() > 0 && stream.Read(&message));

    v1::RunStreamReply reply;
    TD_RETURN_IF_ERROR(
        call.Run([&context] { return context.IsCancelled(); }, *reply.mutable_reply()));
    for (std::string_view output : call.InlineOutputs()) {
      while (!output.empty()) {
        if (std::ssize(reply.data()) == kChunkBytes) {
          if (!stream.Write(reply)) return {StatusCode::kCancelled, "the caller has gone"};
          reply.Clear();
        }
        const std::string_view chunk = output.substr(0, kChunkBytes - reply.data().size());
        reply.mutable_data()->append(chunk);
        output.remove_prefix(chunk.size());
      }
    }
    stream.WriteLast(reply, {});
    return {};
  }

  Engine& engine_;
  std::atomic<bool> tuning_ = false;
};

class Server final : public GrpcServer {
 public:
  explicit Server(Engine& engine) : service_(engine) {}
  ~Server() override {
    if (server_ != nullptr)
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
  }

  Status Start(const std::string& address) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.RegisterService(&service_);
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    // Enough to keep threads between calls, in place of starting one for each.
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
    builder.SetSyncServerOption(grpc::ServerBuilder::CQ_TIMEOUT_MSEC, 60'000);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(4096));
    // Frees the calls of a peer that has vanished. A process that is merely stopped gets minutes.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 240'000);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    if (!address.empty())
      builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port_);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return Error(StatusCode::kUnavailable,
                   "cannot listen on %s: it is in use, or is no address of this machine",
                   Quoted(address));
    }
    server_->GetHealthCheckService()->SetServingStatus(v1::Tensord::service_full_name(), true);
    return {};
  }

  void Adopt(UniqueFd connection) override {
    grpc::AddInsecureChannelFromFd(server_.get(), connection.release());
  }
  void MarkDraining() override { server_->GetHealthCheckService()->Shutdown(); }
  int port() const override { return port_; }

 private:
  Service service_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Engine& engine,
                                                        const std::string& address) {
  auto server = std::make_unique<Server>(engine);
  TD_RETURN_IF_ERROR(server->Start(address));
  return std::unique_ptr<GrpcServer>(std::move(server));
}

}  // namespace tensord
