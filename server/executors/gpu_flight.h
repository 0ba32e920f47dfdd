// A flight is one batch of runs of a partition, on its way through a GpuWorker. It owns all that
// the driver may touch, so it can outlive its jobs if the driver hangs. The scheduler makes it
// (scheduler_gpu.cc), and only the worker's work thread may advance or destroy it.
#ifndef TENSORD_SERVER_EXECUTORS_GPU_FLIGHT_H_
#define TENSORD_SERVER_EXECUTORS_GPU_FLIGHT_H_

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "backends/opencl/run.h"
#include "core/status.h"
#include "server/executors/gpu_worker.h"

namespace tensord {

// The quota that a run's device memory comes from. The scheduler's GpuAllowance implements it.
class GpuBudget {
 public:
  virtual ~GpuBudget() = default;
  // Fails with Unavailable if there is no room now, but will be later.
  virtual Status Reserve(int64_t bytes) = 0;
};

class GpuFlight {
 public:
  struct Member {
    absl::InlinedVector<HostTensor, 4> tensors;
    std::shared_ptr<GpuBudget> budget;  // May be null.
    Status refusal;                     // Why it is left out of the batch, if it is.
  };
  // kUnbuilt: nothing ran, because the partition needs GpuWorker::Build first.
  enum class Progress : uint8_t { kMore, kDone, kUnbuilt };

  GpuFlight(std::shared_ptr<const Partition> partition, std::vector<Member> members)
      : partition_(std::move(partition)), members_(std::move(members)) {}

  // Works for about `slice`. Adds the time that counts as the runs' cost to `spent`.
  StatusOr<Progress> Advance(GpuWorker& worker, std::chrono::nanoseconds slice,
                             std::chrono::nanoseconds& spent);
  // Releases the members' tensors. Call it when the device has finished with them.
  void Land();

  const Status& refusal(size_t member) const { return members_[member].refusal; }
  const std::string& kernel() const { return prepared_->kernel; }
  // Any thread may use it.
  OutputGate& gate() { return gate_; }

 private:
  // Reserves each member's device memory, and makes a GpuRun of those that got it.
  void Board(GpuWorker& worker);

  const std::shared_ptr<const Partition> partition_;
  std::vector<Member> members_;
  OutputGate gate_;
  std::shared_ptr<GpuWorker::Prepared> prepared_;
  std::unique_ptr<GpuRun> run_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_GPU_FLIGHT_H_
