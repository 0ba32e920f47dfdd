// Operator is the interface between an operator and the rest of the system: its description, its
// shape rule, and a planner for each device. Each family in kernels/ fills these in, and
// kernels/registry lists them. The compiler and the backends call the functions with an OpContext,
// from several threads at once: those of requests, and those of the OpenCL worker.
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
  // Identifies a constant input's values and their order, for a key of `weights`. Calling it marks
  // the input as packed: the plan promises to read its own packed copy and seldom or never the
  // input itself, which may then be paged out.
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
  // How layout assignment orders the axes of the outputs that are temporaries.
  enum class Order : uint8_t {
    kAny,           // Row-major, unless a reader wants otherwise.
    kAsInput,       // The axes lie in memory as those of its largest input of the same rank.
    kChannelsLast,  // Axis 1 is innermost, and the first input should be so too.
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
  // Optional: describes an output as a strided view of the first input's memory, if it can be one.
  // The compiler may then drop the node, so that no kernel runs.
  std::function<std::optional<TensorInfo>(const OpContext&, int output)> view = {};
  // False if the outputs follow from the inputs' types and shapes alone. The compiler then folds
  // them into constants, by running the CPU plan with null inputs.
  bool reads_inputs = true;
  // Set by an element-wise operator: what it computes, so that element-wise fusion can join it to
  // its neighbours.
  std::function<expr::Expr(const OpContext&)> expr = {};
  // Whether each run may give other outputs, so that the compiler must not fold it.
  bool is_random = false;
  // Whether the output is the first input with some elements changed. The two may then be the same
  // memory, and the rest is not copied.
  bool updates_input = false;
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_OPERATOR_H_
