#include "backends/opencl/discovery.h"

#include <CL/cl_ext.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/files.h"
#include "core/text.h"

namespace tensord {
namespace {

template <typename T>
T DeviceInfo(cl_device_id device, cl_device_info name) {
  return ClInfo<T>(clGetDeviceInfo, device, name);
}

std::string FindDefect(const ClFacts& facts) {
  if (DeviceInfo<cl_bool>(facts.device, CL_DEVICE_AVAILABLE) == CL_FALSE)
    return "it is not available";
  if (DeviceInfo<cl_bool>(facts.device, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE)
    return "it has no compiler";
  if (facts.version.starts_with("OpenCL 1.0") || facts.version.starts_with("OpenCL 1.1")) {
    return "it has " + facts.version + ", and 1.2 is needed";
  }
  if (DeviceInfo<cl_bool>(facts.device, CL_DEVICE_ENDIAN_LITTLE) == CL_FALSE)
    return "it is big-endian";
  return "";
}

bool HasLong(const ClFacts& facts) {
  // Mesa 22 claims them, but takes a negative int that was widened to be not less than 0.
  if (facts.platform_name == "rusticl" && facts.driver_version.starts_with("22.")) return false;
  return DeviceInfo<std::string>(facts.device, CL_DEVICE_PROFILE) == "FULL_PROFILE" ||
         facts.HasExtension("cles_khr_int64");
}

ClFacts Describe(cl_platform_id platform, cl_device_id device) {
  const auto type = DeviceInfo<cl_device_type>(device, CL_DEVICE_TYPE);
  std::vector<size_t> item_sizes(
      std::max(DeviceInfo<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS), 1U));
  clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, item_sizes.size() * sizeof(size_t),
                  item_sizes.data(), nullptr);
  ClFacts facts = {
      .platform = platform,
      .device = device,
      .platform_name = ClInfo<std::string>(clGetPlatformInfo, platform, CL_PLATFORM_NAME),
      .platform_version = ClInfo<std::string>(clGetPlatformInfo, platform, CL_PLATFORM_VERSION),
      .name = DeviceInfo<std::string>(device, CL_DEVICE_NAME),
      .type_name = (type & CL_DEVICE_TYPE_GPU) != 0   ? "gpu"
                   : (type & CL_DEVICE_TYPE_CPU) != 0 ? "cpu"
                                                      : "accelerator",
      .version = DeviceInfo<std::string>(device, CL_DEVICE_VERSION),
      .driver_version = DeviceInfo<std::string>(device, CL_DRIVER_VERSION),
      .extensions = DeviceInfo<std::string>(device, CL_DEVICE_EXTENSIONS),
      .unified_memory = DeviceInfo<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE,
      .max_group_size = static_cast<int64_t>(
          std::min(item_sizes[0], DeviceInfo<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE))),
      .local_memory = static_cast<int64_t>(DeviceInfo<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE)),
      .max_allocation =
          static_cast<int64_t>(DeviceInfo<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE)),
      .compute_units = std::max(DeviceInfo<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS), 1U),
      .local_memory_is_fast =
          DeviceInfo<cl_device_local_mem_type>(device, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL};
  constexpr cl_device_fp_config kIeee = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
  facts.has_half =
      facts.HasExtension("cl_khr_fp16") &&
      (DeviceInfo<cl_device_fp_config>(device, CL_DEVICE_HALF_FP_CONFIG) & kIeee) == kIeee;
  facts.has_long = HasLong(facts);
  if (!facts.has_long) facts.max_allocation = std::min<int64_t>(facts.max_allocation, INT32_MAX);
  facts.defect = FindDefect(facts);
  return facts;
}

}  // namespace

bool ClFacts::HasExtension(std::string_view extension) const {
  return absl::StrContains(" " + extensions + " ", " " + std::string(extension) + " ");
}

std::vector<GpuNode> ListGpuNodes() {
  glob_t found = {};
  glob("/dev/{dri/renderD*,mali[0-9],kgsl-3d0,galcore}", GLOB_BRACE, nullptr, &found);
  std::vector<GpuNode> nodes;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
    struct stat node = {};
    stat(path, &node);
    nodes.push_back({path, node.st_gid, node.st_mode});
  }
  globfree(&found);
  return nodes;
}

std::vector<ClosedNode> FindClosedNodes() {
  std::vector<ClosedNode> closed;
  for (const auto& [path, group, mode] : ListGpuNodes()) {
    // Only opening it shows a refusal by the cgroup.
    if (const UniqueFd fd(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK)); !fd.valid())
      closed.push_back({path, group, std::generic_category().message(errno)});
  }
  return closed;
}

std::vector<ClFacts> ListClDevices(std::vector<PassedOver>& passed) {
  cl_uint count = 0;
  if (const cl_int code = clGetPlatformIDs(0, nullptr, &count); code != CL_SUCCESS || count == 0) {
    const bool none = code == CL_SUCCESS || code == CL_PLATFORM_NOT_FOUND_KHR;
    passed.push_back({"OpenCL", none ? "the ICD loader found no driver; see /etc/OpenCL/vendors"
                                     : ClStatus("clGetPlatformIDs", code).message()});
    return {};
  }
  std::vector<cl_platform_id> platforms(count);
  clGetPlatformIDs(count, platforms.data(), nullptr);

  std::vector<ClFacts> found;
  for (cl_platform_id platform : platforms) {
    const cl_int code = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
    if (code != CL_SUCCESS || count == 0) {
      const bool none = code == CL_SUCCESS || code == CL_DEVICE_NOT_FOUND;
      passed.push_back({ClInfo<std::string>(clGetPlatformInfo, platform, CL_PLATFORM_NAME),
                        none ? "the platform lists no device; the hardware is absent, or this user "
                               "may not open its node"
                             : ClStatus("clGetDeviceIDs", code).message()});
      continue;
    }
    std::vector<cl_device_id> devices(count);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr);
    for (cl_device_id device : devices) found.push_back(Describe(platform, device));
  }
  return found;
}

std::vector<ClFacts> RankClDevices(std::vector<ClFacts> devices, std::string_view wanted,
                                   std::vector<PassedOver>& passed) {
  const std::string needle = absl::AsciiStrToLower(std::string(wanted));
  std::vector<ClFacts> usable;
  for (ClFacts& facts : devices) {
    if (!absl::StrContains(absl::AsciiStrToLower(facts.name + "\n" + facts.platform_name),
                           needle)) {
      passed.push_back({facts.name, "its name does not contain " + Quoted(wanted)});
    } else if (!facts.defect.empty()) {
      passed.push_back({facts.name, facts.defect});
    } else {
      usable.push_back(std::move(facts));
    }
  }
  std::ranges::stable_sort(usable, {}, [](const ClFacts& facts) {
    return facts.type_name == "gpu" ? 0 : facts.is_cpu() ? 2 : 1;
  });
  return usable;
}

}  // namespace tensord
