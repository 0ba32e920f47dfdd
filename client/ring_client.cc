#include "client/ring_client.h"

#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstring>

#include "core/dcheck.h"
#include "core/errors.h"
#include "core/spin.h"
#include "proto/futex.h"
#include "proto/unix_socket.h"

namespace tensord::internal {
namespace {

// After spins have been in vain, the daemon is busy or has no core of its own for about this long.
constexpr std::chrono::milliseconds kPauseInSpinning{30};

// After a longer run, it matters little on which core the caller wakes.
constexpr std::chrono::milliseconds kLongestBesideDaemon{2};

Status DaemonGone(StatusCode code) {
  return {code, "tensord has stopped, or has closed the session"};
}

StatusOr<RunResult> ResultOf(const ring::Completion& entry) {
  std::string text(entry.text, std::min<size_t>(entry.text_size, sizeof(entry.text)));
  if (entry.code != 0) return Status(static_cast<StatusCode>(entry.code), std::move(text));
  return RunResult{.device = static_cast<Device>(entry.device),
                   .kernel = std::move(text),
                   .queued = std::chrono::nanoseconds(entry.queued_ns),
                   .ran = std::chrono::nanoseconds(entry.ran_ns),
                   .batch_size = static_cast<int>(entry.batch_size)};
}

// Keeps this thread on its core while it lives. Linux would otherwise wake the thread on an idle
// core, since the one that wakes it is still running on this one.
class StayOnCore {
 public:
  StayOnCore() {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    // A filter of system calls, such as systemd's ~@resources, may kill a process that tries this.
    is_pinned_ = prctl(PR_GET_SECCOMP) == 0 && sched_getaffinity(0, sizeof(usual_), &usual_) == 0 &&
                 CPU_COUNT(&usual_) > 1 && sched_setaffinity(0, sizeof(one), &one) == 0;
  }
  StayOnCore(const StayOnCore&) = delete;
  StayOnCore& operator=(const StayOnCore&) = delete;
  ~StayOnCore() {
    if (is_pinned_) sched_setaffinity(0, sizeof(usual_), &usual_);
  }

