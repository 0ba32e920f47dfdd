// CommandQueue is an in-order OpenCL queue that knows whether its commands succeeded. A command can
// fail after it has been enqueued, and only its event says so: clFinish need not. GpuDevice has one
// for the work thread, and uploads of weights and warm-up launches make their own. An instance is
// for one thread at a time.
#ifndef TENSORD_BACKENDS_OPENCL_COMMAND_QUEUE_H_
#define TENSORD_BACKENDS_OPENCL_COMMAND_QUEUE_H_

#include <vector>

#include "backends/opencl/api.h"
#include "core/status.h"

namespace tensord {

class CommandQueue {
 public:
  static StatusOr<CommandQueue> Create(cl_context context, cl_device_id device);

  CommandQueue(CommandQueue&&) = default;
  CommandQueue& operator=(CommandQueue&&) = delete;
  ~CommandQueue();

  cl_command_queue get() const { return queue_.get(); }
  // The `event` argument for the next command.
  cl_event* NewEvent() { return &events_.emplace_back(nullptr); }
  // Waits for all commands, and returns the first failure among those since the last call.
  Status Finish();

 private:
  explicit CommandQueue(ClQueue queue) : queue_(std::move(queue)) {}
  void ReleaseEvents();

  ClQueue queue_;
  std::vector<cl_event> events_;  // Null where a command was refused.
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_COMMAND_QUEUE_H_
