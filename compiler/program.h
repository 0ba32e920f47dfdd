#ifndef TENSORD_COMPILER_PROGRAM_H_
#define TENSORD_COMPILER_PROGRAM_H_

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/lowered_graph.h"
#include "core/graph.h"
#include "core/status.h"
#include "kernels/base/weights.h"

namespace tensord {

// A Node, with what can be settled only once shapes are known.
struct ProgramNode : Node {
  // Attributes that take the numbers of a value.
  std::vector<std::pair<const AttributeDescription*, int>> computed = {};
  // On a model's first node: what the model declares of the values that it was given.
  std::vector<std::pair<int, TensorInfo>> declared = {};
};

// A graph, checked as far as it can be without shapes, with published models written out in it. It
// keeps no names of values, so users can share it. Values are numbered as they are defined,
// from the inputs on.
struct CheckedProgram {
  static constexpr int kMaxNodes = 16384;

  struct Weight {
    int value;
    TensorInfo info;
    ConstantPtr constant;
  };
  // What a graph may need besides itself.
  struct Sources {
    std::function<StatusOr<ConstantPtr>(const Graph::Constant&)> load;  // Called for each, in turn.
    std::function<StatusOr<std::shared_ptr<const CheckedProgram>>(const std::string&)> find_model;
  };

  static StatusOr<CheckedProgram> FromGraph(const Graph& graph, const Sources& sources = {});
  // One operator as a graph of one, for a call that has this many inputs.
  static StatusOr<CheckedProgram> FromOperator(const std::string& op, const Attributes& attributes,
                                               size_t num_inputs = 1);

  // A graph that makes an equal program, with no published models in it. It shares the constants.
  Graph ToGraph() const;

  // For messages: "sum: input x" for one operator, "input 0" for a graph.
  std::string InputName(size_t index) const;
  std::string OutputName(size_t index) const;
  // Whether the output may be exactly an input.
  bool allows_in_place() const { return nodes.size() == 1 && nodes[0].op->description.in_place; }
  // About how much memory it takes without its constants, in nodes.
  int64_t CountNodes() const;
  int64_t CountWeightBytes() const;

  std::string name;  // The SHA-256 of a versioned canonical form; for an operator, the form.
  std::vector<std::optional<TensorInfo>> inputs;
  std::vector<Weight> weights;
  std::vector<ProgramNode> nodes;
  std::vector<int> outputs;
  std::set<std::string> models;  // The programs of the published models in it.
  int num_values = 0;
  std::chrono::microseconds batch_window{0};
  bool is_operator = false;
};

using ProgramPtr = std::shared_ptr<const CheckedProgram>;

// For messages: "node NAME", or "node 3" for one that has no name.
std::string NodeLabel(size_t index, const std::string& name);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PROGRAM_H_
