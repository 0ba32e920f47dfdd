#include "client/rpc.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <cstdlib>
#include <cstring>

#include "absl/strings/ascii.h"
#include "client/fork_guard.h"
#include "core/errors.h"
#include "core/text.h"
#include "proto/convert.h"
#include "proto/unix_socket.h"
#include "tensord/v1/tensord.grpc.pb.h"

namespace tensord::internal {
namespace {

using Stub = v1::Tensord::Stub;

// For the calls that run nothing.
constexpr std::chrono::seconds kPatience{30};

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

using Stream = grpc::ClientReaderWriter<v1::RunStreamRequest, v1::RunStreamReply>;

// If the daemon refuses midway, Finish says why.
void Send(Stream& stream, const v1::RunRequest& request, const Rpc::Pieces& inputs) {
  v1::RunStreamRequest message;
  *message.mutable_request() = request;
  for (PieceCursor cursor(inputs); !cursor.done();) {
    if (std::ssize(message.data()) == kChunkBytes) {
      if (!stream.Write(message)) return;
      message.Clear();
    }
    const std::span<std::byte> bytes = cursor.Take(kChunkBytes - message.data().size());
    message.mutable_data()->append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  stream.WriteLast(message, {});
}

// Returns whether the pieces were all filled.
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

}  // namespace

StatusOr<Target> Target::Parse(std::string text) {
  if (const char* variable = std::getenv("TENSORD_TARGET"); text.empty() && variable != nullptr)
    text = variable;
  if (text.empty()) text = kDefaultSocket;
  if (text.starts_with("unix:") || text.starts_with("/") || text.starts_with("./")) {
    const std::string path = text.substr(text.starts_with("unix:///") ? 7
                                         : text.starts_with("unix:")  ? 5
                                                                      : 0);
    TD_RETURN_IF_ERROR(UnixAddress(path).status());
    return Target{.socket = path};
  }
  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string::npos || colon + 1 == text.size() ||
      text.find_first_not_of("0123456789", colon + 1) != std::string::npos) {
    return InvalidArgument("the target is %s; it must be unix:PATH or HOST:PORT", Quoted(text));
  }
  return Target{.address = text};
}

struct Rpc::Channel {
  Status FromGrpc(const grpc::Status& status) const {
    Status result(static_cast<StatusCode>(status.error_code()), status.error_message());
    return result.code() == StatusCode::kUnavailable ? result.In("tensord at " + Quoted(name))
                                                     : result;
  }

  template <typename Request, typename Reply>
  StatusOr<Reply> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
                       const Request& request, bool patient = false) const {
    TD_RETURN_IF_ERROR(CheckNotForked());
    grpc::ClientContext context;
    if (!patient) context.set_deadline(std::chrono::system_clock::now() + kPatience);
    Reply reply;
    TD_RETURN_IF_ERROR(FromGrpc((*stub.*method)(&context, request, &reply)));
    return reply;
  }

  std::string name;
  std::unique_ptr<Stub> stub;
};

Rpc::Rpc(const Target& target) : channel_(new Channel{target.ToString()}) {
  WatchForks();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Probing for bandwidth would add pings to every local call, and gain nothing.
  if (!target.socket.empty()) arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // A new connection must not inherit another's back-off from a daemon that has since restarted.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  channel_->stub = v1::Tensord::NewStub(
      grpc::CreateCustomChannel(UriOf(target), grpc::InsecureChannelCredentials(), arguments));
}

Rpc::~Rpc() = default;

Status Rpc::Ping() const { return channel_->Call(&Stub::Ping, v1::PingRequest()).status(); }

StatusOr<v1::InfoReply> Rpc::Info() const { return channel_->Call(&Stub::Info, v1::InfoRequest()); }

StatusOr<v1::ListOperatorsReply> Rpc::ListOperators() const {
  return channel_->Call(&Stub::ListOperators, v1::ListOperatorsRequest());
}

StatusOr<v1::PrepareReply> Rpc::Prepare(const v1::PrepareRequest& request) const {
  return channel_->Call(&Stub::Prepare, request);
}

StatusOr<v1::ValidateReply> Rpc::Validate(const v1::ValidateRequest& request) const {
  return channel_->Call(&Stub::Validate, request);
}

StatusOr<v1::RunReply> Rpc::Run(const v1::RunRequest& request) const {
  return channel_->Call(&Stub::Run, request, true);
}

StatusOr<v1::CancelReply> Rpc::Cancel(const v1::CancelRequest& request) const {
  return channel_->Call(&Stub::Cancel, request);
}

StatusOr<v1::TuneReply> Rpc::Tune() const {
  return channel_->Call(&Stub::Tune, v1::TuneRequest(), true);
}

StatusOr<v1::RunReply> Rpc::RunStream(
    const v1::RunRequest& request, const Pieces& inputs,
    const std::function<StatusOr<Pieces>(const v1::RunReply&)>& place_outputs,
    const std::stop_token& stop) const {
  grpc::ClientContext context;
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  context.set_initial_metadata_corked(true);
  const std::unique_ptr<Stream> stream = channel_->stub->RunStream(&context);
  Send(*stream, request, inputs);

  v1::RunStreamReply message;
  v1::RunReply reply;
  StatusOr<bool> whole = false;
  if (stream->Read(&message)) {
    reply = message.reply();
    const StatusOr<Pieces> outputs = place_outputs(reply);
    whole = outputs.ok() ? Receive(*stream, message, *outputs) : outputs.status();
  }
  if (!whole.ok()) context.TryCancel();
  const Status status = channel_->FromGrpc(stream->Finish());
  TD_RETURN_IF_ERROR(whole.status());
  TD_RETURN_IF_ERROR(status);
  if (!*whole)
    return Status(StatusCode::kInternal, "the daemon's reply ended before its outputs did");
  return reply;
}

}  // namespace tensord::internal
