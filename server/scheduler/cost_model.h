// Estimates of what a piece of work costs on each device, learned from runs and weighted towards
// the recent ones. Work that has not been seen is estimated from other shapes of it (its family),
// or else from its size. Policy owns it, and the scheduler stores it in a file across restarts. Not
// thread-safe: the scheduler's mutex guards it.
#ifndef TENSORD_SERVER_SCHEDULER_COST_MODEL_H_
#define TENSORD_SERVER_SCHEDULER_COST_MODEL_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "core/lru_cache.h"
#include "server/scheduler/task.h"

namespace tensord {

class CostModel {
 public:
  // A running mean, in nanoseconds.
  struct Estimate {
    // A sample counts as at most about twice the current value, so an outlier does little harm.
    // With `fresh`, the value is stale: the sample replaces it, within that bound.
    void Learn(double sample, bool fresh);

    double value = 0;
    int samples = 0;
  };
  struct Costs {
    Estimate cpu;        // Thread time, summed over the windows.
    Estimate gpu;        // A lone run, with its transfers.
    Estimate gpu_extra;  // Each further member of a batch.
    // Time that may be spent on trying the device that seems slower. Not stored.
    double credit = 0;
  };

  CostModel();

  // Valid until the next call.
  Costs& Of(const Workload& work);
  void LearnCpu(const Workload& work, Duration spent, bool fresh);
  void LearnGpu(const Workload& work, Duration spent, int members, bool fresh);
  // After a failed run: makes the GPU seem slower, until a later try succeeds.
  void PenalizeGpu(const Workload& work);

  std::string Serialize() const;
  // Reads what Serialize wrote, skipping damaged lines.
  void Parse(std::string_view text);

 private:
  void LearnRate(const Workload& work, Estimate Costs::*device, double nanoseconds);

  // A family's entry holds nanoseconds for each byte.
  LruCache<uint64_t, Costs> costs_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_COST_MODEL_H_
