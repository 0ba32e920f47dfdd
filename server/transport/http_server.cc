#include "server/transport/http_server.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <microhttpd.h>
#include <poll.h>

#include "absl/strings/numbers.h"
#include "core/errors.h"
#include "proto/request_limits.h"
#include "proto/unix_socket.h"
#include "server/transport/kserve_http.h"
#include "server/transport/remote_caller.h"

namespace tensord {
namespace {

// Each connection has a thread.
constexpr intptr_t kMostConnections = 256;
constexpr intptr_t kMostForAddress = 64;

std::string_view HeaderOf(MHD_Connection* connection, const char* name) {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value != nullptr ? value : "";
}

int DescriptorOf(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

// The name that gRPC takes from the same certificate, if the client gave one that is verified.
std::optional<std::string> CertificateOf(MHD_Connection* connection) {
  auto* session = static_cast<gnutls_session_t>(
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
  std::string purpose = GNUTLS_KP_TLS_WWW_CLIENT;
  gnutls_typed_vdata_st wanted = {GNUTLS_DT_KEY_PURPOSE_OID,
                                  reinterpret_cast<unsigned char*>(purpose.data()), 0};
  unsigned faults = 0;
  unsigned count = 0;
  const gnutls_datum_t* chain = gnutls_certificate_get_peers(session, &count);
  gnutls_x509_crt_t certificate = nullptr;
  if (chain == nullptr || gnutls_certificate_verify_peers(session, &wanted, 1, &faults) != 0 ||
      faults != 0 || gnutls_x509_crt_init(&certificate) != 0)
    return std::nullopt;
  const std::shared_ptr<gnutls_x509_crt_int> owner(certificate, gnutls_x509_crt_deinit);
  if (gnutls_x509_crt_import(certificate, chain, GNUTLS_X509_FMT_DER) != 0) return std::nullopt;
  char name[1024];
  size_t size = sizeof(name);
  if (gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, name, &size) ==
      0)
    return std::string(name, size);
  size = sizeof(name);
  if (gnutls_x509_crt_get_subject_alt_name(certificate, 0, name, &size, nullptr) >= 0)
    return std::string(name, size);
  size = sizeof(name);
  if (gnutls_x509_crt_get_dn(certificate, name, &size) == 0) return std::string(name, size);
  return std::nullopt;
}

// One request, from its headers until its reply has gone.
struct Exchange {
  Status refusal;
  Caller caller;
  Account::Lease call;
  Account::Lease memory;
  std::string body;
  // How many more bytes of body are taken. Those of a refused request are thrown away.
  size_t room = size_t{4} * kMaxInferBytes;
  kserve::HttpReply reply;
};

class Server final : public HttpServer {
 public:
  Server(Engine& engine, const Access& access, Connections& connections, unsigned timeout)
      : engine_(engine), access_(access), connections_(connections), timeout_(timeout) {}
  ~Server() override {
    if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
  }

  Status Start() {
    const Access::Tls& tls = access_.tls();
    std::vector<MHD_OptionItem> options = {{MHD_OPTION_CONNECTION_LIMIT, kMostConnections},
                                           {MHD_OPTION_PER_IP_CONNECTION_LIMIT, kMostForAddress},
                                           {MHD_OPTION_CONNECTION_TIMEOUT, timeout_},
                                           {MHD_OPTION_CONNECTION_MEMORY_LIMIT, 256 << 10}};
    static const auto& versions = *new std::string("NORMAL:-VERS-TLS1.0:-VERS-TLS1.1");
    for (const auto& [option, text] : {std::pair(MHD_OPTION_HTTPS_MEM_CERT, &tls.cert),
                                       std::pair(MHD_OPTION_HTTPS_MEM_KEY, &tls.key),
                                       std::pair(MHD_OPTION_HTTPS_MEM_TRUST, &tls.client_ca),
                                       std::pair(MHD_OPTION_HTTPS_PRIORITIES, &versions)}) {
      if (!tls.cert.empty() && !text->empty())
        options.push_back({option, 0, const_cast<char*>(text->c_str())});
    }
    options.push_back({MHD_OPTION_END});
    const unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
                           MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ITC |
                           (tls.cert.empty() ? 0 : MHD_USE_TLS);
    daemon_ =
        MHD_start_daemon(flags, 0, nullptr, nullptr, OnProgress, this, MHD_OPTION_NOTIFY_COMPLETED,
                         OnEnd, nullptr, MHD_OPTION_ARRAY, options.data(), MHD_OPTION_END);
    return daemon_ != nullptr ? Status()
                              : Status(StatusCode::kInternal, "the HTTP server did not start");
  }

  void Adopt(UniqueFd connection) override {
    sockaddr_storage peer = {};
    socklen_t size = sizeof(peer);
    auto* address = reinterpret_cast<sockaddr*>(&peer);
    if (getpeername(connection.get(), address, &size) == 0)
      MHD_add_connection(daemon_, connection.release(), address, size);
  }

 private:
  // Called with a request's headers, with each piece of its body, and at its end.
  static MHD_Result OnProgress(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* piece,
                               size_t* size, void** state) {
    Server& server = *static_cast<Server*>(self);
    auto* exchange = static_cast<Exchange*>(*state);
    if (exchange == nullptr) {
      *state = exchange = new Exchange;
      exchange->refusal = server.Open(connection, path, *exchange);
      // Any other client sends its body before it reads, and would not see an early reply.
      const bool waits = !HeaderOf(connection, MHD_HTTP_HEADER_EXPECT).empty();
      return !exchange->refusal.ok() && waits ? Refuse(connection, *exchange) : MHD_YES;
    }
    if (const size_t count = std::exchange(*size, 0); count > 0) {
      if (count > exchange->room) return MHD_NO;
      exchange->room -= count;
      if (exchange->refusal.ok()) exchange->body.append(piece, count);
      return MHD_YES;
    }
    if (!exchange->refusal.ok()) return Refuse(connection, *exchange);
    if (!kserve::IsHealthCheck(path)) server.Answer(connection, method, path, *exchange);
    return Send(connection, exchange->reply);
  }

  static void OnEnd(void* /*self*/, MHD_Connection* /*connection*/, void** state,
                    MHD_RequestTerminationCode /*how*/) {
    delete static_cast<Exchange*>(std::exchange(*state, nullptr));
  }

  Status Open(MHD_Connection* connection, const char* path, Exchange& exchange) {
    // Any web page can make a browser call a daemon on loopback, which may need no credentials.
    if (!HeaderOf(connection, MHD_HTTP_HEADER_ORIGIN).empty())
      return {StatusCode::kPermissionDenied, "calls from web pages are not served"};
    for (const char* header :
         {MHD_HTTP_HEADER_TRANSFER_ENCODING, MHD_HTTP_HEADER_CONTENT_ENCODING}) {
      if (MHD_lookup_connection_value(connection, MHD_HEADER_KIND, header) != nullptr)
        return Error(StatusCode::kUnimplemented,
                     "%s is not supported; send a plain body with its Content-Length", header);
    }
    const std::string given(HeaderOf(connection, MHD_HTTP_HEADER_CONTENT_LENGTH));
    const bool is_check = kserve::IsHealthCheck(path);
    const uint32_t most = is_check ? 0 : kMaxInferBytes;
    uint32_t length = 0;
    if (!given.empty() && (!absl::SimpleAtoi(given, &length) || length > most))
      return Error(StatusCode::kOutOfRange, "the body may have at most %d bytes", most);
    exchange.room = length;
    if (is_check) return {};

    const auto [address, port] = AddressAndPortOf(DescriptorOf(connection));
    TD_ASSIGN_OR_RETURN(
        exchange.caller,
        RemoteCaller(engine_, access_, connections_,
                     {address, port,
                      access_.tls().client_ca.empty() ? std::nullopt : CertificateOf(connection),
                      HeaderOf(connection, MHD_HTTP_HEADER_AUTHORIZATION)}));
    TD_ASSIGN_OR_RETURN(exchange.call, exchange.caller.account->Take(Resource::kGrpcCalls, 1));
    TD_ASSIGN_OR_RETURN(exchange.memory,
                        exchange.caller.account->Take(Resource::kDaemonBytes, length));
    exchange.body.reserve(length);
    return {};
  }

  void Answer(MHD_Connection* connection, const char* method, const char* path,
              Exchange& exchange) const {
    const auto abandoned = [fd = DescriptorOf(connection)] {
      return AwaitSocket(fd, POLLRDHUP, {});
    };
    // The time of a run is no stall of the client's.
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    exchange.reply = kserve::AnswerHttp(
        engine_, exchange.caller,
        {method, path, HeaderOf(connection, kserve::kJsonLengthHeader), exchange.body}, abandoned);
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, timeout_);
    std::string().swap(exchange.body);
    exchange.memory = {};
    // A client may be slow to take the reply.
    StatusOr<Account::Lease> held =
        exchange.caller.account->Take(Resource::kDaemonBytes, std::ssize(exchange.reply.body));
    if (held.ok()) {
      exchange.memory = *std::move(held);
    } else {
      kserve::HttpReply refusal = kserve::ErrorReply(held.status());
      std::swap(exchange.reply, refusal);
    }
  }

  static MHD_Result Refuse(MHD_Connection* connection, Exchange& exchange) {
    exchange.reply = kserve::ErrorReply(exchange.refusal);
    return Send(connection, exchange.reply);
  }

  // `reply` must last until the request has ended.
  static MHD_Result Send(MHD_Connection* connection, kserve::HttpReply& reply) {
    const std::shared_ptr<MHD_Response> response(
        MHD_create_response_from_buffer(reply.body.size(), reply.body.data(),
                                        MHD_RESPMEM_PERSISTENT),
        MHD_destroy_response);
    const auto add = [&](const char* name, const std::string& value) {
      MHD_add_response_header(response.get(), name, value.c_str());
    };
    add(MHD_HTTP_HEADER_CONTENT_TYPE,
        reply.json_length ? "application/octet-stream" : "application/json");
    if (reply.json_length) add(kserve::kJsonLengthHeader, std::to_string(*reply.json_length));
    if (reply.code == MHD_HTTP_UNAUTHORIZED) add(MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    return MHD_queue_response(connection, reply.code, response.get());
  }

  Engine& engine_;
  const Access& access_;
  Connections& connections_;
  const unsigned timeout_;  // In seconds.
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace

StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Engine& engine, const Access& access,
                                                        Connections& connections,
                                                        std::chrono::nanoseconds timeout) {
  auto server = std::make_unique<Server>(engine, access, connections,
                                         std::chrono::ceil<std::chrono::seconds>(timeout).count());
  TD_RETURN_IF_ERROR(server->Start());
  return std::unique_ptr<HttpServer>(std::move(server));
}

}  // namespace tensord
