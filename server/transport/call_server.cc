#include "server/transport/call_server.h"

#include <pthread.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "core/errors.h"
#include "proto/call_socket.h"
#include "proto/convert.h"
#include "proto/unix_socket.h"
#include "server/base/lean_heap.h"
#include "server/base/log.h"
#include "server/transport/queries.h"
#include "server/transport/run_call.h"

namespace tensord {
namespace {

using Message = google::protobuf::MessageLite;

// How long a thread stays with its socket after a call, for the next one.
constexpr std::chrono::milliseconds kLinger{250};
// A larger message counts as daemon memory while it arrives.
constexpr uint32_t kUncountedQueryBytes = 64 << 10;
constexpr uint32_t kUncountedRunBytes = 2 * kChunkBytes;

// One call on a socket, from its first frame to its status.
class LocalCall {
 public:
  LocalCall(Engine& engine, Connections& connections, const CallServer::Socket& socket,
            CallSocket& frames, StallWatch& stalls)
      : engine_(engine),
        connections_(connections),
        socket_(socket),
        frames_(frames),
        stalls_(stalls),
        anonymous_(socket.caller) {
    anonymous_.session = nullptr;
  }
  LocalCall(const LocalCall&) = delete;
  LocalCall& operator=(const LocalCall&) = delete;

  // False if the socket is of no further use.
  bool Serve() {
    if (!ReadHeader()) return false;
    const Status status = Answer();
    frames_.Append({.code = static_cast<uint8_t>(status.code()), .is_last = 1}, status.message());
    Flush();
    while (Transfer([&] { return frames_.SkipBody(std::exchange(frame_.size, 0)); }) &&
           frame_.is_last == 0)
      ReadHeader();
    frames_.Trim();
    return !is_broken_;
  }

 private:
  Status Answer() {
    const Method method = frame_.method;
    const bool holds_thread = method == Method::kRun || method == Method::kRunStream ||
                              method == Method::kPrepareStream || method == Method::kPublish;
    TD_ASSIGN_OR_RETURN(
        const Account::Lease thread,
        socket_.caller.account->Take(Resource::kGrpcCalls, holds_thread && socket_.lasts ? 1 : 0));
    uncounted_bytes_ = holds_thread ? kUncountedRunBytes : kUncountedQueryBytes;
    switch (method) {
      case Method::kPing:
        return Reply(v1::PingReply());
      case Method::kInfo:
        connections_.Prune();
        return List<v1::InfoReply>(std::bind_front(AnswerInfo, std::ref(engine_)));
      case Method::kListOperators:
        return List<v1::ListOperatorsReply>(AnswerListOperators);
      case Method::kListModels:
        return List<v1::ListModelsReply>(std::bind_front(AnswerListModels, std::ref(engine_)));
      case Method::kPrepare:
        return Prepare();
      case Method::kPrepareStream:
        return PrepareStream();
      case Method::kPublish:
        return Publish();
      case Method::kValidate:
        return Validate();
      case Method::kRun:
        return Run();
      case Method::kRunStream:
        return RunStream();
    }
    return Error(StatusCode::kUnimplemented, "the call's method is %d; it must be from 1 to 10",
                 static_cast<int>(method));
  }

  template <typename ListReply, typename Fill>
  Status List(const Fill& fill) {
    ListReply reply;
    fill(reply);
    return Reply(reply);
  }

  Status Prepare() {
    v1::PrepareRequest request;
    TD_RETURN_IF_ERROR(ReadBody(request));
    TD_ASSIGN_OR_RETURN(const Caller caller, CallerOf(request.session()));
    v1::PrepareReply reply;
    TD_RETURN_IF_ERROR(AnswerPrepare(engine_, caller, request, reply));
    return Reply(reply);
  }

  Status PrepareStream() {
    const LeanHeap lean;  // Declared first, so that it outlives `message`.
    v1::PrepareStreamRequest message;
    TD_RETURN_IF_ERROR(ReadBody(message));
    TD_ASSIGN_OR_RETURN(const Caller caller, CallerOf(message.request().session()));
    v1::PrepareReply reply;
    const Status status = AnswerPrepareStream(
        engine_, caller, message, [&] { return ReadNext(message); }, abandoned_, reply);
    frames_.Trim();
    TD_RETURN_IF_ERROR(status);
    return Reply(reply);
  }

  Status Publish() {
    v1::PublishRequest request;
    TD_RETURN_IF_ERROR(ReadBody(request));
    TD_ASSIGN_OR_RETURN(const Caller caller, CallerOf(request.session()));
    TD_RETURN_IF_ERROR(AnswerPublish(engine_, caller, request));
    return Reply(v1::PublishReply());
  }

  Status Validate() {
    v1::ValidateRequest request;
    TD_RETURN_IF_ERROR(ReadBody(request));
    TD_ASSIGN_OR_RETURN(const Caller caller, CallerOf(request.call().session()));
    v1::ValidateReply reply;
    TD_RETURN_IF_ERROR(AnswerValidate(engine_, caller, request, reply));
    return Reply(reply);
  }

  Status Run() {
    v1::RunRequest request;
    TD_RETURN_IF_ERROR(ReadBody(request));
    TD_ASSIGN_OR_RETURN(const Caller caller, CallerOf(request.call().session()));
    RunCall call(engine_, caller, abandoned_);
    TD_RETURN_IF_ERROR(call.Open(request, false));
    v1::RunReply reply;
    TD_RETURN_IF_ERROR(call.Run(reply));
    return Reply(reply);
  }

