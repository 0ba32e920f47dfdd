#include "server/session/session.h"

#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "core/errors.h"
#include "core/text.h"
#include "proto/ring_layout.h"

namespace tensord {
namespace {

template <typename T>
T RandomBits() {
  T bits;
  // Cannot fail for so few bytes, on any kernel that has memfds.
  if (TEMP_FAILURE_RETRY(getrandom(&bits, sizeof(bits), 0)) != sizeof(bits)) std::abort();
  return bits;
}

std::string NewToken() {
  const auto bytes = RandomBits<std::array<char, 16>>();
  return Hex({bytes.data(), bytes.size()});
}

Status NoBuffer(uint64_t id) {
  return Error(
      StatusCode::kNotFound,
      "this session has no buffer %d; it must be one that the session added and has not released",
      id);
}

Status Closed() { return {StatusCode::kNotFound, "the session has ended"}; }

}  // namespace

Session::Session(Caller owner, Account::Lease lease)
    : owner_(std::move(owner)),
      token_(NewToken()),
      lease_(std::move(lease)),
      next_buffer_(RandomBits<uint64_t>() / 4) {}

Caller Session::caller() {
  Caller caller = owner_;
  caller.session = shared_from_this();
  return caller;
}

std::shared_ptr<void> Session::presence() {
  const MutexLock lock(mutex_);
  return presence_;
}

StatusOr<uint64_t> Session::ReserveBuffer(uint64_t size) {
  if (size == 0 || size > INT64_MAX)
    return InvalidArgument("buffer: the size is %d; it must be from 1 to 2^63 - 1", size);
  TD_ASSIGN_OR_RETURN(Buffer::Reservation reservation,
                      Buffer::Reservation::Take(static_cast<int64_t>(size), *owner_.account));
  const MutexLock lock(mutex_);
  if (closed_) return Closed();
  reservations_[++next_buffer_] = std::move(reservation);
  return next_buffer_;
}

StatusOr<uint64_t> Session::AddBuffer(int fd, uint64_t reservation) {
  {
    const MutexLock lock(mutex_);
    reservations_.erase(reservation);
  }
  TD_ASSIGN_OR_RETURN(Buffer buffer, Buffer::FromDescriptor(fd, *owner_.account));
  const MutexLock lock(mutex_);
  if (closed_) return Closed();
  buffers_[++next_buffer_] = std::move(buffer);
  return next_buffer_;
}

StatusOr<Buffer> Session::FindBuffer(uint64_t id) {
  const MutexLock lock(mutex_);
  const auto found = buffers_.find(id);
  if (found == buffers_.end()) return NoBuffer(id);
  return found->second;
}

Status Session::ReleaseBuffer(uint64_t id) {
  decltype(buffers_)::node_type released;  // Unmapped after the lock is released.
  const MutexLock lock(mutex_);
  released = buffers_.extract(id);
  return released.empty() && reservations_.erase(id) == 0 ? NoBuffer(id) : Status();
}

Status Session::Bind(uint32_t slot, const Plan& plan, std::shared_ptr<PlanHold> hold) {
  if (slot >= ring::kSlots)
    return InvalidArgument("ring_slot is %d; it must be below %d", slot, ring::kSlots);
  if (plan.tensors.size() > ring::kMaxTensors) {
    return Error(StatusCode::kResourceExhausted, "the call has %d tensors; a ring entry holds %d",
                 plan.tensors.size(), ring::kMaxTensors);
  }
  Slot bound;
  TD_ASSIGN_OR_RETURN(bound.lease, owner_.account->Take(Resource::kBoundNodes, plan.weight));
  bound.hold = std::move(hold);
  const MutexLock lock(mutex_);
  if (closed_) return Closed();
  std::swap(slots_[slot], bound);
  return {};
}

StatusOr<std::shared_ptr<const Plan>> Session::FindPlan(uint32_t slot) {
  const MutexLock lock(mutex_);
  const auto found = slots_.find(slot);
  if (found != slots_.end()) {
    if (std::shared_ptr<const Plan> plan = found->second.hold->Use()) return plan;
    slots_.erase(found);
  }
  return Error(StatusCode::kNotFound, "ring slot %d is empty; Validate must bind it first", slot);
}

Status Session::Track(uint64_t tag, std::shared_ptr<Job> job) {
  const MutexLock lock(mutex_);
  if (closed_) return Closed();
  if (tag != 0 && jobs_.emplace(tag, std::move(job)).second) return {};
  return InvalidArgument("tag is %d; it must differ from 0 and from those of the runs in flight",
                         tag);
}

void Session::Untrack(uint64_t tag) {
  const MutexLock lock(mutex_);
  jobs_.erase(tag);
}

std::shared_ptr<Job> Session::FindJob(uint64_t tag) {
  const MutexLock lock(mutex_);
  const auto found = jobs_.find(tag);
  return found == jobs_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<Job>> Session::Close() {
  std::unordered_map<uint64_t, Buffer> buffers;  // Unmapped after the lock is released.
  std::vector<std::shared_ptr<Job>> jobs;
  const MutexLock lock(mutex_);
  closed_ = true;
  lease_ = {};
  presence_.reset();
  buffers.swap(buffers_);
  reservations_.clear();
  slots_.clear();
  for (const auto& [tag, job] : jobs_) jobs.push_back(job);
  return jobs;
}

}  // namespace tensord
