// The thread that accepts connections on every socket, TCP included. It hands connections to
// GrpcServer and HttpServer, and itself speaks the session protocol (proto/session_protocol.h),
// never blocking on a client. It owns the RingServer and the CallServer. The main thread starts,
// watches and stops it.
#ifndef TENSORD_SERVER_TRANSPORT_LOCAL_SERVER_H_
#define TENSORD_SERVER_TRANSPORT_LOCAL_SERVER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <unordered_map>
#include <vector>

#include "core/files.h"
#include "proto/session_protocol.h"
#include "server/base/heartbeat.h"
#include "server/session/engine.h"
#include "server/transport/access.h"
#include "server/transport/call_server.h"
#include "server/transport/connections.h"
#include "server/transport/listeners.h"
#include "server/transport/poller.h"
#include "server/transport/ring_server.h"

namespace tensord {

class LocalServer {
 public:
  struct Context {
    Engine& engine;
    const Listeners& listeners;
    const Access& access;
    Connections& grpc_connections;
    // Takes over a new connection.
    std::function<void(UniqueFd, Protocol)> adopt;
  };

  static StatusOr<std::unique_ptr<LocalServer>> Start(Context context);
  // Ends every session.
  ~LocalServer();

  // Stops accepting on the Unix sockets, so that new local clients wait for the next daemon.
  void StopAccepting();
  // For the watchdog's thread alone: whether this thread and the ring thread have moved on since
  // the last call.
  bool Responsive();
  // As CallServer::DropStalled.
  void DropStalledCalls(std::chrono::nanoseconds timeout) { calls_.DropStalled(timeout); }

 private:
  struct Connection {
    UniqueFd socket;
    std::shared_ptr<Session> session;
    bool greeted = false;
    std::shared_ptr<Ring> ring;
    std::vector<std::weak_ptr<const CallServer::Socket>> call_sockets;
  };
  struct Answer {
    uint64_t value = 0;
    std::string text;
    UniqueFd fd;
  };

  LocalServer(Context context, Poller poller, Poller ring_poller);

  void Serve();
  UniqueFd Accept(int listener);
  StatusOr<Account::Lease> Admit(const UniqueFd& socket, Account& account);
  void HandOver(int listener, Protocol spoken);
  void OpenConnection();
  // False if the connection is to be closed.
  bool HandlePacket(Connection& connection);
  StatusOr<Answer> Handle(Connection& connection, const session_protocol::Request& request,
                          const UniqueFd& fd);
  StatusOr<Answer> OpenCallSocket(Connection& connection);
  void Close(Connection& connection);

  const Context context_;
  Engine& engine_;
  Heartbeat heartbeat_;
  Poller poller_;
  RingServer rings_;
  CallServer calls_;
  UniqueFd spare_;  // Given up to refuse a connection when descriptors have run out.
  std::unordered_map<int, Connection> connections_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_LOCAL_SERVER_H_
