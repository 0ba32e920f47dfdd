#include "server/scheduler/guest_threads.h"

#include <pthread.h>
#include <sched.h>

#include <thread>

#include "core/errors.h"

namespace tensord {

GuestThreads::~GuestThreads() {
  const MutexLock lock(mutex_);
  while (!lines_.empty()) ended_.Wait(mutex_);
}

Status GuestThreads::Post(uint64_t user, Priority priority, std::function<void()> work) {
  constexpr int kMostThreads = 8;
  const Key key(user, priority);
  const MutexLock lock(mutex_);
  Line& line = lines_[key];
  try {
    if (line.threads < kMostThreads) {
      std::thread(&GuestThreads::Serve, this, key).detach();
      ++line.threads;
    }
  } catch (const std::system_error& error) {
    if (line.threads == 0) {
      lines_.erase(key);
      return SystemError("cannot start a thread to plan the run", ENOMEM);
    }
  }
  line.waiting.push_back(std::move(work));
  return {};
}

void GuestThreads::Serve(Key key) {
  pthread_setname_np(pthread_self(), "tensord-guest");
  // It would otherwise keep to the cores of the worker that started it.
  sched_setaffinity(0, sizeof(cores_), &cores_);
  while (true) {
    std::function<void()> work;
    {
      const MutexLock lock(mutex_);
      Line& line = lines_.at(key);
      if (line.waiting.empty()) {
        if (--line.threads == 0) lines_.erase(key);
        return ended_.NotifyAll();
      }
      work = std::move(line.waiting.front());
      line.waiting.pop_front();
    }
    work();
  }
}

}  // namespace tensord
