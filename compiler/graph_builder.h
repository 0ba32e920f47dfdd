// GraphBuilder holds a program whose shapes are known, while the compiler builds and rewrites it.
// Compile adds the nodes, the fusion passes replace them, and Lower gives the LoweredGraph. An
// instance belongs to the one thread that compiles.
#ifndef TENSORD_COMPILER_GRAPH_BUILDER_H_
#define TENSORD_COMPILER_GRAPH_BUILDER_H_

#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "compiler/lowered_graph.h"
#include "kernels/base/operator.h"
#include "kernels/base/weights.h"

namespace tensord {

// Values are numbered as they are added, and each is written once. A node whose inputs are all
// constants is folded when it is added, as far as a budget allows: it runs at once, and its outputs
// are constants. But a dequantize of 8-bit weights waits for FoldDeferred, so that quantization
// fusion can use the weights as they are.
//
// A constant "varies" if it follows from shapes, so that it may be another for other inputs. The
// builder remembers how each was made, and which of them a pass has read; from that,
// fused_program.h makes the passes' work serve other shapes.
class GraphBuilder {
 public:
  explicit GraphBuilder(IsaSet isa, Weights weights = {})
      : isa_(isa), weights_(std::move(weights)) {}

  // Building. Add all the inputs first, each with its lowest byte at 0, and call SetOutputs last.
  int AddInput(const TensorInfo& info);
  int AddConstant(const TensorInfo& info, ConstantPtr constant);
  // A constant that varies, with a copy of these bytes.
  StatusOr<int> AddBound(const TensorInfo& info, std::string_view bytes);
  // Names the nodes that are added from now on.
  void SetNodeName(std::string name) { node_name_ = std::move(name); }
  // Checks the call, and returns its outputs.
  StatusOr<std::vector<int>> Add(const Operator& op, const Attributes& attributes,
                                 const std::vector<int>& inputs);
  // The same, with the node's computed attributes. Its outputs are ignored.
  StatusOr<std::vector<int>> Add(Node node);
  // The same for a node that has been through a builder, whose attributes and types are settled.
  // Only a small result is folded.
  StatusOr<std::vector<int>> AddAgain(Node node);
  // Add, for an operator of one output.
  StatusOr<int> AddOne(std::string_view op, const Attributes& attributes,
                       const std::vector<int>& inputs);
  // Folds the nodes that have waited, and those that follow from them.
  void FoldDeferred();
  // For a value that the plan depends on: folds all that it follows from, even large results, as
  // far as the budget allows. Returns whether it is now a constant.
  bool FoldFor(int value);
  // Makes `values` the graph's outputs, with the strides of `placed`, and drops the nodes that no
  // output needs.
  void SetOutputs(const std::vector<int>& values, const std::vector<TensorInfo>& placed);

  IsaSet isa() const { return isa_; }
  const TensorInfo& info(int value) const { return values_[value].info; }
  const Constant* constant(int value) const { return values_[value].constant.get(); }
  // The values of a constant in row-major order, unless it has more than `most`.
  template <typename Number = double>
  std::optional<std::vector<Number>> Numbers(int value, int64_t most) const;
  // The same, for a caller that would read it anew for other shapes.
  template <typename Number>
  std::optional<std::vector<Number>> Peek(int value, int64_t most) const;
  // How many times nodes read the value. Being an output of the program counts as one more.
  int uses(int value) const { return values_[value].uses; }
  // Null for an input or a constant.
  const Node* Producer(int value) const;
  // The producer, if it is a call of `op` and the value has one use; or else null.
  const Node* Absorbable(int value, std::string_view op) const;

