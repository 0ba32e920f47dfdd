#include "client/fork_guard.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <set>

namespace tensord::internal {
namespace {

constinit Mutex mutex;
std::set<int>* parent_only ABSL_GUARDED_BY(mutex) = nullptr;
std::atomic<uint32_t> generation = 0;  // One more in a child than in its parent.
std::atomic<uint32_t> forks = 0;

void BeforeFork() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  mutex.Lock();
  ++forks;
}

void InParent() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex.Unlock(); }

void InChild() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  ++generation;
  if (parent_only != nullptr) {
    for (const int fd : *parent_only) close(fd);
    parent_only->clear();
  }
  mutex.Unlock();
}

[[gnu::constructor]] void WatchForks() { pthread_atfork(BeforeFork, InParent, InChild); }

}  // namespace

ForkStamp::ForkStamp() : generation_(generation), forks_(forks) {}

bool ForkStamp::is_inherited() const {
  return generation_ != generation.load(std::memory_order_relaxed);
}

bool ForkStamp::has_forked() const { return forks_ != forks; }

Mutex& ForkMutex() { return mutex; }

ParentOnlyFd::ParentOnlyFd(UniqueFd fd) : fd_(std::move(fd)) {
  const MutexLock lock(mutex);
  if (parent_only == nullptr) parent_only = new std::set<int>;
  parent_only->insert(fd_.get());
}

ParentOnlyFd::~ParentOnlyFd() {
  if (stamp_.is_inherited()) {
    fd_.release();  // Closed already.
    return;
  }
  const MutexLock lock(mutex);
  parent_only->erase(fd_.get());
  fd_ = UniqueFd();
}

}  // namespace tensord::internal
