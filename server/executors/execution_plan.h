// What the scheduler needs to run a program for one set of shapes. The program cache makes it, and
// it is immutable from then on, so any number of runs share it on any threads.
#ifndef TENSORD_SERVER_EXECUTORS_EXECUTION_PLAN_H_
#define TENSORD_SERVER_EXECUTORS_EXECUTION_PLAN_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/index_check.h"
#include "server/executors/partition.h"

namespace tensord {

struct ExecutionPlan {
  std::vector<std::shared_ptr<const Partition>> partitions;  // In the order in which they run.
  // The first bytes of a run's arena hold values that pass between partitions.
  int64_t crossing_bytes = 0;
  // The whole arena. After the crossing bytes comes the CPU's work memory.
  int64_t arena_bytes = 0;
  // How long a run may wait for others to share a batch with.
  std::chrono::nanoseconds batch_window{0};
  std::vector<IndexCheck> index_checks;  // Applied to the crossing bytes when a run ends.
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_EXECUTION_PLAN_H_
