#ifndef TENSORD_SERVER_TRANSPORT_LOCAL_SERVER_H_
#define TENSORD_SERVER_TRANSPORT_LOCAL_SERVER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <unordered_map>

#include "core/files.h"
#include "proto/session_protocol.h"
#include "server/session/engine.h"
#include "server/transport/listeners.h"
#include "server/transport/poller.h"
#include "server/transport/ring_server.h"

namespace tensord {

// The thread that accepts on both Unix sockets, and speaks the session protocol. It never blocks on
// a client.
class LocalServer {
 public:
  // Takes over a new connection to the gRPC socket.
  using Adopt = std::function<void(UniqueFd)>;

  static StatusOr<std::unique_ptr<LocalServer>> Start(Engine& engine, const Listeners& listeners,
                                                      Adopt adopt);
  // Ends every session.
  ~LocalServer();

 private:
  struct Connection {
    UniqueFd socket;
    std::shared_ptr<Session> session;
    bool greeted = false;
    std::shared_ptr<Ring> ring;
  };
  struct Answer {
    uint64_t value = 0;
    std::string text;
    UniqueFd fd;
  };

  LocalServer(Engine& engine, const Listeners& listeners, Adopt adopt, Poller poller,
              Poller ring_poller);

  void Serve();
  UniqueFd Accept(int listener);
  void OpenConnection();
  // False if the connection is to be closed.
  bool HandlePacket(Connection& connection);
  StatusOr<Answer> Handle(Connection& connection, const session_protocol::Request& request,
                          const UniqueFd& fd);
  void Close(Connection& connection);

  Engine& engine_;
  const Listeners& listeners_;
  const Adopt adopt_;
  Poller poller_;
  RingServer rings_;
  UniqueFd spare_;  // Given up to refuse a connection when descriptors have run out.
  std::unordered_map<int, Connection> connections_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_LOCAL_SERVER_H_
