// The thread that reads every client's ring and submits the runs to the scheduler. It polls the
// rings that have been busy lately, and sleeps on the doorbells of the rest. LocalServer owns it,
// and attaches and detaches rings from its own thread.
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
#include "server/transport/hand_off.h"
#include "server/transport/poller.h"
#include "server/transport/ring.h"

namespace tensord {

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
  // See LocalServer::Responsive.
  bool Responsive() { return NudgeIfStuck(heartbeat_, thread_); }

 private:
  void Serve();
  // Moves the rings whose doorbells rang to `active_`.
  void AnswerDoorbells(bool block);
  // Submits what the active rings hold.
  void Sweep();
  // Stops polling the active rings, whose clients must then use the doorbell. With `all` false,
  // only those that have long been quiet.
  void Retire(bool all);

  Engine& engine_;
  Heartbeat heartbeat_;
  Poller poller_;
  HandOffThreads hand_off_{engine_};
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
