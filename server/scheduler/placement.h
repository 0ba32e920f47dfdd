// Choosing a device for `auto` work.
#ifndef TENSORD_SERVER_SCHEDULER_PLACEMENT_H_
#define TENSORD_SERVER_SCHEDULER_PLACEMENT_H_

#include "server/scheduler/cost_model.h"
#include "server/scheduler/task.h"

namespace tensord {

// What a new task would find, in nanoseconds of device time at its priority or above.
struct Load {
  double cpu_backlog = 0;
  double gpu_backlog = 0;
  int cpu_threads = 1;
  bool joins_gpu_batch = false;
};

struct Placement {
  Device device = Device::kCpu;
  bool exploring = false;  // It is there to keep an estimate current, not because it is faster.
  bool wants_gpu_build = false;
};

// The device that will finish `task` first. Now and then, within 2% of the work's time, it is the
// other one instead, since a device that is never tried is never found to have become faster.
Placement Place(const Task& task, const Load& load, CostModel::Costs& costs);

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_PLACEMENT_H_
