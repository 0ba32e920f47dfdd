#include "compiler/passes/elementwise_fusion.h"

#include <algorithm>
#include <utility>

#include "kernels/elementwise/fused_operator.h"

namespace tensord {
namespace {

using expr::Expr;
using expr::ExprNode;
using expr::Opcode;

// An expression, and the values that are its inputs.
struct FusedExpr {
  Expr expr;
  std::vector<int> inputs;
};

bool IsElementwise(const Node* node) {
  return node != nullptr && node->op != nullptr && node->op->expr;
}

FusedExpr FusedExprOf(const GraphBuilder& builder, const Node& node) {
  std::vector<TensorInfo> inputs;
  inputs.reserve(node.inputs.size());
  for (const int value : node.inputs) inputs.push_back(builder.info(value));
  return {node.op->expr({node.attributes, inputs}), node.inputs};
}

// Joins expressions, each of which may read the result of the one before. Each input is loaded
// once, just before it is first needed, which spares registers.
class Joiner {
 public:
  // `value` is the builder's value that `part` computes. Fails if `part` reads the result of the
  // part before with a shift, that is, broadcast along other axes.
  bool Append(const FusedExpr& part, int value) {
    std::vector<int> places;  // For each of the part's nodes, its index in the joined Expr.
    for (ExprNode expr_node : part.expr.nodes) {
      if (expr_node.code == Opcode::kInput) {
        if (expr_node.shift != 0 && part.inputs[expr_node.input] == computed_) return false;
        places.push_back(-1);
        continue;
      }
      for (int& arg : expr_node.args) {
        if (arg >= 0) arg = places[arg] >= 0 ? places[arg] : Load(part, part.expr.nodes[arg]);
      }
      fused_.expr.nodes.push_back(expr_node);
      places.push_back(fused_.expr.last());
    }
    computed_ = value;
    known_.push_back({value, 0, fused_.expr.last()});
    return true;
  }

  FusedExpr Finish() && { return std::move(fused_); }

 private:
  struct Known {
    int value;
    int shift;
    int expr_node;
  };

  int Find(int value, int shift) const {
    const auto found = std::ranges::find_if(
        known_, [&](const Known& known) { return known.value == value && known.shift == shift; });
    return found == known_.end() ? -1 : found->expr_node;
  }

  int Load(const FusedExpr& part, const ExprNode& input) {
    const int value = part.inputs[input.input];
    if (const int expr_node = Find(value, input.shift); expr_node >= 0) return expr_node;
    const int number = static_cast<int>(fused_.inputs.size());
    fused_.inputs.push_back(value);
    known_.push_back({value, input.shift, fused_.expr.Input(number, input.dtype, input.shift)});
    return known_.back().expr_node;
  }

  FusedExpr fused_;
  int computed_ = -1;  // The value that the part before computes.
  std::vector<Known> known_;
};

// Fuses producers into `last`, working backward. An expression's size is bounded, and so is the
// time that this takes.
void FuseInto(GraphBuilder& builder, const Node& last) {
  FusedExpr best = FusedExprOf(builder, last);
  const TensorInfo& output = builder.info(last.outputs[0]);
  std::vector<int> reads = last.inputs;  // What the fused nodes read, once for each use.
  bool grew = false;
  // Values are visited latest first, so it is known by then whether all of a value's readers are
  // fused.
  for (int value = last.outputs[0];;) {
    int next = -1;
    for (const int input : best.inputs) next = input < value ? std::max(next, input) : next;
    if ((value = next) < 0) break;
    // A smaller value would be computed again for each position that it is broadcast to.
    const Node* producer = builder.Producer(value);
    if (!IsElementwise(producer) || std::ranges::count(reads, value) != builder.uses(value) ||
        builder.info(value).num_values() != output.num_values()) {
      continue;
    }
    Joiner joiner;
    if (!joiner.Append(FusedExprOf(builder, *producer), value) || !joiner.Append(best, -1))
      continue;
    FusedExpr joined = std::move(joiner).Finish();
    if (!Fits(joined.expr)) continue;
    best = std::move(joined);
    reads.insert(reads.end(), producer->inputs.begin(), producer->inputs.end());
    grew = true;
  }
  if (grew)
    builder.Replace(last, expr::FusedOperator(), FusedAttributes(best.expr, output), best.inputs);
}

}  // namespace

void FuseElementwise(GraphBuilder& builder) {
  std::vector<const Node*> nodes = builder.nodes();
  std::ranges::reverse(nodes);
  for (const Node* node : nodes) {
    if (IsElementwise(node)) FuseInto(builder, *node);
  }
}

}  // namespace tensord
