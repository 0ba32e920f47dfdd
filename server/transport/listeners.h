// The listening sockets, all non-blocking: the two Unix ones, for gRPC and for sessions, and any
// TCP ones. It also holds the file lock that keeps a second daemon off them. main.cc opens them, or
// inherits them from systemd, and LocalServer's thread then accepts on them.
#ifndef TENSORD_SERVER_TRANSPORT_LISTENERS_H_
#define TENSORD_SERVER_TRANSPORT_LISTENERS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/files.h"
#include "core/status.h"

namespace tensord {

enum class Protocol : uint8_t { kLocalGrpc, kRemoteGrpc, kHttp };

class Listeners {
 public:
  struct Tcp {
    UniqueFd socket;
    Protocol protocol;
  };

  // Replaces sockets that a dead daemon left. AlreadyExists if a live one has them. Their owner and
  // group may connect.
  static StatusOr<std::unique_ptr<Listeners>> Open(const std::string& path);
  // Takes the sockets of a service manager: a Unix stream one and a packet one.
  static StatusOr<std::unique_ptr<Listeners>> Inherit(std::vector<UniqueFd> sockets);
  // Removes the sockets that Open made.
  ~Listeners();

  // Listens on each address of HOST:PORT, and returns the port.
  StatusOr<int> ListenTcp(const std::string& address, Protocol protocol);

  const std::string& path() const { return path_; }
  // An open file that lasts from one daemon to the next, or -1 with inherited sockets.
  int lock() const { return lock_.get(); }
  const std::vector<Tcp>& tcp() const { return tcp_; }
  int grpc() const { return grpc_.get(); }
  int sessions() const { return sessions_.get(); }

 private:
  Listeners() = default;
  StatusOr<UniqueFd> Listen(const std::string& path, int type);

  std::string path_;
  std::vector<Tcp> tcp_;
  UniqueFd lock_;
  UniqueFd grpc_;
  UniqueFd sessions_;
  std::vector<std::string> paths_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_LISTENERS_H_
