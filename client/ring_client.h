// The client's side of the ring: the queues in shared memory by which runs reach a local daemon
// without gRPC (proto/ring_layout.h). Each side wakes the other through a socket, the "doorbell". A
// Channel owns one, and PendingCall submits to it. It has no thread of its own: whichever thread
// waits also "reaps", that is, reads the completions of all runs. Thread-safe.
#ifndef TENSORD_CLIENT_RING_CLIENT_H_
#define TENSORD_CLIENT_RING_CLIENT_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "client/client.h"
#include "client/shared_buffer.h"
#include "core/mutex.h"
#include "proto/ring_layout.h"

namespace tensord::internal {

struct Expectation {
  // The caller will wait at once, so the work may start on its core.
  bool caller_waits = false;
  std::chrono::nanoseconds length{0};  // Of the run, in the daemon.
};

class RingClient {
 public:
  // After Watch, `on_ready` is called whenever a run is reaped that no thread is waiting for.
  static StatusOr<std::unique_ptr<RingClient>> Attach(Session& session,
                                                      std::function<void()> on_ready);

  // Submits the entry under a new tag, and returns that tag. Each tag must be given to Wait once.
  StatusOr<uint64_t> Submit(const ring::Submission& entry, const Expectation& expected = {});
  bool Ready(uint64_t tag);
  // Returns when the daemon has answered, or with Aborted if it has died. It spins first if the run
  // should be quick and calls have been coming fast. The result has no outputs.
  StatusOr<RunResult> Wait(uint64_t tag);
  // Waits as Wait does, but only until `until`, and takes no result.
  void Await(uint64_t tag, Condition::TimePoint until);
  void Cancel(uint64_t tag);

  // From now on, the daemon rings the doorbell for each completion. Returns its descriptor.
  int Watch();
  // Drains the doorbell and reaps, without blocking.
  void Poll();

 private:
  // The state of one run in flight. Unrelated to the slots to which the daemon binds calls.
  struct Slot {
    uint64_t tag = 0;  // 0 while free.
    bool cancelled = false;
    bool awaited = false;
    bool is_handed_off = false;  // To the daemon's thread on the caller's core.
    std::chrono::nanoseconds length{0};
    std::optional<StatusOr<RunResult>> result;
  };

  enum class Waiting : uint8_t { kSleep, kSpin, kBesideDaemon };

  RingClient(std::shared_ptr<const SharedBuffer> buffer, UniqueFd doorbell,
             std::function<void()> on_ready);
  Slot& SlotOf(uint64_t tag) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return slots_[tag % ring::kDepth];
  }
  void Push(const ring::Submission& entry, uint64_t tag) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether spinning for the run's end should cost less than sleeping.
  bool ShouldSpin(const Slot& slot) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Claims the daemon's thread on this core, or asks for one to be there next time.
  bool ClaimHandOff();
  void Reap() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Finish(Slot& slot, StatusOr<RunResult> result) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns when there may be more completions than `reaped`. False if the daemon has gone.
  bool AwaitCompletion(uint32_t reaped, Waiting how, Condition::TimePoint until);
  void AwaitLocked(Slot& slot, Condition::TimePoint until) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<const SharedBuffer> buffer_;
  ring::Layout& layout_;
  const ParentOnlyFd doorbell_;
  const std::function<void()> on_ready_;

  Mutex mutex_;
  Condition changed_;
  std::array<Slot, ring::kDepth> slots_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint32_t> free_ ABSL_GUARDED_BY(mutex_);
  uint64_t serial_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t submitted_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t reaped_ ABSL_GUARDED_BY(mutex_) = 0;
  bool listening_ ABSL_GUARDED_BY(mutex_) = false;  // One thread at a time waits for the doorbell.
  bool watched_ ABSL_GUARDED_BY(mutex_) = false;
  bool alive_ ABSL_GUARDED_BY(mutex_) = true;
  std::chrono::steady_clock::time_point last_result_ ABSL_GUARDED_BY(mutex_);
  int vain_spins_ = 0;  // In a row. For the thread that is listening.
  std::atomic<std::chrono::steady_clock::time_point> spin_again_at_ = {};
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_RING_CLIENT_H_
