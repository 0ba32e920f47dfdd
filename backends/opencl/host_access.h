// HostAccess lets an OpenCL device use host memory in place, with no copy, where the driver can.
// GpuRun imports clients' buffers through it, and GpuConstants wraps weights. GpuDevice owns it.
// The const methods may be called from any thread, and the others only from the work thread.
#ifndef TENSORD_BACKENDS_OPENCL_HOST_ACCESS_H_
#define TENSORD_BACKENDS_OPENCL_HOST_ACCESS_H_

#include <CL/cl_ext.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include "backends/opencl/api.h"
#include "backends/opencl/command_queue.h"
#include "backends/opencl/discovery.h"
#include "core/host_tensor.h"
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

  struct Imported {
    std::shared_ptr<const Mapping> memory;
    int64_t begin = 0;  // The byte of the memory at which the buffer starts.
    ClMem buffer = {};  // Released before the memory.
  };
  // A buffer that holds the tensor, made at the first call and then cached; or null if the device
  // cannot use the tensor in place.
  std::shared_ptr<const Imported> Import(const HostTensor& tensor, const TensorInfo& info);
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
  using Key = std::tuple<const Mapping*, int64_t, int64_t>;  // With a range of its bytes.

  std::optional<ByteRange> RangeToImport(const HostTensor& tensor, const TensorInfo& info) const;
  // False if a run holds one of them.
  bool DropOverlapping(const Mapping& memory, ByteRange range);
  Status Touch(CommandQueue& queue, cl_mem buffer, ByteRange range, cl_map_flags flags) const;

  cl_context context_;
  int64_t max_allocation_;
  Way way_;
  bool is_cpu_;
  bool imports_dma_bufs_;
  ImportFunction import_ = nullptr;
  std::map<Key, std::shared_ptr<const Imported>> imported_;
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_HOST_ACCESS_H_
