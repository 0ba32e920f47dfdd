#include "backends/opencl/command_queue.h"

#include <algorithm>
#include <functional>

#include "core/errors.h"

namespace tensord {
namespace {

Status StatusOf(cl_event event) {
  cl_int state = CL_COMPLETE;
  TD_CL(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(state), &state, nullptr);
  if (state >= 0) return {};
  const bool kernel = ClInfo<cl_command_type>(clGetEventInfo, event, CL_EVENT_COMMAND_TYPE) ==
                      CL_COMMAND_NDRANGE_KERNEL;
  return ClStatus(kernel ? "a kernel on the device" : "a transfer on the device", state);
}

}  // namespace

StatusOr<CommandQueue> CommandQueue::Create(cl_context context, cl_device_id device) {
  TD_ASSIGN_OR_RETURN(ClQueue queue,
                      TD_CL_CREATE(ClQueue, clCreateCommandQueue, context, device, 0));
  return CommandQueue(std::move(queue));
}

CommandQueue::~CommandQueue() { ReleaseEvents(); }

Status CommandQueue::Finish() {
  Status status = ClStatus("clFinish", clFinish(get()));
  // After a clFlush, the clFinish of Mesa 22's Rusticl returns at once. An event's failure is found
  // below.
  if (const auto last = std::find_if(events_.rbegin(), events_.rend(), std::identity());
      status.ok() && last != events_.rend())
    clWaitForEvents(1, &*last);
  for (cl_event event : events_) {
    if (status.ok() && event != nullptr) status = StatusOf(event);
  }
  ReleaseEvents();
  return status;
}

void CommandQueue::ReleaseEvents() {
  for (cl_event event : events_) {
    if (event != nullptr) clReleaseEvent(event);
  }
  events_.clear();
}

}  // namespace tensord
