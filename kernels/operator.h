// What an operator gives to the rest of the system.
#ifndef TENSORD_KERNELS_OPERATOR_H_
#define TENSORD_KERNELS_OPERATOR_H_

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "core/operator_description.h"
#include "core/status.h"
#include "core/tensor_info.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/plan.h"
#include "kernels/opencl/plan.h"

namespace tensord {

// One use of an operator. The attributes have been checked against its description, and their
// defaults filled in.
struct Call {
  // Null if absent.
  template <typename T>
  const T* Find(std::string_view name) const {
    const auto found = attributes.find(name);
    return found == attributes.end() ? nullptr : &std::get<T>(found->second);
  }
  // For an attribute that is required or has a default.
  template <typename T>
  const T& Get(std::string_view name) const {
    return std::get<T>(attributes.find(name)->second);
  }

  const Attributes& attributes;
  std::span<const TensorInfo> inputs;
  std::span<const TensorInfo> outputs;  // Empty for `infer`.
};

// All three functions are pure. The planners get only calls that `infer` accepted, with outputs
// that match its answer in all but placement.
struct Operator {
  OperatorDescription description;
  // The shape rule: validates, and returns dense outputs.
  std::function<StatusOr<std::vector<TensorInfo>>(const Call&)> infer;
  // With an empty IsaSet, this gives the scalar reference.
  std::function<CpuPlan(const Call&, IsaSet)> plan_cpu;
  // Offsets and strides are multiples of the element type's size. Unimplemented if no OpenCL
  // kernel serves the call.
  std::function<StatusOr<GpuPlan>(const Call&, const GpuLimits&)> plan_gpu;
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_OPERATOR_H_
