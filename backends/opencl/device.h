// GpuDevice is one open OpenCL device: its context, queue, built programs, weights and staging
// buffers. GpuWorker (server/executors) opens it on its work thread, and GpuExecutable and GpuRun
// use it. Some methods are for any thread and the rest for the work thread alone, as marked below.
#ifndef TENSORD_BACKENDS_OPENCL_DEVICE_H_
#define TENSORD_BACKENDS_OPENCL_DEVICE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "backends/opencl/api.h"
#include "backends/opencl/command_queue.h"
#include "backends/opencl/constants.h"
#include "backends/opencl/discovery.h"
#include "backends/opencl/host_access.h"
#include "backends/opencl/kernel_cache.h"
#include "backends/opencl/staging.h"
#include "core/status.h"
#include "kernels/base/gpu_plan.h"

namespace tensord {

// The staging buffers of one run, or one batch.
struct GpuFrame {
  Staging inputs;
  Staging outputs;
  Staging work;
};

class GpuDevice {
 public:
  struct Options {
    std::string name;  // Part of a device's or a platform's name; empty for the best device.
    std::filesystem::path cache_directory;
    bool zero_copy = true;  // False treats the device as one with memory of its own.
    int64_t max_group_size = 256;
  };

  // Opens the best device that works. Whatever was passed over goes to `passed`, on failure too.
  static StatusOr<std::unique_ptr<GpuDevice>> Open(const Options& options,
                                                   std::vector<PassedOver>& passed);
  ~GpuDevice();

  // These may be used from any thread.
  const ClFacts& facts() const { return facts_; }
  const GpuLimits& limits() const { return limits_; }
  cl_context context() const { return context_.get(); }
  KernelCache& programs() { return programs_; }
  GpuConstants& constants() { return constants_; }
  bool zero_copy() const { return host_access_.way() != HostAccess::Way::kNone; }
  const char* memory_path() const { return host_access_.name(); }

  // These belong to the one thread that runs work.
  CommandQueue& queue() { return queue_; }
  HostAccess& host_access() { return host_access_; }
  std::unique_ptr<GpuFrame> TakeFrame();
  // Of the large frames that are returned, only the last few are kept.
  void ReturnFrame(std::unique_ptr<GpuFrame> frame);
  // Whether a small kernel builds, runs and gives the right answer.
  Status Probe();
  // Frees large staging buffers, and imports of client memory that has been released. Returns
  // whether any imports are left, in which case it is worth calling again later.
  bool Trim();

 private:
  GpuDevice(const Options& options, ClFacts facts, ClContext context, CommandQueue queue);
  static StatusOr<std::unique_ptr<GpuDevice>> OpenOne(const Options& options, const ClFacts& facts);
  Status CheckInPlace(HostAccess& access);
  Status CheckMappedStaging();
  // Sets the second number in `buffer` to the first plus one.
  Status Increment(cl_mem buffer);

  const ClFacts facts_;
  bool maps_staging_;
  GpuLimits limits_;
  ClContext context_;
  CommandQueue queue_;
  KernelCache programs_;
  HostAccess host_access_;
  GpuConstants constants_;
  std::vector<std::unique_ptr<GpuFrame>> frames_;
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_DEVICE_H_
