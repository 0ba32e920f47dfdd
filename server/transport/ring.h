// The daemon's side of one client's ring (proto/ring_layout.h). RingServer's thread or the ring's
// hand-off thread turns its entries into jobs, and whichever thread ends a job writes the
// completion. The client can write anything to the shared memory at any time, so this keeps its own
// counters, checks a copy of each entry, and never waits for the client.
#ifndef TENSORD_SERVER_TRANSPORT_RING_H_
#define TENSORD_SERVER_TRANSPORT_RING_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/files.h"
#include "core/mutex.h"
#include "proto/ring_layout.h"
#include "server/session/engine.h"

namespace tensord {

class Ring : public std::enable_shared_from_this<Ring> {
 public:
  // Whether `buffer` holds a ring of a version that this daemon knows.
  static Status Check(const Buffer& buffer);
  Ring(Caller caller, const Buffer& buffer, UniqueFd doorbell);

  int doorbell() const { return doorbell_.get(); }
  // No more entries are read.
  void Close();

  // The rest is for the threads that read rings.
  bool HasWork() const;
  // Turns some entries into jobs, or completes them with an error.
  void Read(Engine& engine, std::vector<std::shared_ptr<Job>>& jobs);
  // Asks the client to ring the doorbell for its next entry. False if one has come already.
  bool Sleep();
  // Whether RingServer is polling it.
  bool active = false;

  // These are for hand_off.h. The core is whatever number the client has written since the last
  // call.
  std::optional<uint32_t> TakeCallersCore();
  // -1 for none.
  void SetHandOffCore(int core) { layout_.hand_off_core = core + 1; }
  void OfferHandOff() { layout_.hand_off = ring::kReady; }
  // Sleeps for a few seconds at most, and returns whether the client has handed off a run.
  bool AwaitHandOff();
  // Returns whether it had, since the last AwaitHandOff.
  bool WithdrawHandOff() { return layout_.hand_off.exchange(ring::kAbsent) == ring::kCalled; }

 private:
  StatusOr<std::shared_ptr<Job>> MakeJobFor(Engine& engine, const ring::Submission& entry);
  void Complete(uint64_t tag, const JobResult& result);

  const Caller caller_;
  const std::shared_ptr<const Mapping> memory_;
  ring::Layout& layout_;
  const UniqueFd doorbell_;
  std::atomic<bool> closed_ = false;
  Mutex reading_;                   // Held to change the next two.
  std::atomic<uint32_t> read_ = 0;  // How many entries have been read.
  std::atomic<uint32_t> admitted_ =
      0;  // How many of those get a completion: all but cancellations.

  Mutex mutex_;
  uint32_t completed_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_RING_H_
