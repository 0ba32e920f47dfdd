#include "backends/opencl/api.h"

#include <CL/cl_ext.h>

#include "core/errors.h"

namespace tensord {
namespace {

const char* CodeName(cl_int code) {
#define TD_NAME(name) \
  case name:          \
    return #name
  switch (code) {
    TD_NAME(CL_DEVICE_NOT_FOUND);
    TD_NAME(CL_DEVICE_NOT_AVAILABLE);
    TD_NAME(CL_COMPILER_NOT_AVAILABLE);
    TD_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    TD_NAME(CL_OUT_OF_RESOURCES);
    TD_NAME(CL_OUT_OF_HOST_MEMORY);
    TD_NAME(CL_BUILD_PROGRAM_FAILURE);
    TD_NAME(CL_MAP_FAILURE);
    TD_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    TD_NAME(CL_INVALID_VALUE);
    TD_NAME(CL_INVALID_PLATFORM);
    TD_NAME(CL_INVALID_DEVICE);
    TD_NAME(CL_INVALID_CONTEXT);
    TD_NAME(CL_INVALID_COMMAND_QUEUE);
    TD_NAME(CL_INVALID_HOST_PTR);
    TD_NAME(CL_INVALID_MEM_OBJECT);
    TD_NAME(CL_INVALID_BINARY);
    TD_NAME(CL_INVALID_BUILD_OPTIONS);
    TD_NAME(CL_INVALID_PROGRAM);
    TD_NAME(CL_INVALID_PROGRAM_EXECUTABLE);
    TD_NAME(CL_INVALID_KERNEL_NAME);
    TD_NAME(CL_INVALID_KERNEL);
    TD_NAME(CL_INVALID_ARG_INDEX);
    TD_NAME(CL_INVALID_ARG_VALUE);
    TD_NAME(CL_INVALID_ARG_SIZE);
    TD_NAME(CL_INVALID_KERNEL_ARGS);
    TD_NAME(CL_INVALID_WORK_GROUP_SIZE);
    TD_NAME(CL_INVALID_WORK_ITEM_SIZE);
    TD_NAME(CL_INVALID_OPERATION);
    TD_NAME(CL_INVALID_BUFFER_SIZE);
    TD_NAME(CL_INVALID_GLOBAL_WORK_SIZE);
    TD_NAME(CL_INVALID_PROPERTY);
    TD_NAME(CL_PLATFORM_NOT_FOUND_KHR);
    default:
      return "error";
  }
#undef TD_NAME
}

}  // namespace

Status ClStatus(const char* call, cl_int code) {
  if (code == CL_SUCCESS) return {};
  const bool memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
                      code == CL_INVALID_BUFFER_SIZE;
  return Error(memory ? StatusCode::kResourceExhausted : StatusCode::kInternal,
               "%s failed with %s (%d)", call, CodeName(code), code);
}

}  // namespace tensord
