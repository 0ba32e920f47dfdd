#include "proto/unix_socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/errors.h"
#include "core/text.h"

namespace tensord {

StatusOr<sockaddr_un> UnixAddress(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.empty()) return InvalidArgument("the socket path is empty");
  if (path.size() >= sizeof(address.sun_path)) {
    return InvalidArgument("the socket path %s is too long: it has %d bytes, and Unix allows %d",
                           Quoted(path), path.size(), sizeof(address.sun_path) - 1);
  }
  path.copy(address.sun_path, path.size());
  return address;
}

StatusOr<UniqueFd> ConnectUnix(const std::string& path, int type, int timeout_seconds) {
  TD_ASSIGN_OR_RETURN(const sockaddr_un address, UnixAddress(path));
  UniqueFd fd(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (!fd.valid()) return SystemError("cannot make a socket");
  const timeval timeout = {.tv_sec = timeout_seconds};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(fd.get(), SOL_SOCKET, option, &timeout, sizeof(timeout));
  if (TEMP_FAILURE_RETRY(
          connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address))) != 0) {
    const int error = errno;
    return SystemError("cannot connect to " + Quoted(path), error);
  }
  return fd;
}

bool AwaitSocket(int socket, int16_t events, std::chrono::steady_clock::time_point until) {
  for (pollfd entry = {.fd = socket, .events = events};;) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(until - std::chrono::steady_clock::now());
    // A wait with no timeout spares the kernel a timer.
    const int timeout = until == decltype(until)::max()
                            ? -1
                            : static_cast<int>(std::clamp<int64_t>(left.count(), 0, 3'600'000));
    if (poll(&entry, 1, timeout) > 0) return true;
    if (timeout == 0) return false;
  }
}

Status SendPacket(int socket, const void* data, size_t size, int fd) {
  iovec bytes = {const_cast<void*>(data), size};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
  if (fd >= 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &fd, sizeof(int));
  }
  if (TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0)
    return SystemError("cannot send");
  return {};
}

StatusOr<Packet> ReceivePacket(int socket, void* data, size_t capacity) {
  iovec bytes = {data, capacity};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr message = {.msg_iov = &bytes,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC));
  if (size < 0) return SystemError("cannot receive");
  Packet packet = {.size = static_cast<size_t>(size)};
  // Padding leaves room for a second descriptor; the kernel closes any beyond that.
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
    return packet;
  for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header) + at, sizeof(int));
    UniqueFd received(number);
    if (at == 0) packet.fd = std::move(received);
  }
  return packet;
}

void RefuseDescriptors(int socket) {
  constexpr int kPassRights = 83;  // SO_PASSRIGHTS, which older headers lack.
  const int off = 0;
  setsockopt(socket, SOL_SOCKET, kPassRights, &off, sizeof(off));
}

void RingDoorbell(std::atomic<uint32_t>& asleep, int doorbell) {
  // A full socket already holds a wake-up, and a closed one has nobody to wake.
  if (asleep.load() != 0 && asleep.exchange(0) != 0)
    send(doorbell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool DrainDoorbell(int doorbell) {
  std::array<char, 256> bytes;
  const ssize_t size = recv(doorbell, bytes.data(), bytes.size(), MSG_DONTWAIT);
  return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

}  // namespace tensord
