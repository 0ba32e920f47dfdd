#ifndef TENSORD_SERVER_SCHEDULER_GPU_ALLOWANCE_H_
#define TENSORD_SERVER_SCHEDULER_GPU_ALLOWANCE_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "core/mutex.h"
#include "server/executors/gpu_flight.h"
#include "server/scheduler/memory_quota.h"

namespace tensord {

// One job's part of the quota of GPU memory. How much it needs is known only on the GPU's thread,
// which must not wait: a job that finds no room is turned back, and waits for it in the queue.
// Thread-safe.
class GpuAllowance final : public GpuBudget {
 public:
  GpuAllowance(std::shared_ptr<MemoryQuota> quota, ClientId client, Priority priority)
      : quota_(std::move(quota)), client_(client), priority_(priority) {}

  Status Reserve(int64_t bytes) override;
  // Whether it has what the last Reserve lacked, if any. If not, `granted` is called when it does.
  bool IsReady(std::function<void()> granted);
  // The memory goes back to the quota with the result.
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
