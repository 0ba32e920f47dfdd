// The layout of a ring: a pair of queues in shared memory, like io_uring's, through which a local
// client submits runs and reaps their results without gRPC. client/ring_client.h is one side, and
// server/transport/ring.h the other. A side that has gone to sleep is woken through a socket, the
// doorbell. docs/protocol.md has the rules.
#ifndef TENSORD_PROTO_RING_LAYOUT_H_
#define TENSORD_PROTO_RING_LAYOUT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace tensord::ring {

inline constexpr uint32_t kMagic = 0x474e4952;  // "RING"
inline constexpr uint32_t kVersion = 1;

// Runs that may be submitted and not yet reaped.
inline constexpr uint32_t kDepth = 256;
// Unread entries are at most the runs in flight, their cancellations, and as many cancellations of
// runs that ended meanwhile. So a client that cancels each run at most once always finds room.
inline constexpr uint32_t kSubmissions = 4 * kDepth;
// How many plans a session may have bound at once. Validate binds a plan to a slot, and a
// submission names the slot.
inline constexpr uint32_t kSlots = 256;
inline constexpr uint32_t kMaxTensors = 14;

enum class Kind : uint8_t { kRun = 1, kCancel = 2 };

struct TensorPlace {
  uint64_t buffer;
  int64_t offset;  // Of the tensor's lowest byte.
};

struct Submission {
  uint64_t tag;  // Unique among the session's runs in flight. A cancellation reads nothing else.
  Kind kind;
  uint8_t device;
  uint8_t priority;
  uint8_t tensor_count;
  uint32_t slot;
  int64_t timeout_us;
  uint64_t reserved;
  TensorPlace tensors[kMaxTensors];  // The inputs, then the outputs.
};

// The fields are those of RunReply.
struct Completion {
  uint64_t tag;
  uint8_t code;  // A gRPC status code.
  uint8_t device;
  uint16_t text_size;
  uint32_t batch_size;
  int64_t queued_ns;
  int64_t ran_ns;
  char text[480];  // The kernels' names, or the error's message.
};

// The state of the daemon's thread that takes a run on its caller's own core.
enum HandOff : uint32_t { kAbsent = 0, kReady = 1, kCalled = 2 };

// Counters start at 0 and wrap. Each has a cache line of its own.
struct Layout {
  uint32_t magic;
  uint32_t version;
  alignas(64) std::atomic<uint32_t> submitted;  // Written by the client.
  alignas(64) std::atomic<uint32_t> reaped;     // Written by the client.
  alignas(64) std::atomic<uint32_t> completed;  // Written by the daemon.
  // A side sets its flag before it sleeps. The other clears it, and sends a byte on the doorbell.
  alignas(64) std::atomic<uint32_t> daemon_asleep;
  alignas(64) std::atomic<uint32_t> client_asleep;
  // These are optional, and cores count from 1. A client that will wait for a run may change
  // `hand_off` from kReady to kCalled and wake it as a futex, in place of ringing the doorbell, if
  // it is on `hand_off_core`. Otherwise it may set `callers_core`, to which that thread then moves.
  alignas(64) std::atomic<uint32_t> hand_off;
  std::atomic<uint32_t> hand_off_core;
  std::atomic<uint32_t> callers_core;
  alignas(512) Submission submissions[kSubmissions];
  Completion completions[kDepth];
};

static_assert(sizeof(Submission) == 256 && sizeof(Completion) == 512);
static_assert(offsetof(Layout, submissions) == 512 && std::atomic<uint32_t>::is_always_lock_free);

}  // namespace tensord::ring

#endif  // TENSORD_PROTO_RING_LAYOUT_H_
