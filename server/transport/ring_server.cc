#include "server/transport/ring_server.h"

#include <pthread.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/spin.h"
#include "proto/unix_socket.h"

namespace tensord {
namespace {

// Checking the doorbells is a system call that costs as much as a small run, so a busy thread does
// it only this often.
constexpr std::chrono::microseconds kDoorbellPeriod{10};
// A ring that was empty while others were served this many times stops being polled.
constexpr int kQuietSweeps = 256;

}  // namespace

RingServer::RingServer(Engine& engine, Poller poller)
    : engine_(engine), poller_(std::move(poller)), thread_(&RingServer::Serve, this) {}

RingServer::~RingServer() {
  stopping_ = true;
  poller_.Interrupt();
  thread_.join();
}

StatusOr<RingServer::Attached> RingServer::Attach(const std::shared_ptr<Session>& session,
                                                  const Buffer& buffer) {
  TD_RETURN_IF_ERROR(Ring::Check(buffer));
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("ring: cannot make its doorbell");
  Attached attached = {std::make_shared<Ring>(session->caller(), buffer, UniqueFd(ends[0])),
                       UniqueFd(ends[1])};
  RefuseDescriptors(ends[0]);
  const MutexLock lock(mutex_);
  TD_RETURN_IF_ERROR(poller_.Add(ends[0]));
  rings_[ends[0]] = attached.ring;
  return attached;
}

void RingServer::Detach(Ring& ring) {
  ring.Close();
  // The ring, and so its doorbell, lives on until its runs have ended.
  poller_.Remove(ring.doorbell());
  const MutexLock lock(mutex_);
  rings_.erase(ring.doorbell());
}

void RingServer::AnswerDoorbells(bool block) {
  for (const int doorbell : poller_.Wait(block)) {
    const Heartbeat::Busy busy(heartbeat_);
    const MutexLock lock(mutex_);
    const auto found = rings_.find(doorbell);
    if (found == rings_.end()) continue;
    if (!DrainDoorbell(doorbell)) poller_.Remove(doorbell);
    if (!std::exchange(found->second->active, true)) active_.push_back({found->second});
  }
}

void RingServer::Sweep() {
  const Heartbeat::Busy busy(heartbeat_);
  for (Active& active : active_) {
    ++active.quiet_sweeps;
    if (!active.ring->HasWork()) continue;
    active.quiet_sweeps = 0;
    active.ring->Read(engine_, jobs_);
  }
  if (!jobs_.empty()) engine_.scheduler().Submit(jobs_);
  jobs_.clear();
  for (const Active& active : active_) {
    if (active.quiet_sweeps == 0) hand_off_.Follow(active.ring);
  }
}

void RingServer::Retire(bool all) {
  const Heartbeat::Busy busy(heartbeat_);
  std::erase_if(active_, [all](const Active& active) {
    active.ring->active = !((all || active.quiet_sweeps > kQuietSweeps) && active.ring->Sleep());
    return !active.ring->active;
  });
}

void RingServer::Serve() {
  pthread_setname_np(pthread_self(), "tensord-rings");
  SpinPolicy spin;
  auto answered = std::chrono::steady_clock::now();
  const auto has_work = [&] {
    if (const auto now = std::chrono::steady_clock::now(); now - answered > kDoorbellPeriod) {
      answered = now;
      AnswerDoorbells(false);
      Retire(false);
    }
    return std::ranges::any_of(active_,
                               [](const Active& active) { return active.ring->HasWork(); });
  };
  while (!stopping_) {
    if (!has_work()) {
      spin.Wait(has_work, [this] {
        Retire(true);
        if (active_.empty() && !stopping_) AnswerDoorbells(true);
      });
    }
    Sweep();
  }
}

}  // namespace tensord