  Status RunStream() {
    v1::RunStreamRequest message;
    TD_RETURN_IF_ERROR(ReadBody(message));
    TD_ASSIGN_OR_RETURN(const Caller caller, CallerOf(message.request().call().session()));
    RunCall call(engine_, caller, abandoned_);
    return call.RunStream(
        message, [&] { return ReadNext(message); },
        [&](const v1::RunStreamReply& reply, bool is_last) {
          frames_.Append({}, reply);
          return is_last || Flush();
        });
  }

  StatusOr<Caller> CallerOf(const std::string& token) {
    return token.empty() ? anonymous_ : engine_.CallerWithToken(token);
  }

  // It is sent with the status.
  Status Reply(const Message& reply) {
    frames_.Append({}, reply);
    return {};
  }

  bool Transfer(const std::function<bool()>& transfer) {
    is_broken_ =
        is_broken_ || !stalls_.Guard(transfer, [this] { shutdown(socket_.fd.get(), SHUT_RDWR); });
    return !is_broken_;
  }
  bool Flush() {
    return Transfer([this] { return frames_.Flush(); });
  }
  bool ReadHeader() {
    return Transfer([this] { return frames_.ReadHeader(frame_); });
  }
  bool ReadNext(Message& message) {
    return frame_.is_last == 0 && frame_.size == 0 && ReadHeader() &&
           frame_.size <= kUncountedRunBytes && ReadBody(message).ok();
  }

  Status ReadBody(Message& message) {
    if (frame_.size > kMaxMessageBytes) {
      return Error(StatusCode::kResourceExhausted, "the message has %d bytes; it may have %d",
                   frame_.size, kMaxMessageBytes);
    }
    std::shared_ptr<MemoryQuota::Claim> arriving;
    if (frame_.size > uncounted_bytes_) {
      const auto give_up = [&] {
        return abandoned_() ? Status(StatusCode::kCancelled, "the caller has gone") : Status();
      };
      TD_ASSIGN_OR_RETURN(arriving,
                          anonymous_.account->daemon_bytes()->Take(
                              {anonymous_.client, Priority::kNormal, frame_.size, true}, give_up));
    }
    std::string_view body;
    const bool parsed =
        Transfer([&] { return frames_.ReadBody(std::exchange(frame_.size, 0), body); }) &&
        message.ParseFromArray(body.data(), static_cast<int>(body.size()));
    if (arriving != nullptr) frames_.Trim();
    return parsed ? Status() : InvalidArgument("the message is not a %s", message.GetTypeName());
  }

  Engine& engine_;
  Connections& connections_;
  const CallServer::Socket& socket_;
  CallSocket& frames_;
  StallWatch& stalls_;
  Caller anonymous_;  // For a request that names no session.
  const std::function<bool()> abandoned_ = [this] { return frames_.has_peer_closed(); };
  Frame frame_;  // The last header that was read. Its size is 0 once the body has been.
  uint32_t uncounted_bytes_ = 0;
  bool is_broken_ = false;
};

// Whether the next thing to read is the end of the stream.
bool IsAtEnd(int fd) {
  char byte = 0;
  const ssize_t size = recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
  return size == 0 || (size < 0 && errno != EAGAIN);
}

}  // namespace

CallServer::~CallServer() {
  const MutexLock lock(mutex_);
  for (const auto& [fd, socket] : sockets_) Close(*socket);
  const auto until = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (threads_ > 0 && thread_ended_.Wait(mutex_, until)) {
  }
  for (const auto& [fd, socket] : sockets_) shutdown(fd, SHUT_RDWR);
  while (threads_ > 0) thread_ended_.Wait(mutex_);
}

StatusOr<CallServer::Opened> CallServer::Open(const Caller& caller, Account::Lease lease,
                                              bool lasts) {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("cannot make a socket for the call");
  const auto socket =
      std::make_shared<const Socket>(Socket{UniqueFd(ends[0]), caller, std::move(lease), lasts});
  Opened opened = {UniqueFd(ends[1]), socket};
  RefuseDescriptors(ends[0]);
  const MutexLock lock(mutex_);
  TD_RETURN_IF_ERROR(poller_.Add(ends[0]));
  sockets_[ends[0]] = socket;
  return opened;
}

void CallServer::Close(const Socket& socket) { shutdown(socket.fd.get(), SHUT_RD); }

void CallServer::Dispatch(int fd) {
  std::shared_ptr<const Socket> socket;  // Released after the lock is.
  const MutexLock lock(mutex_);
  const auto found = sockets_.find(fd);
  if (found == sockets_.end()) return;
  socket = found->second;
  poller_.Remove(fd);
  try {
    if (!IsAtEnd(fd)) {
      std::thread(&CallServer::Serve, this, socket).detach();
      ++threads_;
      return;
    }
  } catch (const std::system_error& error) {
    LogSparingly(Severity::kWarning, std::string("no thread for a call: ") + error.what());
  }
  sockets_.erase(found);
}

void CallServer::Serve(std::shared_ptr<const Socket> socket) {
  pthread_setname_np(pthread_self(), "tensord-call");
  const int fd = socket->fd.get();
  bool is_open = true;
  for (CallSocket frames(fd);
       is_open && frames.AwaitInput(std::chrono::steady_clock::now() + kLinger);)
    is_open = LocalCall(engine_, connections_, *socket, frames, stalls_).Serve();
  {
    const MutexLock lock(mutex_);
    if (!is_open || !poller_.Add(fd).ok()) sockets_.erase(fd);
  }
  socket.reset();
  const MutexLock lock(mutex_);
  --threads_;
  thread_ended_.NotifyAll();
}

void CallServer::DropStalled(std::chrono::nanoseconds timeout) {
  DropStalledStreams(engine_, stalls_, timeout);
}

}  // namespace tensord
