// One job's claim on the quota of GPU memory. How much a job needs is known only on the GPU's work
// thread, which calls Reserve and must not wait. So a job that finds no room is sent back to the
// queue, and the scheduler asks IsReady before starting it again. Thread-safe.
#ifndef TENSORD_SERVER_SCHEDULER_GPU_ALLOWANCE_H_
#define TENSORD_SERVER_SCHEDULER_GPU_ALLOWANCE_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "core/mutex.h"
#include "server/executors/gpu_flight.h"
#include "server/scheduler/memory_quota.h"

namespace tensord {

class GpuAllowance final : public GpuBudget {
 public:
  GpuAllowance(std::shared_ptr<MemoryQuota> quota, ClientId client, Priority priority)
      : quota_(std::move(quota)), client_(client), priority_(priority) {}

  Status Reserve(int64_t bytes) override;
  // True unless the last Reserve failed for lack of room and those bytes have yet to be granted. In
  // that case `granted` is called when they are.
  bool IsReady(std::function<void()> granted);
  // Hands over the claim. The memory goes back to the quota when the result is destroyed.
  std::shared_ptr<void> Surrender();

 private:
  const std::shared_ptr<MemoryQuota> quota_;
  const ClientId client_;
  const Priority priority_;
  Mutex mutex_;
  std::shared_ptr<MemoryQuota::Claim> claim_ ABSL_GUARDED_BY(mutex_);
  int64_t lacked_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_GPU_ALLOWANCE_H_
