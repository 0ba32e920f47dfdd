// A revocable reference to a plan, held by a session's ring slot. It keeps the plan alive after the
// LRU cache has dropped it, but ProgramCache ends the hold when the plan's weights must make room
// or its model is replaced. The ring thread reads it for each run. Thread-safe.
#ifndef TENSORD_SERVER_PROGRAM_PLAN_HOLD_H_
#define TENSORD_SERVER_PROGRAM_PLAN_HOLD_H_

#include <memory>
#include <utility>

#include "core/mutex.h"
#include "server/program/plan.h"

namespace tensord {

class PlanHold {
 public:
  explicit PlanHold(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

  // Null once the hold has ended.
  std::shared_ptr<const Plan> Use() {
    const MutexLock lock(mutex_);
    return plan_;
  }

  // Ends it if doomed(plan).
  template <typename Doomed>
  void EndIf(const Doomed& doomed) {
    std::shared_ptr<const Plan> ended;  // Freed after the lock is released.
    const MutexLock lock(mutex_);
    if (plan_ != nullptr && doomed(*plan_)) ended.swap(plan_);
  }

 private:
  Mutex mutex_;
  std::shared_ptr<const Plan> plan_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_PLAN_HOLD_H_
