#include "server/transport/ring.h"

#include <algorithm>
#include <cstring>

#include "absl/container/inlined_vector.h"
#include "core/errors.h"
#include "proto/convert.h"
#include "proto/futex.h"
#include "proto/unix_socket.h"

namespace tensord {
namespace {

// How many entries of one ring are read before the other rings have a turn.
constexpr int kEntriesPerTurn = 32;

// One read of shared memory, which the compiler may not repeat.
template <typename T>
T CopyOut(const T& shared) {
  T copy;
  std::memcpy(&copy, &shared, sizeof(T));
  asm volatile("" : : "r"(&copy) : "memory");
  return copy;
}

}  // namespace

Status Ring::Check(const Buffer& buffer) {
  if (buffer.memory->size() < static_cast<int64_t>(sizeof(ring::Layout)) ||
      !buffer.memory->writable()) {
    return InvalidArgument("ring: its buffer has %d bytes; it needs %d that can be written",
                           buffer.memory->size(), sizeof(ring::Layout));
  }
  if (buffer.memory->dma_buf() >= 0) return InvalidArgument("ring: its buffer must be a memfd");
  const auto& layout = *reinterpret_cast<const ring::Layout*>(buffer.memory->data());
  const uint32_t magic = CopyOut(layout.magic);
  const uint32_t version = CopyOut(layout.version);
  if (magic == ring::kMagic && version == ring::kVersion) return {};
  return Error(StatusCode::kUnimplemented,
               "ring: its magic is %#x and its version %d; this daemon knows %#x and %d", magic,
               version, ring::kMagic, ring::kVersion);
}

Ring::Ring(Caller caller, const Buffer& buffer, UniqueFd doorbell)
    : caller_(std::move(caller)),
      memory_(buffer.memory),
      layout_(*reinterpret_cast<ring::Layout*>(memory_->data())),
      doorbell_(std::move(doorbell)) {
  layout_.daemon_asleep = 1;
}

void Ring::Close() {
  closed_ = true;
  layout_.hand_off = ring::kAbsent;
  FutexWake(layout_.hand_off);
}

std::optional<uint32_t> Ring::TakeCallersCore() {
  const uint32_t core = layout_.callers_core == 0 ? 0 : layout_.callers_core.exchange(0);
  return core == 0 ? std::nullopt : std::optional(core - 1);
}

bool Ring::AwaitHandOff() {
  if (closed_) return false;
  FutexWait(layout_.hand_off, ring::kReady, std::chrono::seconds(3));
  // Ready again before the run has ended, since the client may call before this thread next runs.
  uint32_t called = ring::kCalled;
  return layout_.hand_off.compare_exchange_strong(called, ring::kReady);
}

bool Ring::HasWork() const {
  if (layout_.submitted.load() == read_ || closed_.load(std::memory_order_relaxed)) return false;
  // A run waits until there is room for its completion.
  return admitted_ - layout_.reaped.load() < ring::kDepth ||
         CopyOut(layout_.submissions[read_ % ring::kSubmissions].kind) == ring::Kind::kCancel;
}

bool Ring::Sleep() {
  layout_.daemon_asleep = 1;
  return !HasWork();
}

void Ring::Read(Engine& engine, std::vector<std::shared_ptr<Job>>& jobs) {
  const MutexLock lock(reading_);
  for (int turn = 0; turn < kEntriesPerTurn && HasWork(); ++turn) {
    const ring::Submission entry = CopyOut(layout_.submissions[read_++ % ring::kSubmissions]);
    if (entry.kind == ring::Kind::kCancel) {
      if (const std::shared_ptr<Job> job = caller_.session->FindJob(entry.tag))
        engine.scheduler().Cancel(*job);
      continue;
    }
    ++admitted_;
    if (StatusOr<std::shared_ptr<Job>> job = MakeJobFor(engine, entry); job.ok()) {
      jobs.push_back(*std::move(job));
    } else {
      Complete(entry.tag, {.status = job.status()});
    }
  }
}

StatusOr<std::shared_ptr<Job>> Ring::MakeJobFor(Engine& engine, const ring::Submission& entry) {
  if (entry.kind != ring::Kind::kRun || entry.tensor_count > ring::kMaxTensors || entry.tag == 0) {
    return InvalidArgument(
        "the ring entry has kind %d, %d tensors and tag %d; a run has kind 1, at most %d tensors "
        "and a tag other than 0",
        static_cast<int>(entry.kind), entry.tensor_count, entry.tag, ring::kMaxTensors);
  }
  TD_ASSIGN_OR_RETURN(const RunOptions options,
                      MakeRunOptions(entry.device, entry.priority, entry.timeout_us));
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<const Plan> plan,
                      caller_.session->FindPlan(entry.slot));
  absl::InlinedVector<Operand, 4> operands;
  for (int i = 0; i < entry.tensor_count; ++i) {
    StatusOr<Buffer> buffer = caller_.session->FindBuffer(entry.tensors[i].buffer);
    if (!buffer.ok()) return buffer.status().In(plan->TensorName(i));
    operands.push_back({*std::move(buffer), entry.tensors[i].offset});
  }
  return MakeJob(engine, caller_, plan, {operands.data(), operands.size()}, options, entry.tag,
                 [self = shared_from_this(), tag = entry.tag](const JobResult& result) {
                   self->Complete(tag, result);
                 });
}

void Ring::Complete(uint64_t tag, const JobResult& result) {
  const std::string& text = result.status.ok() ? result.kernel : result.status.message();
  const size_t text_size = std::min(text.size(), sizeof(ring::Completion::text));
  {
    const MutexLock lock(mutex_);
    ring::Completion& entry = layout_.completions[completed_ % ring::kDepth];
    entry.tag = tag;
    entry.code = static_cast<uint8_t>(result.status.code());
    entry.device = static_cast<uint8_t>(result.device);
    entry.text_size = static_cast<uint16_t>(text_size);
    entry.batch_size = result.batch_size;
    entry.queued_ns = result.queued.count();
    entry.ran_ns = result.ran.count();
    text.copy(entry.text, text_size);
    layout_.completed = ++completed_;
  }
  RingDoorbell(layout_.client_asleep, doorbell());
}

}  // namespace tensord
