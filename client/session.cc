#include "client/session.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "core/errors.h"
#include "proto/unix_socket.h"

namespace tensord::internal {
namespace {

using session_protocol::Kind;

constexpr int kTimeoutSeconds = 30;

std::atomic<uint64_t> sessions_made = 0;

StatusOr<UniqueFd> MakeMemfd(int64_t size) {
  // tmpfs would try, and wake the OOM killer.
  if (const int64_t memory = sysconf(_SC_PHYS_PAGES) * PageSize(); size > memory) {
    return Error(StatusCode::kResourceExhausted, "cannot allocate %d bytes; this machine has %d",
                 size, memory);
  }
  UniqueFd fd(memfd_create("tensord", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // The pages are allocated here, so that this process pays for them.
  if (!fd.valid() || TEMP_FAILURE_RETRY(fallocate(fd.get(), 0, 0, size)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    const int error = errno;
    return SystemError(absl::StrFormat("cannot make a memfd of %d bytes", size), error);
  }
  return fd;
}

}  // namespace

Session::Session(UniqueFd socket) : id_(++sessions_made), socket_(std::move(socket)) {}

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

StatusOr<std::shared_ptr<const SharedBuffer>> Session::AddBuffer(int64_t size) {
  TD_ASSIGN_OR_RETURN(const UniqueFd memfd, MakeMemfd(size));
  TD_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Shared(memfd.get(), size, true));
  TD_ASSIGN_OR_RETURN(const Answer answer, Ask(Kind::kAddBuffer, 0, memfd.get()));
  const auto release = [weak = weak_from_this()](const SharedBuffer* buffer) {
    const std::shared_ptr<Session> session = InForkedChild() ? nullptr : weak.lock();
    if (session != nullptr) (void)session->Ask(Kind::kReleaseBuffer, buffer->id);
    delete buffer;
  };
  return std::shared_ptr<const SharedBuffer>(new SharedBuffer{std::move(mapping), answer.value},
                                             release);
}

StatusOr<UniqueFd> Session::AttachRing(const SharedBuffer& buffer) {
  TD_ASSIGN_OR_RETURN(Answer answer, Ask(Kind::kAttachRing, buffer.id));
  if (!answer.fd.valid())
    return Status(StatusCode::kResourceExhausted,
                  "this process has no descriptor left for the ring");
  return std::move(answer.fd);
}

}  // namespace tensord::internal
