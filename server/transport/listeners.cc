#include "server/transport/listeners.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "core/errors.h"
#include "core/text.h"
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

Listeners::~Listeners() {
  for (const std::string& path : paths_) unlink(path.c_str());
}

}  // namespace tensord
