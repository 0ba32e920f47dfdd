#include "server/transport/grpc_server.h"

#include <grpc/grpc_security_constants.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <grpcpp/support/server_interceptor.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "core/errors.h"
#include "proto/convert.h"
#include "server/base/lean_heap.h"
#include "server/base/log.h"
#include "server/transport/access.h"
#include "server/transport/connections.h"
#include "server/transport/kserve_grpc.h"
#include "server/transport/queries.h"
#include "server/transport/remote_caller.h"
#include "server/transport/run_call.h"
#include "server/transport/stall_watch.h"
#include "server/transport/telemetry.h"
#include "tensord/v1/tensord.grpc.pb.h"

namespace tensord {
namespace {

using grpc::ServerContext;
using Stream = grpc::ServerReaderWriter<v1::RunStreamReply, v1::RunStreamRequest>;

grpc::Status ToGrpc(ServerContext& context, const Status& status) {
  if (status.ok()) return {};
  context.AddTrailingMetadata(kAnsweredKey, "1");
  // A longer message would pass the limit on metadata, and the client would see none of it.
  constexpr size_t kLongest = 2000;
  return {static_cast<grpc::StatusCode>(status.code()), status.message().substr(0, kLongest)};
}

// The descriptor of a connection that was adopted from the Unix socket, which gRPC names "fd:N".
std::optional<int> LocalDescriptor(const std::string& peer) {
  int fd = 0;
  return peer.starts_with("fd:") && absl::SimpleAtoi(peer.substr(3), &fd) ? std::optional(fd)
                                                                          : std::nullopt;
}

// The address in "ipv4:1.2.3.4:5" or "ipv6:%5B::1%5D:5". The port is left out, so that a client
// cannot get a larger share of the devices by opening more connections.
std::string AddressOf(const std::string& peer) {
  const size_t begin = peer.find(':') + 1;
  return absl::StrReplaceAll(peer.substr(begin, peer.rfind(':') - begin),
                             {{"%5B", ""}, {"%5D", ""}});
}

// Only a certificate that has been verified has a subject here.
std::optional<std::string> CertificateOf(const ServerContext& context) {
  const std::shared_ptr<const grpc::AuthContext> auth = context.auth_context();
  for (const char* property :
       {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME, GRPC_X509_SUBJECT_PROPERTY_NAME}) {
    if (auth == nullptr) break;
    for (const grpc::string_ref& name : auth->FindPropertyValues(property)) {
      if (!name.empty()) return std::string(name.data(), name.size());
    }
  }
  return std::nullopt;
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const Access& access) {
  const Access::Tls& tls = access.tls();
  if (tls.cert.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls.client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
      : access.has_tokens() ? GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY
                            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.client_ca;
  options.pem_key_cert_pairs = {{tls.key, tls.cert}};
  return grpc::SslServerCredentials(options);
}

// The synchronous API: a call runs on the thread that read it, with no hand-off. (In gRPC 1.51 the
// callback API can also sleep for 100 ms after a quiet second.)
class Service final : public v1::Tensord::Service {
 public:
  Service(Engine& engine, const Access& access, Connections& connections)
      : engine_(engine), access_(access), connections_(connections) {}

  grpc::Status Ping(ServerContext* context, const v1::PingRequest* /*request*/,
                    v1::PingReply* /*reply*/) override {
    return ToGrpc(*context, Identify(*context, "").status());
  }

  grpc::Status Info(ServerContext* context, const v1::InfoRequest* /*request*/,
                    v1::InfoReply* reply) override {
    const Status status = Identify(*context, "").status();
    if (status.ok()) {
      connections_.Prune();
      AnswerInfo(engine_, *reply);
    }
    return ToGrpc(*context, status);
  }

  grpc::Status ListOperators(ServerContext* context, const v1::ListOperatorsRequest* /*request*/,
                             v1::ListOperatorsReply* reply) override {
    const Status status = Identify(*context, "").status();
    if (status.ok()) AnswerListOperators(*reply);
    return ToGrpc(*context, status);
  }

  grpc::Status Prepare(ServerContext* context, const v1::PrepareRequest* request,
                       v1::PrepareReply* reply) override {
    return Query(*context, request->session(), AnswerPrepare, *request, *reply);
  }

  grpc::Status PrepareStream(ServerContext* context,
                             grpc::ServerReader<v1::PrepareStreamRequest>* reader,
                             v1::PrepareReply* reply) override {
    std::optional<LeanHeap> lean;  // Declared first, so that it outlives `message`.
    v1::PrepareStreamRequest message;
    if (grpc::Status read = ReadFirst(*context, *reader, message); !read.ok()) return read;
    lean.emplace();
    const auto next = [&] {
      return WatchingForStall(*context, [&] { return reader->Read(&message); });
    };
    return As(*context, message.request().session(), [&](const Caller& caller) {
      return AnswerPrepareStream(
          engine_, caller, message, next, [context] { return context->IsCancelled(); }, *reply);
    });
  }

  grpc::Status Publish(ServerContext* context, const v1::PublishRequest* request,
                       v1::PublishReply* /*reply*/) override {
    return AsLocal(
        *context, [&](const Caller& caller) { return AnswerPublish(engine_, caller, *request); },
        request->session());
  }

  grpc::Status ListModels(ServerContext* context, const v1::ListModelsRequest* /*request*/,
                          v1::ListModelsReply* reply) override {
    const Status status = Identify(*context, "").status();
    if (status.ok()) AnswerListModels(engine_, *reply);
    return ToGrpc(*context, status);
  }

  grpc::Status Validate(ServerContext* context, const v1::ValidateRequest* request,
                        v1::ValidateReply* reply) override {
    return Query(*context, request->call().session(), AnswerValidate, *request, *reply);
  }

  grpc::Status Run(ServerContext* context, const v1::RunRequest* request,
                   v1::RunReply* reply) override {
    return As(*context, request->call().session(), [&](const Caller& caller) {
      RunCall call(engine_, caller, [context] { return context->IsCancelled(); });
      TD_RETURN_IF_ERROR(call.Open(*request, false));
      return call.Run(*reply);
    });
  }

  grpc::Status RunStream(ServerContext* context, Stream* stream) override {
    v1::RunStreamRequest first;
    if (grpc::Status read = ReadFirst(*context, *stream, first); !read.ok()) return read;
    return As(*context, first.request().call().session(),
              [&](const Caller& caller) { return RunStreamed(*context, caller, first, *stream); });
  }

  grpc::Status Cancel(ServerContext* context, const v1::CancelRequest* request,
                      v1::CancelReply* reply) override {
    return Query(*context, request->session(), AnswerCancel, *request, *reply);
  }

  grpc::Status Tune(ServerContext* context, const v1::TuneRequest* /*request*/,
                    v1::TuneReply* reply) override {
    return AsLocal(*context, [&](const Caller& caller) {
      if (tuning_.exchange(true)) return Status(StatusCode::kAborted, "another caller is tuning");
      Status status = AnswerTune(engine_, caller, *reply);
      tuning_ = false;
      return status;
    });
  }

  grpc::Status Stats(ServerContext* context, const v1::StatsRequest* /*request*/,
                     v1::StatsReply* reply) override {
    return AsLocal(*context, [&](const Caller& /*caller*/) {
      connections_.Prune();
      return AnswerStats(engine_, *reply), Status();
    });
  }

  grpc::Status Trace(ServerContext* context, const v1::TraceRequest* request,
                     grpc::ServerWriter<v1::TraceReply>* writer) override {
    return AsLocal(*context, [&](const Caller& /*caller*/) {
      return AnswerTrace(engine_, *request,
                         [writer](const v1::TraceReply& reply) { return writer->Write(reply); });
    });
  }

  grpc::Status Admit(ServerContext& context, const std::function<Status(const Caller&)>& body) {
    return As(context, "", body);
  }

  void DropSilentPeers(std::chrono::nanoseconds timeout) {
    connections_.CloseSilent(timeout);
    DropStalledStreams(engine_, stalls_, timeout);
  }

 private:
  // Does a blocking read or write, which DropSilentPeers cancels if it stalls: a stream holds a
  // thread and memory while it waits for its client.
  bool WatchingForStall(ServerContext& context, const std::function<bool()>& transfer) {
    return stalls_.Guard(transfer, [&context] { context.TryCancel(); });
  }

  StatusOr<Caller> Identify(const ServerContext& context, const std::string& token) {
    const std::string peer = context.peer();
    if (const std::optional<int> fd = LocalDescriptor(peer)) {
      if (!token.empty()) return engine_.CallerWithToken(token);
      if (std::optional<Caller> caller = connections_.LocalCaller(*fd)) return *std::move(caller);
      return Status(StatusCode::kCancelled, "the connection has closed");
    }
    std::string_view authorization;
    const auto& metadata = context.client_metadata();
    if (const auto found = metadata.find("authorization"); found != metadata.end())
      authorization = {found->second.data(), found->second.size()};
    StatusOr<Caller> caller = RemoteCaller(
        engine_, access_, connections_,
        {AddressOf(peer), peer.substr(peer.rfind(':') + 1), CertificateOf(context), authorization});
    if (!caller.ok() || token.empty()) return caller;
    return Status(StatusCode::kPermissionDenied,
                  "a session cannot be used over TCP; send tensors inline");
  }

  // Reads a stream's first message. The wait holds a thread, so it is charged to the connection's
  // user: the session is not known yet.
  template <typename Reader, typename Message>
  grpc::Status ReadFirst(ServerContext& context, Reader& reader, Message& first) {
    return As(context, "", [&](const Caller& /*caller*/) {
      return WatchingForStall(context, [&] { return reader.Read(&first); }) && first.has_request()
                 ? Status()
                 : InvalidArgument(
                       "the stream's first message must have a request, and at most %d bytes",
                       kMaxMessageBytes);
    });
  }

  template <typename Body>
  grpc::Status AsLocal(ServerContext& context, Body body, const std::string& token = "") {
    if (LocalDescriptor(context.peer())) return As(context, token, body);
    return ToGrpc(context, {StatusCode::kPermissionDenied,
                            "this is for local callers; use the daemon's Unix socket"});
  }

  // For calls that do not wait for a run. They take nothing from the quota of calls, so that a user
  // whose runs have used it up can still cancel them, and use rings.
  template <typename Answer, typename Request, typename Reply>
  grpc::Status Query(ServerContext& context, const std::string& token, Answer answer,
                     const Request& request, Reply& reply) {
    const StatusOr<Caller> caller = Identify(context, token);
    return ToGrpc(context,
                  caller.ok() ? answer(engine_, *caller, request, reply) : caller.status());
  }

  // Identifies the caller and runs `body` for it, counting the call against its quota.
  template <typename Body>
  grpc::Status As(ServerContext& context, const std::string& token, const Body& body) {
    const StatusOr<Caller> caller = Identify(context, token);
    if (!caller.ok()) return ToGrpc(context, caller.status());
    const StatusOr<Account::Lease> thread = caller->account->Take(Resource::kGrpcCalls, 1);
    return ToGrpc(context, thread.ok() ? body(*caller) : thread.status());
  }

  Status RunStreamed(ServerContext& context, const Caller& caller, v1::RunStreamRequest& message,
                     Stream& stream) {
    RunCall call(engine_, caller, [&context] { return context.IsCancelled(); });
    return call.RunStream(
        message, [&] { return WatchingForStall(context, [&] { return stream.Read(&message); }); },
        [&](const v1::RunStreamReply& reply, bool is_last) {
          if (is_last) stream.WriteLast(reply, {});
          return is_last || WatchingForStall(context, [&] { return stream.Write(reply); });
        });
  }

  Engine& engine_;
  const Access& access_;
  Connections& connections_;
  StallWatch stalls_;
  std::atomic<bool> tuning_ = false;
};

// Reflection is gRPC's own service, and needs no credentials. Each of its streams holds a thread,
// and parses messages of any size that gRPC lets in, so all but a few are ended at once.
class ReflectionGuard final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* call) override {
    const bool reflection = call->method() != nullptr &&
                            std::string_view(call->method()).starts_with("/grpc.reflection.");
    return reflection ? new Ticket(open_, *call->server_context()) : nullptr;
  }

