#include "server/transport/listeners.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "core/errors.h"
#include "core/text.h"
#include "proto/host_port.h"
#include "proto/session_protocol.h"
#include "proto/unix_socket.h"

namespace tensord {
namespace {

Status InUse(const std::string& path) {
  return Error(StatusCode::kAlreadyExists, "another daemon is already serving on %s", Quoted(path));
}

}  // namespace

StatusOr<std::unique_ptr<Listeners>> Listeners::Open(const std::string& path) {
  const std::string session_path = session_protocol::SocketPath(path);
  TD_RETURN_IF_ERROR(UnixAddress(path).status());
  TD_RETURN_IF_ERROR(UnixAddress(session_path).status());
  std::error_code ignored;  // Opening the lock says what is wrong.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);

  // The lock's file is never removed: two daemons could then each lock a file of that name.
  std::unique_ptr<Listeners> listeners(new Listeners());
  listeners->path_ = path;
  const std::string lock_path = path + ".lock";
  listeners->lock_ =
      UniqueFd(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!listeners->lock_.valid()) return SystemError("cannot create").In(Quoted(lock_path));
  if (flock(listeners->lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK ? InUse(path) : SystemError("cannot lock").In(Quoted(lock_path));
  }
  TD_ASSIGN_OR_RETURN(listeners->sessions_, listeners->Listen(session_path, SOCK_SEQPACKET));
  TD_ASSIGN_OR_RETURN(listeners->grpc_, listeners->Listen(path, SOCK_STREAM));
  return listeners;
}

StatusOr<UniqueFd> Listeners::Listen(const std::string& path, int type) {
  if (struct stat existing = {}; lstat(path.c_str(), &existing) == 0) {
    if (!S_ISSOCK(existing.st_mode))
      return Error(StatusCode::kAlreadyExists, "%s exists and is not a socket", Quoted(path));
    if (ConnectUnix(path, type, 1).ok()) return InUse(path);
    unlink(path.c_str());
  }
  TD_ASSIGN_OR_RETURN(const sockaddr_un address, UnixAddress(path));
  UniqueFd fd(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid() ||
      bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    return SystemError("cannot bind").In(Quoted(path));
  }
  paths_.push_back(path);
  if (chmod(path.c_str(), 0660) != 0 || listen(fd.get(), SOMAXCONN) != 0)
    return SystemError("cannot listen").In(Quoted(path));
  return fd;
}

StatusOr<std::unique_ptr<Listeners>> Listeners::Inherit(std::vector<UniqueFd> sockets) {
  std::unique_ptr<Listeners> listeners(new Listeners());
  for (UniqueFd& fd : sockets) {
    sockaddr_un address = {};
    socklen_t address_size = sizeof(address) - 1;
    int type = 0;
    socklen_t type_size = sizeof(type);
    getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &address_size);
    getsockopt(fd.get(), SOL_SOCKET, SO_TYPE, &type, &type_size);
    if (address.sun_family != AF_UNIX)
      return InvalidArgument(
          "the socket unit has a socket that is not a Unix one; for TCP, set listen");
    fcntl(fd.get(), F_SETFL, O_NONBLOCK);
    if (type == SOCK_STREAM) listeners->path_ = address.sun_path;
    (type == SOCK_STREAM ? listeners->grpc_ : listeners->sessions_) = std::move(fd);
  }
  if (sockets.size() != 2 || !listeners->grpc_.valid() || !listeners->sessions_.valid()) {
    return InvalidArgument(
        "the socket unit must have one ListenStream=PATH and one ListenSequentialPacket=PATH.shm");
  }
  return listeners;
}

StatusOr<int> Listeners::ListenTcp(const std::string& address, Protocol protocol) {
  const std::string what = "cannot listen on " + Quoted(address);
  TD_ASSIGN_OR_RETURN(const HostPort wanted, HostPort::Parse(address));
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(wanted.host.c_str(), nullptr, &hints, &found); error != 0)
    return Status(StatusCode::kUnavailable, gai_strerror(error)).In(what);
  const std::shared_ptr<addrinfo> owner(found, freeaddrinfo);
  uint16_t port = htons(wanted.port);
  int error = 0;
  const size_t before = tcp_.size();
  for (; found != nullptr; found = found->ai_next) {
    // The port is at the same place for both families.
    uint16_t& own_port = reinterpret_cast<sockaddr_in*>(found->ai_addr)->sin_port;
    own_port = port;
    UniqueFd fd(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const auto turn_on = [&](int level, int option) {
      const int on = 1;
      setsockopt(fd.get(), level, option, &on, sizeof(on));
    };
    turn_on(SOL_SOCKET, SO_REUSEADDR);
    // Connections inherit these two. Keep-alive finds an idle peer that has lost power.
    turn_on(IPPROTO_TCP, TCP_NODELAY);
    turn_on(SOL_SOCKET, SO_KEEPALIVE);
    if (!fd.valid() || bind(fd.get(), found->ai_addr, found->ai_addrlen) != 0 ||
        listen(fd.get(), SOMAXCONN) != 0) {
      // A name may have an address in a family that this machine lacks, or the same one twice.
      if ((error = errno) == EADDRINUSE && tcp_.size() == before) break;
      continue;
    }
    getsockname(fd.get(), found->ai_addr, &found->ai_addrlen);
    port = own_port;
    tcp_.push_back({std::move(fd), protocol});
  }
  if (tcp_.size() == before) return SystemError(what, error);
  return ntohs(port);
}

Listeners::~Listeners() {
  for (const std::string& path : paths_) unlink(path.c_str());
}

}  // namespace tensord
