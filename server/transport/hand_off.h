// Lets the work of a caller that waits start on that caller's core, whose caches hold its tensors.
// Waking an idle core instead costs as much as a small network takes. A ring whose client waits for
// its runs gets a thread that sleeps on the client's core. The client wakes it in place of the ring
// thread, and it submits the run and stands in for a CPU worker. It ends when the client falls
// quiet. RingServer owns this, and calls Follow from its thread.
#ifndef TENSORD_SERVER_TRANSPORT_HAND_OFF_H_
#define TENSORD_SERVER_TRANSPORT_HAND_OFF_H_

#include <pthread.h>
#include <sched.h>

#include <memory>
#include <unordered_map>

#include "core/mutex.h"
#include "server/session/engine.h"
#include "server/transport/ring.h"

namespace tensord {

class HandOffThreads {
 public:
  // Its threads may use the cores that this one may.
  explicit HandOffThreads(Engine& engine);
  // Waits for the threads. Every ring must have been closed.
  ~HandOffThreads();

  // If the ring's client has named a core, puts the ring's thread there, and starts it if need be.
  void Follow(const std::shared_ptr<Ring>& ring);

 private:
  struct Thread {
    pthread_t handle = {};
    int core = -1;
    bool is_roaming = false;  // It has left `core` for the length of a run.
  };

  void Serve(const std::shared_ptr<Ring>& ring);
  // Returns whether the ring held a run.
  bool Answer(Ring& ring);
  void Pin(Ring& ring) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Engine& engine_;
  cpu_set_t cores_ = {};
  Mutex mutex_;
  Condition ended_;
  std::unordered_map<const Ring*, Thread> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_HAND_OFF_H_
