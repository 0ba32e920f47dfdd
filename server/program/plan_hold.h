#ifndef TENSORD_SERVER_PROGRAM_PLAN_HOLD_H_
#define TENSORD_SERVER_PROGRAM_PLAN_HOLD_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

#include "core/mutex.h"
#include "server/program/plan.h"

namespace tensord {

// A ring slot's hold on a plan. It outlasts the cache of plans, but the catalog ends it when the
// plan's weights must make room, or its model is replaced. Thread-safe.
class PlanHold {
 public:
  using Clock = std::chrono::steady_clock;

  PlanHold(uint64_t user, std::shared_ptr<const Plan> plan) : user_(user), plan_(std::move(plan)) {}

  // Null once the hold has ended.
  std::shared_ptr<const Plan> Use() {
    const MutexLock lock(mutex_);
    if (plan_ != nullptr && !plan_->program->is_operator) used_ = Clock::now();
    return plan_;
  }

  // Ends it if doomed(user, plan, the time of its last use). Returns whether this did.
  template <typename Doomed>
  bool EndIf(const Doomed& doomed) {
    std::shared_ptr<const Plan> ended;  // Freed after the lock is released.
    const MutexLock lock(mutex_);
    if (plan_ != nullptr && doomed(user_, *plan_, used_)) ended.swap(plan_);
    return ended != nullptr;
  }

 private:
  const uint64_t user_;
  Mutex mutex_;
  std::shared_ptr<const Plan> plan_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point used_ ABSL_GUARDED_BY(mutex_) = Clock::now();
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_PLAN_HOLD_H_
