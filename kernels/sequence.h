// Validated calls that run one after another on one device.
#ifndef TENSORD_KERNELS_SEQUENCE_H_
#define TENSORD_KERNELS_SEQUENCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/files.h"
#include "core/operator_description.h"
#include "core/tensor_info.h"
#include "kernels/operator.h"

namespace tensord {

struct Step {
  const Operator* op;
  Attributes attributes;    // Resolved.
  std::vector<int> inputs;  // Indices of values.
  std::vector<int> outputs;
};

struct Sequence {
  bool is_input(int value) const { return value < num_inputs; }
  bool is_temporary(int value) const { return value >= num_inputs + num_outputs; }

  // The inputs, then the outputs, then dense temporaries. Each starts at byte 0 of its memory.
  std::vector<TensorInfo> values;
  int num_inputs = 0;
  int num_outputs = 0;
  std::vector<Step> steps;
};

// Where the memory of an input or output starts. Holding it keeps the memory mapped.
struct HostTensor {
  std::byte* data() const { return memory->data() + offset; }

  std::shared_ptr<const Mapping> memory;
  int64_t offset = 0;
};

// Returns plan(call) for a step whose values are described by `values`.
template <typename Plan>
auto WithCall(const Step& step, const std::vector<TensorInfo>& values, Plan plan) {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  for (const int value : step.inputs) inputs.push_back(values[value]);
  for (const int value : step.outputs) outputs.push_back(values[value]);
  return plan(Call{step.attributes, inputs, outputs});
}

// Offsets in one block for a sequence's temporaries and its steps' scratch, shared by lifetime.
struct WorkLayout {
  WorkLayout() = default;
  WorkLayout(const Sequence& sequence, const std::vector<int64_t>& scratch_bytes);

  std::vector<int64_t> values;   // For each value; meaningful for temporaries.
  std::vector<int64_t> scratch;  // For each step.
  int64_t size = 0;
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_SEQUENCE_H_
