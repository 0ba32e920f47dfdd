// Thin wrappers for OpenCL 1.2, through the ICD loader: RAII owners for its objects, and its error
// codes as a Status. The rest of this folder uses them. In the daemon, only the threads of
// GpuWorker (server/executors) call the driver, since a driver may hang: the work thread, which
// runs kernels, and the compiling threads.
#ifndef TENSORD_BACKENDS_OPENCL_API_H_
#define TENSORD_BACKENDS_OPENCL_API_H_

#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

#include "core/status.h"

namespace tensord {

template <typename Handle, cl_int (*kRelease)(Handle)>
struct ClRelease {
  void operator()(Handle handle) const { kRelease(handle); }
};
template <typename Handle, cl_int (*kRelease)(Handle)>
using ClOwner = std::unique_ptr<std::remove_pointer_t<Handle>, ClRelease<Handle, kRelease>>;

using ClContext = ClOwner<cl_context, clReleaseContext>;
using ClQueue = ClOwner<cl_command_queue, clReleaseCommandQueue>;
using ClMem = ClOwner<cl_mem, clReleaseMemObject>;
using ClProgram = ClOwner<cl_program, clReleaseProgram>;
using ClKernel = ClOwner<cl_kernel, clReleaseKernel>;

// Names the call and the code. Running out of memory is ResourceExhausted; the rest, Internal.
Status ClStatus(const char* call, cl_int code);

// Calls a function that creates an object and reports through its last argument.
template <typename Owner, typename Create, typename... Args>
StatusOr<Owner> ClCreate(const char* call, Create create, Args... args) {
  cl_int code = CL_SUCCESS;
  Owner owner(create(args..., &code));
  if (code != CL_SUCCESS) return ClStatus(call, code);
  return owner;
}

// The answer of a clGet...Info function, or an empty one if it fails.
template <typename T, typename Get, typename... Args>
T ClInfo(Get get, Args... args) {
  T value = {};
  if constexpr (std::is_same_v<T, std::string>) {
    size_t size = 0;
    if (get(args..., 0, nullptr, &size) != CL_SUCCESS) return value;
    value.resize(size);
    get(args..., size, value.data(), nullptr);
    value.resize(value.find_last_not_of(std::string("\0 \n", 3)) + 1);
  } else {
    get(args..., sizeof(value), &value, nullptr);
  }
  return value;
}

}  // namespace tensord

// Makes an OpenCL call, and returns its error if it fails.
#define TD_CL(call, ...) TD_RETURN_IF_ERROR(::tensord::ClStatus(#call, call(__VA_ARGS__)))
#define TD_CL_CREATE(Owner, call, ...) ::tensord::ClCreate<Owner>(#call, call, __VA_ARGS__)

#endif  // TENSORD_BACKENDS_OPENCL_API_H_
