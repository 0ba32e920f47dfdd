#include "server/transport/hand_off.h"

#include <thread>

namespace tensord {
namespace {

// Further clients use the ring thread.
constexpr size_t kMostThreads = 32;

}  // namespace

HandOffThreads::HandOffThreads(Engine& engine) : engine_(engine) {
  sched_getaffinity(0, sizeof(cores_), &cores_);
}

HandOffThreads::~HandOffThreads() {
  const MutexLock lock(mutex_);
  while (!threads_.empty()) ended_.Wait(mutex_);
}

void HandOffThreads::Follow(const std::shared_ptr<Ring>& ring) {
  const std::optional<uint32_t> core = ring->TakeCallersCore();
  if (!core || *core >= CPU_SETSIZE || !CPU_ISSET(*core, &cores_)) return;
  const MutexLock lock(mutex_);
  if (!threads_.contains(ring.get())) {
    if (threads_.size() >= kMostThreads) return;
    try {
      std::thread thread([this, ring] { Serve(ring); });
      threads_[ring.get()].handle = thread.native_handle();
      thread.detach();
    } catch (const std::system_error&) {
      return;
    }
  }
  Thread& thread = threads_[ring.get()];
  if (std::exchange(thread.core, *core) != thread.core && !thread.is_roaming) Pin(*ring);
}

void HandOffThreads::Pin(Ring& ring) {
  Thread& thread = threads_.at(&ring);
  cpu_set_t one = {};
  CPU_SET(thread.core, &one);
  thread.is_roaming = false;
  const bool pinned = pthread_setaffinity_np(thread.handle, sizeof(one), &one) == 0;
  ring.SetHandOffCore(pinned ? thread.core : -1);
}

void HandOffThreads::Serve(const std::shared_ptr<Ring>& ring) {
  pthread_setname_np(pthread_self(), "tensord-handoff");
  ring->OfferHandOff();
  while (ring->AwaitHandOff() && Answer(*ring)) {
  }
  // The client may have handed off a run just now, and tells nobody else of it.
  if (ring->WithdrawHandOff()) Answer(*ring);
  const MutexLock lock(mutex_);
  threads_.erase(ring.get());
  ended_.NotifyAll();
}

bool HandOffThreads::Answer(Ring& ring) {
  thread_local std::vector<std::shared_ptr<Job>> jobs;
  ring.Read(engine_, jobs);
  if (jobs.empty()) return false;
  bool roams = false;
  // Linux must be free to move this thread away from a core that something else needs.
  engine_.scheduler().SubmitAndWork(jobs, [&] {
    const MutexLock lock(mutex_);
    threads_.at(&ring).is_roaming = roams = true;
    sched_setaffinity(0, sizeof(cores_), &cores_);
  });
  jobs.clear();
  if (roams) {
    const MutexLock lock(mutex_);
    Pin(ring);
  }
  return true;
}

}  // namespace tensord
