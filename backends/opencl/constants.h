// Constants and packed weights on an OpenCL device.
#ifndef TENSORD_BACKENDS_OPENCL_CONSTANTS_H_
#define TENSORD_BACKENDS_OPENCL_CONSTANTS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "backends/opencl/api.h"
#include "backends/opencl/discovery.h"
#include "backends/opencl/host_access.h"
#include "core/status.h"
#include "kernels/base/gpu_plan.h"
#include "kernels/base/weights.h"

namespace tensord {

struct GpuConstant {
  ConstantPtr in_place;       // The host's bytes, if the buffer is those and not a copy.
  std::shared_ptr<void> pin;  // On those.
  ClMem buffer;
};

using GpuConstantPtr = std::shared_ptr<const GpuConstant>;

// Keeps one buffer for each content, for as long as someone holds it. Thread-safe. Uploads take
// long, so they use a queue of their own, and are not for the thread that runs work.
class GpuConstants {
 public:
  // The arguments must outlive this, and this its buffers.
  GpuConstants(cl_context context, const ClFacts& facts, const HostAccess& access);

  // `payer` is charged for new memory until it is freed.
  StatusOr<GpuConstantPtr> Get(const ConstantPtr& constant, const Weights& payer);
  StatusOr<GpuConstantPtr> Get(const GpuPacked& packed, const Weights& payer);

 private:
  using Make = std::function<StatusOr<GpuConstantPtr>()>;

  StatusOr<GpuConstantPtr> FindOrMake(const std::string& key, const Make& make);
  Status CheckSize(int64_t size) const;
  // Null if the device cannot use the memory where it is.
  GpuConstantPtr InPlace(const ConstantPtr& constant) const;
  StatusOr<GpuConstantPtr> Upload(const Constant& constant) const;

  cl_context const context_;
  const ClFacts& facts_;
  const HostAccess& access_;
  const std::string name_;  // Tells its keys from another device's, in a payer's store.
  WeightStore store_;
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_CONSTANTS_H_
