// Serves the call sockets (proto/call_socket.h), by which the library calls a local daemon without
// gRPC. A socket has a thread only while it is in use; when it is idle, LocalServer's poller
// watches it. LocalServer owns this, and calls it from its own thread, except DropStalled.
#ifndef TENSORD_SERVER_TRANSPORT_CALL_SERVER_H_
#define TENSORD_SERVER_TRANSPORT_CALL_SERVER_H_

#include <chrono>
#include <memory>
#include <unordered_map>

#include "core/files.h"
#include "core/mutex.h"
#include "server/session/engine.h"
#include "server/transport/connections.h"
#include "server/transport/poller.h"
#include "server/transport/stall_watch.h"

namespace tensord {

class CallServer {
 public:
  // One socket, and what its calls need.
  struct Socket {
    UniqueFd fd;
    Caller caller;
    // Of a connection if it `lasts`, and otherwise of a call.
    Account::Lease lease;
    bool lasts = false;
  };

  CallServer(Engine& engine, Connections& connections, const Poller& poller)
      : engine_(engine), connections_(connections), poller_(poller) {}
  // Gives the calls in progress a second to send their replies.
  ~CallServer();

  struct Opened {
    UniqueFd client_end;
    std::weak_ptr<const Socket> socket;  // Expires when the socket has been closed.
  };
  StatusOr<Opened> Open(const Caller& caller, Account::Lease lease, bool lasts);
  // Takes no more calls on it, and abandons the one in progress.
  static void Close(const Socket& socket);
  // Call it when the poller reports `fd`. It ignores a descriptor that is not its own.
  void Dispatch(int fd);
  // For any thread. See DropStalledStreams.
  void DropStalled(std::chrono::nanoseconds timeout);

 private:
  void Serve(std::shared_ptr<const Socket> socket);

  Engine& engine_;
  Connections& connections_;
  const Poller& poller_;
  StallWatch stalls_;

  Mutex mutex_;
  Condition thread_ended_;
  std::unordered_map<int, std::shared_ptr<const Socket>> sockets_ ABSL_GUARDED_BY(mutex_);
  int threads_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_CALL_SERVER_H_