  // Rewriting. A pass replaces the last node of a pattern, and the nodes that fed only that one are
  // removed. Pointers to nodes stay valid, but a removed node has a null `op`.
  std::vector<const Node*> nodes() const;
  // Puts a call of `op` in the place of `last`. Returns false, and changes nothing, unless the call
  // is valid and gives outputs like those of `last`. Its inputs must be constants, or have been
  // made before `last`.
  bool Replace(const Node& last, const Operator& op, const Attributes& attributes,
               const std::vector<int>& inputs);
  bool Replace(const Node& last, std::string_view op, const Attributes& attributes,
               const std::vector<int>& inputs);
  // For a pass that adds nodes or changes types: builds the graph anew, with a call of `rule` for
  // each node. The node's inputs are values of the new graph, and its outputs are the old ones. The
  // rule adds what takes its place, and returns the new outputs. If it fails, or those are not like
  // the old ones, the node is kept. Nodes that nothing reads are dropped at the end.
  void Rebuild(const std::function<StatusOr<std::vector<int>>(const Node&)>& rule);
  // New constants. Each fails if the folding budget or the user's weight quota is spent; the pass
  // must then leave the graph as it is.
  StatusOr<int> Fold(std::string_view op, const Attributes& attributes,
                     const std::vector<int>& constants);
  StatusOr<int> AddNumbers(DType dtype, const Shape& shape, const Floats& values);
  // Charges the folding budget for a pass's own work on this many bytes. False if too little is
  // left.
  bool Spend(int64_t bytes);

  // A pass calls these when what it makes holds only for the present numbers of a node's computed
  // attributes, or only for the present shapes.
  void Guard(const Node& node) const;
  void Guard(int value) const;
  void Specialize() { is_specialized_ = true; }

  bool is_specialized() const { return is_specialized_; }
  bool varies(int value) const { return values_[value].varies; }
  // The constants that vary, and must not for the graph to be right.
  const std::set<int>& guards() const { return guards_; }
  const std::vector<int>& outputs() const { return outputs_; }
  const ConstantPtr& shared_constant(int value) const { return values_[value].constant; }
  // The value that has taken this one's place in a Rebuild, or else itself.
  int Current(int value) const;
  // The node that makes a current value, even if it has been folded or removed. Nothing for an
  // input, a bound value or a constant that does not vary.
  std::optional<Node> Definition(int value) const;

  // The nodes as they stand. Temporaries are row-major, and there are no views. The builder is then
  // spent.
  LoweredGraph Lower();

 private:
  struct Value {
    TensorInfo info;
    ConstantPtr constant = {};
    int producer = -1;
    int uses = 0;
    bool varies = false;
    // Its node, which keeps all but its operator once it is folded or removed, and that operator.
    int definition = -1;
    const Operator* op = nullptr;
    int renamed = -1;
  };

  // Resolves the attributes, and applies the shape rule.
  StatusOr<std::vector<TensorInfo>> Infer(Node& node) const;
  StatusOr<std::vector<TensorInfo>> InferResolved(const Node& node) const;
  StatusOr<std::vector<int>> AddOrFold(Node node, int64_t most_bytes);
  // Makes the outputs of nodes_[index] the constants that it was folded to.
  void NoteFolded(size_t index, std::vector<Value> folded);
  std::vector<int> AddFolded(Node node, std::vector<Value> folded);
  bool Varies(const Node& node) const;
  // Puts before a node the casts that its operator implies.
  Status CastInputs(Node& node);
  // Folds a node: returns its outputs as constants, or an error if it must be left to a run.
  StatusOr<std::vector<Value>> Evaluate(const Node& node, const std::vector<TensorInfo>& outputs,
                                        int64_t most_bytes = INT64_MAX, bool may_grow = false);
  bool FoldNode(size_t index, bool may_grow);
  std::vector<int> AddCheckedNode(Node node, std::vector<TensorInfo> outputs);
  // Drops one use of each value, and removes the nodes whose outputs are then unused.
  void Release(std::vector<int> values);

  const IsaSet isa_;
  const Weights weights_;
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::string node_name_;
  int num_inputs_ = 0;
  std::vector<int> outputs_;
  mutable std::set<int> guards_;
  bool is_specialized_ = false;
  std::optional<size_t> first_deferred_;  // An index of nodes_.
  // Folding uses one thread and cannot be cancelled, so it may take only about as long as loading
  // the weights.
  int64_t fold_bytes_left_ = int64_t{64} << 20;
};

}  // namespace tensord

#endif  // TENSORD_COMPILER_GRAPH_BUILDER_H_
