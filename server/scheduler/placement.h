// Chooses the CPU or the GPU for a task whose client asked for the device `auto`, from the cost
// model's estimates and each device's backlog. Policy calls it as it queues the task, under the
// scheduler's mutex.
#ifndef TENSORD_SERVER_SCHEDULER_PLACEMENT_H_
#define TENSORD_SERVER_SCHEDULER_PLACEMENT_H_

#include "server/scheduler/cost_model.h"
#include "server/scheduler/task.h"

namespace tensord {

// The work ahead of a new task, in nanoseconds of device time at its priority or above.
struct Load {
  double cpu_backlog = 0;
  double gpu_backlog = 0;
  int cpu_threads = 1;
  bool joins_gpu_batch = false;
  // The parts of the backlogs that are at its own priority.
  double cpu_peers = 0;
  double gpu_peers = 0;
  double time_left = 0;  // Until its deadline.
};

struct Placement {
  Device device = Device::kCpu;
  bool exploring = false;  // The device was chosen to refresh its estimate, not for speed.
  bool wants_gpu_build = false;
};

// The device on which `task` adds the least waiting, its own and that of the work there. Now and
// then, within 2% of the work's time, it is the other one instead, since a device that is never
// tried is never found to have become faster.
Placement Place(const Task& task, const Load& load, CostModel::Costs& costs);

}  // namespace tensord

#endif  // TENSORD_SERVER_SCHEDULER_PLACEMENT_H_
