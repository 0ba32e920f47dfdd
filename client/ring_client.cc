#include "client/ring_client.h"

#include <poll.h>

#include <algorithm>
#include <cstring>

#include "core/dcheck.h"
#include "core/errors.h"
#include "core/spin.h"
#include "proto/unix_socket.h"

namespace tensord::internal {
namespace {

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
  RingDoorbell(layout_.daemon_asleep, doorbell_.get());
}

StatusOr<uint64_t> RingClient::Submit(const ring::Submission& entry) {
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
  SlotOf(tag) = {.tag = tag};
  Push(entry, tag);
  return tag;
}

void RingClient::Cancel(uint64_t tag) {
  const MutexLock lock(mutex_);
  Slot& slot = SlotOf(tag);
  if (slot.tag == tag && !slot.result && !std::exchange(slot.cancelled, true))
    Push({.kind = ring::Kind::kCancel}, tag);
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

bool RingClient::AwaitCompletion(uint32_t reaped, bool spin, Condition::TimePoint until) {
  const auto arrived = [&] { return layout_.completed.load() != reaped; };
  // Long enough for a sleeping daemon to wake.
  if (spin && SpinUntil(2 * SpinPolicy::kLimit, arrived)) return true;
  layout_.client_asleep = 1;
  if (arrived()) return true;
  pollfd doorbell = {.fd = doorbell_.get(), .events = POLLIN};
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(until - std::chrono::steady_clock::now());
  poll(&doorbell, 1,
       until == Condition::TimePoint::max()
           ? -1
           : static_cast<int>(std::clamp<int64_t>(left.count(), 0, 3'600'000)));
  return DrainDoorbell(doorbell_.get());
}

void RingClient::AwaitLocked(Slot& slot, bool quick, Condition::TimePoint until) {
  slot.awaited = true;
  for (Reap(); !slot.result; Reap()) {
    const auto now = std::chrono::steady_clock::now();
    if (now >= until) break;
    const bool spin = quick && now - last_result_ < 3 * SpinPolicy::kLimit;
    if (listening_) {
      changed_.Wait(mutex_, until);
      continue;
    }
    listening_ = true;
    const uint32_t reaped = reaped_;
    mutex_.Unlock();
    const bool alive = AwaitCompletion(reaped, spin, until);
    mutex_.Lock();
    alive_ = alive_ && alive;
    listening_ = false;
    changed_.NotifyAll();
  }
  slot.awaited = false;
}

void RingClient::Await(uint64_t tag, bool quick, Condition::TimePoint until) {
  const MutexLock lock(mutex_);
  AwaitLocked(SlotOf(tag), quick, until);
}

StatusOr<RunResult> RingClient::Wait(uint64_t tag, bool quick) {
  const MutexLock lock(mutex_);
  Slot& slot = SlotOf(tag);
  TD_DCHECK(slot.tag == tag);
  AwaitLocked(slot, quick, Condition::TimePoint::max());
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
