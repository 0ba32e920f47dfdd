// GpuConstants puts constants and packed weights on an OpenCL device. It keeps one buffer for each
// distinct content, for as long as someone holds it. GpuExecutable::Prepare calls it, and it is
// thread-safe. Uploads take long, so they use a queue of their own, and are for the compiling
// threads and not the work thread.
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
  ConstantPtr in_place;       // Set if the buffer is this constant's memory, not a copy.
  std::shared_ptr<void> pin;  // Keeps `in_place` from being paged out.
  ClMem buffer;
};

using GpuConstantPtr = std::shared_ptr<const GpuConstant>;

class GpuConstants {
 public:
  // The arguments must outlive this object, which must outlive the buffers that it returns.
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