 private:
  class Ticket final : public grpc::experimental::Interceptor {
   public:
    Ticket(std::shared_ptr<int> open, grpc::ServerContextBase& context)
        : open_(std::move(open)),
          context_(context),
          refused_(open_.use_count() > 1 + kMostStreams) {}

    void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
      if (std::exchange(refused_, false)) context_.TryCancel();
      batch->Proceed();
    }

   private:
    static constexpr int kMostStreams = 4;

    const std::shared_ptr<int> open_;  // Its use_count counts the open streams.
    grpc::ServerContextBase& context_;
    bool refused_;
  };

  const std::shared_ptr<int> open_ = std::make_shared<int>();
};

class Server final : public GrpcServer {
 public:
  Server(Engine& engine, const Access& access, Connections& connections)
      : service_(engine, access, connections),
        kserve_(kserve::MakeGrpcService(engine, std::bind_front(&Service::Admit, &service_))) {}
  ~Server() override {
    if (server_ != nullptr)
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
  }

  Status Start(const Access& access, int64_t memory) {
    constexpr int kStreamWindowBytes = kChunkBytes * 3 / 2;
    // Most of what gRPC logs is a client's doing, such as a failed handshake.
    gpr_set_log_function([](gpr_log_func_args* entry) {
      LogSparingly(Severity::kWarning, std::string("gRPC: ") + entry->message);
    });
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.RegisterService(&service_);
    builder.RegisterService(kserve_.get());
    builder.SetMaxReceiveMessageSize(kMaxInferBytes);  // See request_limits.h.
    // Enough to keep threads between calls, in place of starting one for each.
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 8);
    builder.SetSyncServerOption(grpc::ServerBuilder::CQ_TIMEOUT_MSEC, 60'000);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(4096).Resize(memory));
    // A stream that waits for memory must not buffer its input meanwhile: past its quota, gRPC
    // cancels calls. So each has a fixed flow-control window, which the BDP probe would widen to
    // megabytes.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kStreamWindowBytes);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kStreamWindowBytes);
    // Frees the calls of a peer that has vanished. A process that is merely stopped gets minutes.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 240'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> guards;
    guards.push_back(std::make_unique<ReflectionGuard>());
    builder.experimental().SetInterceptorCreators(std::move(guards));
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        CredentialsFor(access));
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return {StatusCode::kInternal, "gRPC did not start"};
    server_->GetHealthCheckService()->SetServingStatus(v1::Tensord::service_full_name(), true);
    return {};
  }

  void Adopt(UniqueFd connection, bool remote) override {
    if (!remote) return grpc::AddInsecureChannelFromFd(server_.get(), connection.release());
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.fd = connection.release();
    acceptor_->HandleNewConnection(&parameters);
  }
  void DropSilentPeers(std::chrono::nanoseconds timeout) override {
    service_.DropSilentPeers(timeout);
  }
  void MarkDraining() override { server_->GetHealthCheckService()->Shutdown(); }

 private:
  Service service_;
  std::unique_ptr<grpc::Service> kserve_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Engine& engine, const Access& access,
                                                        Connections& connections, int64_t memory) {
  auto server = std::make_unique<Server>(engine, access, connections);
  TD_RETURN_IF_ERROR(server->Start(access, memory));
  return std::unique_ptr<GrpcServer>(std::move(server));
}

}  // namespace tensord
