// CheckedProgram is the compiler's input: a client's Graph, or a single operator call, checked as
// far as it can be without shapes, and with published models inlined. The daemon makes one on the
// thread of the request. It then never changes, so the program cache and the model registry share
// it between threads, and Compile reads it for each new set of shapes.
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

// The nodes of control flow, which core/graph.h describes.
enum class Control : uint8_t { kNone, kIf, kElse, kEndIf, kLoop, kEndLoop };

struct Block;

// A Node, with what can be settled only once shapes are known.
struct ProgramNode : Node {
  // Values, and the type and shape that each must have. An inlined model's first node carries the
  // model's declarations of its inputs.
  std::vector<std::pair<int, TensorInfo>> declared = {};
  Control control = Control::kNone;
  // For a node that opens a block: how many nodes later comes the one that closes it.
  int block_length = 0;
};

// It keeps no names of values, so users can share it. Values are numbered as they are defined, from
// the inputs on.
struct CheckedProgram {
  static constexpr int kMaxNodes = 16384;
  static constexpr int kMaxDepth = 32;  // Of blocks.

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
  // Whether the program may run in place, with the output in the same bytes as an input.
  bool allows_in_place() const { return nodes.size() == 1 && nodes[0].op->description.in_place; }
  // About how much memory it takes without its constants, in nodes.
  int64_t CountNodes() const;
  int64_t CountWeightBytes() const;

  std::string name;  // The SHA-256 of a versioned canonical form; for an operator, the form.
  std::vector<std::optional<TensorInfo>> inputs;
  // For a segment (control_flow.h): the values whose numbers are given when it is planned.
  std::vector<int> bound;
  std::vector<Weight> weights;
  std::vector<ProgramNode> nodes;
  std::vector<int> outputs;
  std::set<std::string> models;  // The programs of the published models in it.
  int num_values = 0;
  std::chrono::microseconds batch_window{0};
  bool is_operator = false;
  // Set if some of its shapes or branches depend on data. It then runs segment by segment.
  std::shared_ptr<const Block> flow;
  std::string whole;  // The name of the program of which it is a segment, or else its own.
  std::string label;  // Graph::name, cut short and printable.
};

using ProgramPtr = std::shared_ptr<const CheckedProgram>;

// For messages: "node NAME", or "node 3" for one that has no name.
std::string NodeLabel(size_t index, const std::string& name);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PROGRAM_H_
