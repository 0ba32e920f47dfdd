// A PendingCall is one try at a run, on one Channel, by whichever transport reaches the daemon: the
// ring, a message that names shared memory, or a stream. If the daemon goes away, it fails with
// Unavailable if it changed no input, and with Aborted if it may have. Run makes a new one for each
// retry. One thread at a time drives it, and any thread may call Cancel.
#ifndef TENSORD_CLIENT_PENDING_CALL_H_
#define TENSORD_CLIENT_PENDING_CALL_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "client/allocation.h"
#include "client/connection.h"
#include "core/dcheck.h"

namespace tensord::internal {

class PendingCall {
 public:
  struct Work {
    std::shared_ptr<const ProgramSpec> spec;
    RunOptions options;
    // As the daemon sees them: the caller's own tensors, or copies. The PendingCall allocates the
    // outputs that are missing.
    Tensors inputs;
    Tensors outputs;
    bool in_place = false;
    bool caller_waits = false;
  };

  PendingCall(Connection& connection, std::shared_ptr<Channel> channel, Work& work)
      : connection_(connection), channel_(std::move(channel)), work_(work) {}

  const Channel& channel() const { return *channel_; }
  // Binds the call and, if it has a ring slot, submits it. Otherwise nothing is run before End. If
  // this succeeds, End must follow.
  Status Begin();
  bool on_ring() const { return on_ring_; }
  // Whether End would return at once. Only for a call on the ring.
  bool Ready() const {
    TD_DCHECK(on_ring_);
    return channel_->ring()->Ready(tag_);
  }
  // Blocks until Ready, or until `until`. Only for a call on the ring.
  void Await(Condition::TimePoint until) const {
    TD_DCHECK(on_ring_);
    channel_->ring()->Await(tag_, until);
  }
  // Returns when the daemon no longer uses the tensors. The result has no outputs.
  StatusOr<RunResult> End();
  // After End: whether the daemon had emptied the ring slot, so that nothing ran. The next
  // PendingCall binds a slot again.
  bool lost_slot() const { return lost_slot_; }
  // From any thread, after Begin.
  void Cancel();

 private:
  v1::RunRequest MakeRequest() const;
  StatusOr<RunResult> CallShared();
  StatusOr<RunResult> CallStreamed();
  StatusOr<Rpc::Pieces> PlaceOutputs(const v1::RunReply& reply);
  // Whether the daemon had the run, and has now been told to stop it.
  StatusOr<bool> AskToStop() const;

  Connection& connection_;
  const std::shared_ptr<Channel> channel_;
  Work& work_;
  std::shared_ptr<const Binding> binding_;        // Null for a remote daemon.
  absl::InlinedVector<uint64_t, 4> buffers_;      // Ids: of the inputs, then the outputs.
  absl::InlinedVector<Allocation::Use, 4> uses_;  // In the same order. Held until End.
  std::vector<Allocation::CpuAccess> dma_bufs_;   // Held until End.
  uint64_t tag_ = 0;
  size_t given_outputs_ = 0;
  bool on_ring_ = false;
  bool lost_slot_ = false;
  bool wrote_outputs_ = false;
  std::atomic<bool> ended_ = false;
  std::stop_source stop_{std::nostopstate};
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_PENDING_CALL_H_
