// HostAccess lets an OpenCL device use host memory in place, with no copy, where the driver can.
// GpuRun imports clients' buffers through it, and GpuConstants wraps weights. GpuDevice owns it.
// The const methods may be called from any thread, and the others only from the work thread.
#ifndef TENSORD_BACKENDS_OPENCL_HOST_ACCESS_H_
#define TENSORD_BACKENDS_OPENCL_HOST_ACCESS_H_

#include <CL/cl_ext.h>

#include <cstdint>
#include <map>
#include <memory>

#include "backends/opencl/api.h"
#include "backends/opencl/command_queue.h"
#include "backends/opencl/discovery.h"
#include "core/files.h"
#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord {

class HostAccess {
 public:
  enum class Way : uint8_t {
    kNone,         // Tensors go through staging buffers.
    kHostPointer,  // CL_MEM_USE_HOST_PTR
    kArmImport,    // cl_arm_import_memory
  };

  HostAccess(cl_context context, const ClFacts& facts, Way way);

  Way way() const { return way_; }
  // "staging", "host_pointer" or "arm_import".
  const char* name() const;

  // A buffer over all of `memory`, made at the first call and then cached; or null if the device
  // cannot use it in place. The buffer is valid while the caller holds `memory`.
  cl_mem Import(const std::shared_ptr<const Mapping>& memory);
  // A new buffer over the pages that hold `size` bytes from `data`, which must be page-aligned; or
  // null.
  ClMem Wrap(std::byte* data, int64_t size, bool writable) const;
  // These enqueue the map and unmap that OpenCL requires between the host's writes and a kernel's
  // reads, and between a kernel's writes and the host's reads.
  Status BeforeKernels(CommandQueue& queue, cl_mem buffer, ByteRange range) const;
  Status AfterKernels(CommandQueue& queue, cl_mem buffer, ByteRange range) const;

  // Drops the imports of memory that nobody else holds. Returns whether any imports are left.
  bool Sweep();

 private:
  using ImportFunction = decltype(&clImportMemoryARM);
  struct Imported {
    std::shared_ptr<const Mapping> memory;
    ClMem buffer;  // Released before the memory.
  };

  Status Touch(CommandQueue& queue, cl_mem buffer, ByteRange range, cl_map_flags flags) const;

  cl_context context_;
  int64_t max_allocation_;
  Way way_;
  ImportFunction import_ = nullptr;
  std::map<const Mapping*, Imported> imported_;
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_HOST_ACCESS_H_
