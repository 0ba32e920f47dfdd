#include "server/scheduler/gpu_allowance.h"

#include "core/errors.h"

namespace tensord {

Status GpuAllowance::Reserve(int64_t bytes) {
  TD_RETURN_IF_ERROR(quota_->CheckFitsAlone(bytes));
  {
    const MutexLock lock(mutex_);
    lacked_ = 0;
    if (bytes <= (claim_ != nullptr ? claim_->bytes() : 0)) return {};
  }
  // A claim that ends may wake other jobs, so none ends under the lock.
  Surrender().reset();
  std::shared_ptr<MemoryQuota::Claim> claim = quota_->TryTake({client_, priority_, bytes});
  const MutexLock lock(mutex_);
  claim_.swap(claim);
  if (claim_ != nullptr) return {};
  lacked_ = bytes;
  return {StatusCode::kUnavailable, "other runs hold the GPU's memory"};
}

bool GpuAllowance::IsReady(std::function<void()> granted) {
  const MutexLock lock(mutex_);
  if (lacked_ == 0) return true;
  if (claim_ == nullptr) claim_ = quota_->Ask({client_, priority_, lacked_}, std::move(granted));
  return claim_->granted();
}

std::shared_ptr<void> GpuAllowance::Surrender() {
  const MutexLock lock(mutex_);
  return std::move(claim_);
}

}  // namespace tensord
