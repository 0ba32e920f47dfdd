// Validated calls that run one after another on one device.
#ifndef TENSORD_COMPILER_LOWERED_GRAPH_H_
#define TENSORD_COMPILER_LOWERED_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/files.h"
#include "core/operator_description.h"
#include "core/tensor_info.h"
#include "kernels/base/operator.h"

namespace tensord {

struct Step {
  const Operator* op;
  Attributes attributes;    // Resolved.
  std::vector<int> inputs;  // Indices of values.
  std::vector<int> outputs;
  // Empty, or for each input another description of its memory, which the step sees instead. Only
  // a value with no gaps between its elements has views.
  std::vector<std::optional<TensorInfo>> views = {};
};

struct Sequence {
  bool is_input(int value) const { return value < num_inputs; }
  bool is_temporary(int value) const {
    return value >= num_inputs + num_outputs && value < first_constant();
  }
  int first_constant() const { return static_cast<int>(values.size() - constants.size()); }
  // Null for any other value.
  const Constant* constant(int value) const {
    return value >= first_constant() ? constants[value - first_constant()].get() : nullptr;
  }

  // The inputs, the outputs, the temporaries and the constants. All but constants start at byte 0
  // of their memory, and temporaries have no gaps.
  std::vector<TensorInfo> values;
  int num_inputs = 0;
  int num_outputs = 0;
  std::vector<Step> steps;
  std::vector<ConstantPtr> constants = {};
};

// Where the memory of an input or output starts. Holding it keeps the memory mapped.
struct HostTensor {
  std::byte* data() const { return memory->data() + offset; }

  std::shared_ptr<const Mapping> memory;
  int64_t offset = 0;
};

// The Call of one step.
class StepCall {
 public:
  // `values` describes the sequence's values as they lie on the device.
  StepCall(const Sequence& sequence, const Step& step, const std::vector<TensorInfo>& values);

  // Valid while this lives.
  Call call(const Weights& weights = {}) const {
    return {step_.attributes, inputs_, outputs_, sources_, weights};
  }

 private:
  const Step& step_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<Call::Source> sources_;
};

// Offsets in one block for a sequence's temporaries and its steps' scratch, shared by lifetime.
struct WorkLayout {
  WorkLayout() = default;
  WorkLayout(const Sequence& sequence, const std::vector<int64_t>& scratch_bytes);

  std::vector<int64_t> values;   // For each value; meaningful for temporaries.
  std::vector<int64_t> scratch;  // For each step.
  int64_t size = 0;
};

}  // namespace tensord

#endif  // TENSORD_COMPILER_LOWERED_GRAPH_H_
