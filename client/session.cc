#include "client/session.h"

#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <cstring>

#include "core/errors.h"
#include "proto/unix_socket.h"

namespace tensord::internal {
namespace {

using session_protocol::Kind;

constexpr int kTimeoutSeconds = 30;

std::atomic<uint64_t> sessions_made = 0;

}  // namespace

Session::Session(UniqueFd socket) : serial_(++sessions_made), socket_(std::move(socket)) {}

StatusOr<std::shared_ptr<Session>> Session::Open(const std::string& grpc_socket) {
  TD_ASSIGN_OR_RETURN(UniqueFd socket, ConnectUnix(session_protocol::SocketPath(grpc_socket),
                                                   SOCK_SEQPACKET, kTimeoutSeconds));
  std::shared_ptr<Session> session(new Session(std::move(socket)));
  TD_ASSIGN_OR_RETURN(Answer answer, session->Ask(Kind::kHello));
  session->token_ = std::move(answer.text);
  return session;
}

StatusOr<Session::Answer> Session::Ask(Kind kind, uint64_t value, int fd) {
  const MutexLock lock(mutex_);
  TD_RETURN_IF_ERROR(broken_);
  const session_protocol::Request request = {.kind = kind, .value = value};
  const Status sent = SendPacket(socket_.get(), &request, sizeof(request), fd);
  // A daemon that refuses a session says why and closes, perhaps before the hello was sent.
  if (!sent.ok() && kind != Kind::kHello) return sent.In("the session with tensord");
  session_protocol::Reply reply;
  StatusOr<Packet> packet = ReceivePacket(socket_.get(), &reply, sizeof(reply));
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

bool Session::closed() const {
  pollfd socket = {.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&socket, 1, 0) > 0;
}

StatusOr<uint64_t> Session::AddBuffer(int memfd) {
  TD_ASSIGN_OR_RETURN(const Answer answer, Ask(Kind::kAddBuffer, 0, memfd));
  return answer.value;
}

void Session::ReleaseBuffer(uint64_t id) { (void)Ask(Kind::kReleaseBuffer, id); }

StatusOr<UniqueFd> Session::AttachRing(uint64_t buffer) {
  TD_ASSIGN_OR_RETURN(Answer answer, Ask(Kind::kAttachRing, buffer));
  if (!answer.fd.valid())
    return Status(StatusCode::kResourceExhausted,
                  "this process has no descriptor left for the ring");
  return std::move(answer.fd);
}

}  // namespace tensord::internal