 private:
  cpu_set_t usual_ = {};
  bool is_pinned_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<RingClient>> RingClient::Attach(Session& session,
                                                         std::function<void()> on_ready) {
  TD_ASSIGN_OR_RETURN(std::shared_ptr<const SharedBuffer> buffer,
                      SharedBuffer::Create(sizeof(ring::Layout)));
  auto& layout = *reinterpret_cast<ring::Layout*>(buffer->data());
  layout.magic = ring::kMagic;
  layout.version = ring::kVersion;
  TD_ASSIGN_OR_RETURN(const uint64_t id, buffer->IdIn(session));
  TD_ASSIGN_OR_RETURN(UniqueFd doorbell, session.AttachRing(id));
  return std::unique_ptr<RingClient>(
      new RingClient(std::move(buffer), std::move(doorbell), std::move(on_ready)));
}

RingClient::RingClient(std::shared_ptr<const SharedBuffer> buffer, UniqueFd doorbell,
                       std::function<void()> on_ready)
    : buffer_(std::move(buffer)),
      layout_(*reinterpret_cast<ring::Layout*>(buffer_->data())),
      doorbell_(std::move(doorbell)),
      on_ready_(std::move(on_ready)) {
  for (uint32_t i = ring::kDepth; i > 0; --i) free_.push_back(i - 1);
}

void RingClient::Push(const ring::Submission& entry, uint64_t tag) {
  ring::Submission& place = layout_.submissions[submitted_ % ring::kSubmissions];
  std::memcpy(&place, &entry,
              offsetof(ring::Submission, tensors) + entry.tensor_count * sizeof(ring::TensorPlace));
  place.tag = tag;
  layout_.submitted = ++submitted_;
}

bool RingClient::ShouldSpin(const Slot& slot) const {
  const auto now = std::chrono::steady_clock::now();
  return slot.length < SpinPolicy::kLimit && now - last_result_ < 3 * SpinPolicy::kLimit &&
         now >= spin_again_at_.load(std::memory_order_relaxed);
}

bool RingClient::ClaimHandOff() {
  const uint32_t core = sched_getcpu() + 1;
  uint32_t ready = ring::kReady;
  if (layout_.hand_off_core == core &&
      layout_.hand_off.compare_exchange_strong(ready, ring::kCalled))
    return true;
  layout_.callers_core = core;
  return false;
}

StatusOr<uint64_t> RingClient::Submit(const ring::Submission& entry, const Expectation& expected) {
  TD_DCHECK(entry.tensor_count <= ring::kMaxTensors);
  const MutexLock lock(mutex_);
  if (!alive_) return DaemonGone(StatusCode::kUnavailable);
  if (free_.empty()) {
    return Error(StatusCode::kResourceExhausted,
                 "the queue is full: this connection has %d runs in flight; wait for one",
                 ring::kDepth);
  }
  const uint64_t tag = ++serial_ * ring::kDepth + free_.back();
  free_.pop_back();
  Slot& slot = SlotOf(tag) = {.tag = tag, .length = expected.length};
  const bool may_hand_off = expected.caller_waits && free_.size() == ring::kDepth - 1 &&
                            layout_.daemon_asleep != 0 && !ShouldSpin(slot);
  Push(entry, tag);
  slot.is_handed_off = may_hand_off && ClaimHandOff();
  if (slot.is_handed_off) {
    mutex_.Unlock();  // The daemon's thread may take the core for the length of the run.
    FutexWake(layout_.hand_off);
    mutex_.Lock();
  } else {
    RingDoorbell(layout_.daemon_asleep, doorbell_.get());
  }
  return tag;
}

void RingClient::Cancel(uint64_t tag) {
  const MutexLock lock(mutex_);
  Slot& slot = SlotOf(tag);
  if (slot.tag != tag || slot.result || std::exchange(slot.cancelled, true)) return;
  Push({.kind = ring::Kind::kCancel}, tag);
  RingDoorbell(layout_.daemon_asleep, doorbell_.get());
}

void RingClient::Finish(Slot& slot, StatusOr<RunResult> result) {
  slot.result = std::move(result);
  if (slot.awaited) {
    changed_.NotifyAll();
  } else if (watched_) {
    on_ready_();
  }
}

void RingClient::Reap() {
  if (watched_) layout_.client_asleep = 1;
  if (const uint32_t completed = layout_.completed; completed != reaped_) {
    for (; reaped_ != completed; ++reaped_) {
      const ring::Completion& entry = layout_.completions[reaped_ % ring::kDepth];
      if (Slot& slot = SlotOf(entry.tag); slot.tag == entry.tag) Finish(slot, ResultOf(entry));
    }
    layout_.reaped.store(reaped_, std::memory_order_release);
  }
  if (alive_) return;
  for (Slot& slot : slots_) {
    if (slot.tag != 0 && !slot.result) Finish(slot, DaemonGone(StatusCode::kAborted));
  }
}

bool RingClient::Ready(uint64_t tag) {
  const MutexLock lock(mutex_);
  Reap();
  if (!SlotOf(tag).result && !listening_ && alive_) {
    // Only the doorbell tells of the daemon's death.
    alive_ = DrainDoorbell(doorbell_.get());
    Reap();
  }
  return SlotOf(tag).result.has_value();
}

bool RingClient::AwaitCompletion(uint32_t reaped, Waiting how, Condition::TimePoint until) {
  const auto arrived = [&] { return layout_.completed.load() != reaped; };
  std::optional<StayOnCore> stay;
  if (how == Waiting::kSpin) {
    int polls = 0;
    // Long enough for a sleeping daemon to wake.
    const bool ended = SpinUntil(2 * SpinPolicy::kLimit, [&] { return ++polls, arrived(); });
    // A spin with few polls gave its time to other threads, and so wasted nothing. One vain spin
    // may be no more than the daemon's waking.
    constexpr int kManyPolls = 512;
    vain_spins_ = !ended && polls > kManyPolls ? vain_spins_ + 1 : 0;
    if (vain_spins_ >= 3) {
      spin_again_at_ = std::chrono::steady_clock::now() + kPauseInSpinning;
      vain_spins_ = 0;
    }
    if (ended) return true;
  } else if (how == Waiting::kBesideDaemon) {
    // The daemon's thread may then do all of the run, and this one need not sleep and be woken.
    for (int turn = 0; turn < 2; ++turn) {
      sched_yield();
      if (arrived()) return true;
    }
    stay.emplace();
  }
  layout_.client_asleep = 1;
  if (arrived()) return true;
  AwaitSocket(doorbell_.get(), POLLIN, until);
  return DrainDoorbell(doorbell_.get());
}

void RingClient::AwaitLocked(Slot& slot, Condition::TimePoint until) {
  slot.awaited = true;
  for (Reap(); !slot.result; Reap()) {
    if (std::chrono::steady_clock::now() >= until) break;
    if (listening_) {
      changed_.Wait(mutex_, until);
      continue;
    }
    listening_ = true;
    const Waiting how = slot.is_handed_off && slot.length < kLongestBesideDaemon
                            ? Waiting::kBesideDaemon
                        : ShouldSpin(slot) ? Waiting::kSpin
                                           : Waiting::kSleep;
    const uint32_t reaped = reaped_;
    mutex_.Unlock();
    const bool alive = AwaitCompletion(reaped, how, until);
    mutex_.Lock();
    alive_ = alive_ && alive;
    listening_ = false;
    changed_.NotifyAll();
  }
  slot.awaited = false;
}

void RingClient::Await(uint64_t tag, Condition::TimePoint until) {
  const MutexLock lock(mutex_);
  AwaitLocked(SlotOf(tag), until);
}

StatusOr<RunResult> RingClient::Wait(uint64_t tag) {
  const MutexLock lock(mutex_);
  Slot& slot = SlotOf(tag);
  TD_DCHECK(slot.tag == tag);
  AwaitLocked(slot, Condition::TimePoint::max());
  last_result_ = std::chrono::steady_clock::now();
  slot.tag = 0;
  free_.push_back(tag % ring::kDepth);
  return *std::exchange(slot.result, std::nullopt);
}

int RingClient::Watch() {
  const MutexLock lock(mutex_);
  watched_ = true;
  Reap();
  return doorbell_.get();
}

void RingClient::Poll() {
  const MutexLock lock(mutex_);
  // If a thread is blocked on the doorbell, draining it here would take the byte that wakes it.
  if (!listening_) alive_ = alive_ && DrainDoorbell(doorbell_.get());
  Reap();
}

}  // namespace tensord::internal
