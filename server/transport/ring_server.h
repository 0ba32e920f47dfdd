#ifndef TENSORD_SERVER_TRANSPORT_RING_SERVER_H_
#define TENSORD_SERVER_TRANSPORT_RING_SERVER_H_

#include <atomic>
#include <memory>
#include <thread>
#include <unordered_map>
#include <vector>

#include "core/files.h"
#include "core/mutex.h"
#include "server/base/heartbeat.h"
#include "server/session/engine.h"
#include "server/transport/poller.h"
#include "server/transport/ring.h"

namespace tensord {

// The one thread that reads every ring.
class RingServer {
 public:
  RingServer(Engine& engine, Poller poller);
  ~RingServer();

  struct Attached {
    std::shared_ptr<Ring> ring;
    UniqueFd doorbell;  // The client's end.
  };
  // Both are thread-safe.
  StatusOr<Attached> Attach(const std::shared_ptr<Session>& session, const Buffer& buffer);
  void Detach(Ring& ring);
  // As LocalServer's.
  bool Responsive() { return NudgeIfStuck(heartbeat_, thread_); }

 private:
  void Serve();
  // Moves the rings whose doorbells rang to `active_`.
  void AnswerDoorbells(bool block);
  // Submits what the active rings hold.
  void Sweep();
  // Asks the clients of active rings to ring from now on; with `all` false, only long-quiet ones.
  void Retire(bool all);

  Engine& engine_;
  Heartbeat heartbeat_;
  Poller poller_;
  std::atomic<bool> stopping_ = false;
  Mutex mutex_;
  std::unordered_map<int, std::shared_ptr<Ring>> rings_ ABSL_GUARDED_BY(mutex_);  // By doorbell.

  // The thread's own.
  struct Active {
    std::shared_ptr<Ring> ring;
    int quiet_sweeps = 0;
  };
  std::vector<Active> active_;
  std::vector<std::shared_ptr<Job>> jobs_;
  std::thread thread_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_RING_SERVER_H_
