#ifndef TENSORD_SERVER_PROGRAM_PROGRAM_H_
#define TENSORD_SERVER_PROGRAM_PROGRAM_H_

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "core/graph.h"
#include "core/status.h"
#include "kernels/sequence.h"

namespace tensord {

// A graph, checked as far as it can be without shapes. It keeps none of its author's names, so
// users can share it. Values are numbered: the inputs, then the outputs of each step in turn.
struct CheckedProgram {
  static constexpr int kMaxNodes = 16384;

  static StatusOr<CheckedProgram> FromGraph(const Graph& graph);
  // One operator as a graph of one.
  static StatusOr<CheckedProgram> FromOperator(const std::string& op, const Attributes& attributes);

  // For messages: "sum: input x" for one operator, "input 0" for a graph.
  std::string InputName(size_t index) const;
  std::string OutputName(size_t index) const;
  // Whether the output may be exactly the first input.
  bool allows_in_place() const { return steps.size() == 1 && steps[0].op->description.in_place; }

  std::string name;  // The SHA-256 of a versioned canonical form; for an operator, the form.
  std::vector<std::optional<TensorInfo>> inputs;
  std::vector<Step> steps;
  std::vector<int> outputs;
  std::chrono::microseconds batch_window{0};
  bool is_operator = false;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_PROGRAM_H_
