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

// Whose quota a run's device memory comes from.
class GpuBudget {
 public:
  virtual ~GpuBudget() = default;
  // Unavailable if there will be room later.
  virtual Status Reserve(int64_t bytes) = 0;
};

// A batch on its way through a GpuWorker. It holds all that the driver may touch, so it can outlive
// the runs that it was made for. Only the work thread may advance or destroy it.
class GpuFlight {
 public:
  struct Member {
    absl::InlinedVector<HostTensor, 4> tensors;
    std::shared_ptr<GpuBudget> budget;  // May be null.
    Status refusal;                     // If it is left out.
  };
  enum class Progress : uint8_t { kMore, kDone, kUnbuilt };

  GpuFlight(std::shared_ptr<const Partition> partition, std::vector<Member> members)
      : partition_(std::move(partition)), members_(std::move(members)) {}

  // Works for about `slice`. Adds the time that counts as the runs' cost to `spent`.
  StatusOr<Progress> Advance(GpuWorker& worker, std::chrono::nanoseconds slice,
                             std::chrono::nanoseconds& spent);
  // When the device has finished with them: lets go of the members' memory.
  void Land();

  const Status& refusal(size_t member) const { return members_[member].refusal; }
  const std::string& kernel() const { return prepared_->kernel; }
  // Any thread may use it.
  OutputGate& gate() { return gate_; }

 private:
  void Board(GpuWorker& worker);

  const std::shared_ptr<const Partition> partition_;
  std::vector<Member> members_;
  OutputGate gate_;
  std::shared_ptr<GpuWorker::Prepared> prepared_;
  std::unique_ptr<GpuRun> run_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_GPU_FLIGHT_H_
