// The part of the policy that batches runs on the CPU, when they read the same weights and are
// bound by fetching them. A run never waits for company. But one that comes while the threads are
// at a run of its weights waits for that to end, where it would otherwise have taken turns with it.
// Then all that have waited start as one batch.
#include <algorithm>

#include "server/scheduler/policy.h"

namespace tensord {
namespace {

// How long a batch may occupy all the threads. A member ends no sooner, unless all are stopped.
constexpr Duration kLongestBatch = std::chrono::milliseconds(100);
// By urgency, how many times as long that may become beside more urgent work.
constexpr int kMostStretch[kUrgencies] = {4, 20, 400};
// About how many threads one run of small layers keeps busy.
constexpr int kThreadsForRun = 4;

}  // namespace

Duration Policy::SharingBudget() const {
  return kLongestBatch * std::min(options_.threads, kThreadsForRun);
}

bool Policy::MayShare(const Task& task) const {
  return task.work.weights_key != 0 && merge_ && options_.max_batch > 1 &&
         task.device == Device::kCpu && !task.books.started && !IsSmall(task) &&
         2 * task.books.expected <= SharingBudget() &&
         task.deadline > now_ + kMostStretch[UrgencyOf(task.priority)] * kLongestBatch;
}

bool Policy::Defer(Task& task) {
  if (sharing_.empty() || !MayShare(task)) return false;
  const int64_t running = std::ranges::count_if(sharing_, [&](const Task* other) {
    return other->work.weights_key == task.work.weights_key && other->priority == task.priority;
  });
  if (running * kThreadsForRun < options_.threads) return false;
  Dequeue(task);
  deferred_.push_back(&task);
  return true;
}

void Policy::StartSharing(Task& leader) {
  Duration left = SharingBudget() - leader.books.expected;
  StartBatch(leader, Duration::max(), leader.books.expected, [&](const Task& task) {
    if (task.work.weights_key != leader.work.weights_key || !MayShare(task) ||
        task.books.expected > left) {
      return false;
    }
    left -= task.books.expected;
    return true;
  });
  if (!leader.followers.empty()) merge_(leader);
  leader.books.running = 0;
  Enqueue(leader, true);
  sharing_.push_back(&leader);
}

void Policy::StopSharing(Task& task) {
  if (std::erase(sharing_, &task) == 0) return;
  // The last goes first, so that each process's tasks keep their order.
  for (int64_t i = std::ssize(deferred_) - 1; i >= 0; --i) {
    if (deferred_[i]->work.weights_key != task.work.weights_key) continue;
    Enqueue(*deferred_[i], true);
    deferred_.erase(deferred_.begin() + i);
  }
}

}  // namespace tensord
