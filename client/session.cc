#include "client/session.h"

#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <cstring>

#include "client/shared_buffer.h"
#include "core/errors.h"
#include "proto/unix_socket.h"

namespace tensord::internal {
namespace {

using session_protocol::Kind;

std::atomic<uint64_t> sessions_made = 0;

}  // namespace

Session::Session(UniqueFd socket) : serial_(++sessions_made), socket_(std::move(socket)) {}

StatusOr<std::shared_ptr<Session>> Session::Open(const std::string& grpc_socket,
                                                 std::chrono::nanoseconds timeout) {
  TD_ASSIGN_OR_RETURN(UniqueFd socket, ConnectUnix(session_protocol::SocketPath(grpc_socket),
                                                   SOCK_SEQPACKET, kTimeout.count()));
  std::shared_ptr<Session> session(new Session(std::move(socket)));
  TD_ASSIGN_OR_RETURN(Answer answer, session->Ask(Kind::kHello, 0, -1, timeout));
  session->token_ = std::move(answer.text);
  if (answer.value > 0) session->quota_ = static_cast<int64_t>(answer.value);
  return session;
}

StatusOr<Session::Answer> Session::Ask(Kind kind, uint64_t value, int fd,
                                       std::chrono::nanoseconds timeout) {
  const MutexLock lock(mutex_);
  TD_RETURN_IF_ERROR(broken_);
  const session_protocol::Request request = {.kind = kind, .value = value};
  const Status sent = SendPacket(socket_.get(), &request, sizeof(request), fd);
  // A daemon that refuses a session says why and closes, perhaps before the hello was sent.
  if (!sent.ok() && kind != Kind::kHello) return sent.In("the session with tensord");
  session_protocol::Reply reply;
  const bool answers =
      AwaitSocket(socket_.get(), POLLIN, std::chrono::steady_clock::now() + timeout);
  if (!answers && kind == Kind::kHello)
    return Status(StatusCode::kDeadlineExceeded, "tensord does not answer");
  StatusOr<Packet> packet =
      answers ? ReceivePacket(socket_.get(), &reply, sizeof(reply)) : Packet();
  if (!packet.ok() && errno == ECONNRESET)
    packet = ReceivePacket(socket_.get(), &reply, sizeof(reply));
  if (!packet.ok() || packet->size != sizeof(reply)) {
    shutdown(socket_.get(), SHUT_RDWR);
    return broken_ = {StatusCode::kUnavailable,
                      "tensord has closed the session, or does not answer"};
  }
  std::string text(reply.text, strnlen(reply.text, sizeof(reply.text)));
  if (reply.code != 0) return Status(static_cast<StatusCode>(reply.code), std::move(text));
  return Answer{reply.value, std::move(text), std::move(packet->fd)};
}

bool Session::closed() const { return AwaitSocket(socket_.get(), POLLRDHUP, {}); }

StatusOr<uint64_t> Session::Reserve(int64_t size) {
  const StatusOr<Answer> answer = Ask(Kind::kReserveBuffer, size);
  if (answer.status().code() == StatusCode::kUnimplemented) return uint64_t{0};
  TD_RETURN_IF_ERROR(answer.status());
  return answer->value;
}

StatusOr<uint64_t> Session::AddBuffer(const SharedBuffer& buffer, uint64_t reservation) {
  TD_ASSIGN_OR_RETURN(const Answer answer, Ask(Kind::kAddBuffer, reservation, buffer.fd()));
  const MutexLock lock(buffers_mutex_);
  buffers_[answer.value] = buffer.weak_from_this();
  return answer.value;
}

void Session::ReleaseBuffer(uint64_t id) {
  (void)Ask(Kind::kReleaseBuffer, id);
  const MutexLock lock(buffers_mutex_);
  buffers_.erase(id);
}

std::vector<std::shared_ptr<const SharedBuffer>> Session::Buffers() {
  std::vector<std::shared_ptr<const SharedBuffer>> alive;
  const MutexLock lock(buffers_mutex_);
  for (const auto& [id, weak] : buffers_) {
    if (auto buffer = weak.lock()) alive.push_back(std::move(buffer));
  }
  return alive;
}

StatusOr<UniqueFd> Session::AttachRing(uint64_t buffer) {
  TD_ASSIGN_OR_RETURN(Answer answer, Ask(Kind::kAttachRing, buffer));
  if (!answer.fd.valid())
    return Status(StatusCode::kResourceExhausted,
                  "this process has no descriptor left for the ring");
  return std::move(answer.fd);
}

StatusOr<Session::CallSocketEnd> Session::OpenCallSocket() {
  TD_ASSIGN_OR_RETURN(Answer answer, Ask(Kind::kOpenCallSocket));
  if (!answer.fd.valid())
    return Status(StatusCode::kResourceExhausted, "this process has no descriptor left for a call");
  return CallSocketEnd{std::move(answer.fd), answer.value != 0};
}

StatusOr<bool> Session::Cancel(uint64_t tag) {
  TD_ASSIGN_OR_RETURN(const Answer answer, Ask(Kind::kCancel, tag));
  return answer.value != 0;
}

}  // namespace tensord::internal
