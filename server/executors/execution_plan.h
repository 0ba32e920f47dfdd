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
  int64_t crossing_bytes = 0;  // The start of a run's arena holds values that pass between them.
  int64_t arena_bytes = 0;     // The rest is the CPU's work memory.
  std::chrono::nanoseconds batch_window{0};
  std::vector<IndexCheck> index_checks;  // Of what a run leaves in the start of the arena.
};

}  // namespace tensord

#endif  // TENSORD_SERVER_EXECUTORS_EXECUTION_PLAN_H_
