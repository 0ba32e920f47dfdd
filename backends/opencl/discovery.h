// Lists the OpenCL devices with their properties, ranks them, and records why any was passed over,
// so that a user can be told why there is no GPU. GpuDevice::Open and GpuWorker call these on the
// work thread, since listing loads the drivers. The structs are plain data.
#ifndef TENSORD_BACKENDS_OPENCL_DISCOVERY_H_
#define TENSORD_BACKENDS_OPENCL_DISCOVERY_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backends/opencl/api.h"

namespace tensord {

struct ClFacts {
  bool HasExtension(std::string_view extension) const;
  bool is_cpu() const { return type_name == "cpu"; }

  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  std::string platform_name;
  std::string platform_version;
  std::string name;
  std::string type_name;  // "gpu", "accelerator" or "cpu".
  std::string version;
  std::string driver_version;
  std::string extensions;
  std::string defect;  // Why tensord cannot use it, or empty.
  bool unified_memory = false;
  int64_t max_group_size = 0;
  int64_t local_memory = 0;
  int64_t max_allocation = 0;
  int64_t compute_units = 1;
  bool has_half = false;              // f16 that rounds to nearest, and has infinities.
  bool has_long = true;               // 64-bit integers, which the embedded profile may lack.
  bool local_memory_is_fast = false;  // It is not just a part of global memory.
};

struct PassedOver {
  std::string name;
  std::string reason;
};

// A device file of the kind that OpenCL drivers for boards use.
struct GpuNode {
  bool operator==(const GpuNode&) const = default;

  std::string path;
  int64_t group = 0;
  uint32_t mode = 0;
};
// It loads no driver, so any thread may call it.
std::vector<GpuNode> ListGpuNodes();

// One that this process cannot open.
struct ClosedNode {
  std::string path;
  int64_t group = 0;  // The id of the group that owns the file.
  std::string error;
};

// Tries to open each GpuNode, and returns those that fail.
std::vector<ClosedNode> FindClosedNodes();

// Every device of every platform. Platforms that offer none, and a missing driver, go to `passed`.
std::vector<ClFacts> ListClDevices(std::vector<PassedOver>& passed);

// The usable devices whose name or platform contains `wanted` (in any case), best first: GPUs, then
// accelerators, then CPUs. The others go to `passed`.
std::vector<ClFacts> RankClDevices(std::vector<ClFacts> devices, std::string_view wanted,
                                   std::vector<PassedOver>& passed);

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_DISCOVERY_H_
