// GraphBuilder holds a program whose shapes are known, while the compiler builds and rewrites it.
// Compile adds the nodes, the fusion passes replace them, and Lower gives the LoweredGraph. An
// instance belongs to the one thread that compiles.
#ifndef TENSORD_COMPILER_GRAPH_BUILDER_H_
#define TENSORD_COMPILER_GRAPH_BUILDER_H_

#include <deque>
#include <functional>
#include <optional>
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
class GraphBuilder {
 public:
  explicit GraphBuilder(IsaSet isa, Weights weights = {})
      : isa_(isa), weights_(std::move(weights)) {}

  // Building. Add all the inputs first, each with its lowest byte at 0, and call SetOutputs last.
  int AddInput(const TensorInfo& info);
  int AddConstant(const TensorInfo& info, ConstantPtr constant);
  // Names the nodes that are added from now on.
  void SetNodeName(std::string name) { node_name_ = std::move(name); }
  // Checks the call, and returns its outputs.
  StatusOr<std::vector<int>> Add(const Operator& op, const Attributes& attributes,
                                 const std::vector<int>& inputs);
  // The same, for an operator of one output.
  StatusOr<int> AddOne(std::string_view op, const Attributes& attributes,
                       const std::vector<int>& inputs);
  // Folds the nodes that have waited, and those that follow from them.
  void FoldDeferred();
  // Makes `values` the graph's outputs, with the strides of `placed`, and drops the nodes that no
  // output needs.
  void SetOutputs(const std::vector<int>& values, const std::vector<TensorInfo>& placed);

  IsaSet isa() const { return isa_; }
  const TensorInfo& info(int value) const { return values_[value].info; }
  const Constant* constant(int value) const { return values_[value].constant.get(); }
  // The values of a constant in row-major order, unless it has more than `most`.
  template <typename Number = double>
  std::optional<std::vector<Number>> Numbers(int value, int64_t most) const;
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

  // The nodes as they stand. Temporaries are row-major, and there are no views.
  LoweredGraph Lower() const;

 private:
  struct Value {
    TensorInfo info;
    ConstantPtr constant = {};
    int producer = -1;
    int uses = 0;
  };

  StatusOr<std::vector<TensorInfo>> Infer(Node& node) const;
  // Puts before a node the casts that its operator implies.
  Status CastInputs(Node& node);
  // Folds a node: returns its outputs as constants, or an error if it must be left to a run.
  StatusOr<std::vector<Value>> Evaluate(const Node& node, const std::vector<TensorInfo>& outputs);
  std::vector<int> AddCheckedNode(Node node, const std::vector<TensorInfo>& outputs);
  // Drops one use of each value, and removes the nodes whose outputs are then unused.
  void Release(std::vector<int> values);

  const IsaSet isa_;
  const Weights weights_;
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::string node_name_;
  int num_inputs_ = 0;
  std::vector<int> outputs_;
  std::optional<size_t> first_deferred_;  // An index of nodes_.
  // Folding uses one thread and cannot be cancelled, so it may take only about as long as loading
  // the weights.
  int64_t fold_bytes_left_ = int64_t{64} << 20;
};

}  // namespace tensord

#endif  // TENSORD_COMPILER_GRAPH_BUILDER_H_
