#include "client/fork_guard.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <set>

namespace tensord::internal {
namespace {

struct Registry {
  std::mutex mutex;  // Held across a fork.
  std::set<int> fds;
};

Registry& TheRegistry() {
  static auto* const kRegistry = new Registry;
  return *kRegistry;
}

std::atomic<bool> forked = false;
std::atomic<uint64_t> forks = 0;

void BeforeFork() {
  TheRegistry().mutex.lock();
  ++forks;
}

void InChild() {
  if (!forked.exchange(true)) {
    for (const int fd : TheRegistry().fds) close(fd);
  }
  TheRegistry().mutex.unlock();
}

}  // namespace

void WatchForks() {
  [[maybe_unused]] static const int kOnce = pthread_atfork(
      BeforeFork, [] { TheRegistry().mutex.unlock(); }, InChild);
}

bool InForkedChild() { return forked.load(std::memory_order_relaxed); }

uint64_t CountForks() { return forks; }

Status CheckNotForked() {
  if (!InForkedChild()) return {};
  return {StatusCode::kFailedPrecondition,
          "this process was forked from one that had connected to tensord; fork before connecting, "
          "or exec, as Python's start method \"spawn\" does"};
}

ParentOnlyFd::ParentOnlyFd(UniqueFd fd) : fd_(std::move(fd)) {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().fds.insert(fd_.get());
}

ParentOnlyFd::~ParentOnlyFd() {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().fds.erase(fd_.get());
  if (InForkedChild()) fd_.release();  // Closed already.
  fd_ = UniqueFd();
}

}  // namespace tensord::internal
