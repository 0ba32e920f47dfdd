// What an operator gives to the rest of the system.
#ifndef TENSORD_KERNELS_BASE_OPERATOR_H_
#define TENSORD_KERNELS_BASE_OPERATOR_H_

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/operator_description.h"
#include "core/status.h"
#include "core/tensor_info.h"
#include "kernels/base/cpu_plan.h"
#include "kernels/base/gpu_plan.h"
#include "kernels/base/isa.h"
#include "kernels/base/weights.h"

namespace tensord {

namespace expr {
struct Expr;
}

// One use of an operator. The attributes have been checked against its description, and their
// defaults filled in.
struct OpContext {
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

  // The memory of an input that is a constant, or else null. A run's operand points to the same.
  const Constant* constant(size_t input) const {
    return input < sources.size() ? sources[input].constant : nullptr;
  }
  // Whether an input is a constant or a temporary: no client can change it, and kSlackBytes may be
  // read past its end.
  bool is_private(size_t input) const {
    return input < sources.size() && sources[input].is_private;
  }
  // Names a constant input's values and their order, for a key of `weights`. The input then counts
  // as packed: the plan reads what it has made from it, and seldom or never the input itself.
  std::string ConstantKey(size_t input) const;

  struct Source {
    const Constant* constant = nullptr;
    bool is_private = false;
    mutable bool packed = false;
  };

  const Attributes& attributes;
  std::span<const TensorInfo> inputs;
  // The rest are for the planners.
  std::span<const TensorInfo> outputs;
  std::span<const Source> sources = {};
  Weights weights = {};  // Where a CPU plan keeps what it packs.
};

// A string attribute whose first choice is the default.
inline AttributeDescription Choice(std::string name, std::string help,
                                   const std::vector<std::string>& choices) {
  return {.name = std::move(name),
          .type = AttributeType::kString,
          .help = std::move(help),
          .default_value = choices[0],
          .choices = choices};
}

// A shape rule's answer.
using Outputs = StatusOr<std::vector<TensorInfo>>;

// All the functions are pure. The planners get only calls that `infer` accepted, with outputs that
// match its answer in all but placement. Inputs and outputs may have any strides.
struct Operator {
  // How a program lays out the outputs that are its temporaries.
  enum class Order : uint8_t {
    kAny,           // Row-major, unless a reader wants otherwise.
    kAsInput,       // The axes lie in memory as those of its largest input of the same rank.
    kChannelsLast,  // Axis 1 is innermost. It wants its first input so too.
  };

  OperatorDescription description;
  // The shape rule: validates, and returns dense outputs.
  std::function<Outputs(const OpContext&)> infer;
  // With an empty IsaSet, this gives the scalar reference.
  std::function<CpuPlan(const OpContext&, IsaSet)> plan_cpu;
  // Offsets and strides are multiples of the element type's size. Unimplemented if no OpenCL
  // kernel serves the call.
  std::function<StatusOr<GpuPlan>(const OpContext&, const GpuLimits&)> plan_gpu =
      [](const OpContext&, const GpuLimits&) -> StatusOr<GpuPlan> {
    return Status(StatusCode::kUnimplemented, "it runs only on the CPU");
  };
  Order order = Order::kAny;
  // Optional: an output as a description of the first input's memory, if strides can say that. A
  // program then runs no kernel for the step.
  std::function<std::optional<TensorInfo>(const OpContext&, int output)> view = {};
  // False if the outputs follow from the inputs' descriptions. They are then made while planning,
  // by the CPU plan, with null inputs.
  bool reads_inputs = true;
  // Set by an element-wise operator, so that chains of them can be fused.
  std::function<expr::Expr(const OpContext&)> expr = {};
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_OPERATOR_H_
