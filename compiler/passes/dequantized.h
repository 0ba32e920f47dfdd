// Recognizes the float values of a graph that stand for 8-bit ones. Quantization fusion uses it, on
// the thread that compiles.
#ifndef TENSORD_COMPILER_PASSES_DEQUANTIZED_H_
#define TENSORD_COMPILER_PASSES_DEQUANTIZED_H_

#include <optional>
#include <unordered_map>

#include "compiler/graph_builder.h"

namespace tensord {

// The constant parameters of a quantize or a dequantize between f32 and 8 bits.
struct Scaling {
  // `node` is either.
  static std::optional<Scaling> Of(const GraphBuilder& builder, const Node& node);

  bool is_per_tensor() const { return scales.size() == 1 && zero_points.size() == 1; }

  DType dtype;
  Floats scales;  // Positive and finite.
  Ints zero_points;
  int axis;  // Along which they vary, if they do.
};

// The result of such a dequantize.
struct Dequantized : Scaling {
  static std::optional<Dequantized> Of(const GraphBuilder& builder, int value);
  static std::optional<Dequantized> PerTensor(const GraphBuilder& builder, int value);

  int levels() const { return node->inputs[0]; }

  const Node* node;
};

// Finds values that are element-wise functions of one 8-bit tensor, and tabulates them.
class Tabulator {
 public:
  struct Table {
    int levels;   // The tensor.
    int entries;  // A constant with the function's value for each of a byte's 256.
  };

  explicit Tabulator(GraphBuilder& builder) : builder_(builder) {}

  // For the result that `node` would have. It need not be in the graph.
  std::optional<Table> Apply(const Node& node, int depth = 0);
  // The table's function of its tensor: a lookup, or that very tensor.
  StatusOr<int> Add(const Table& table);

 private:
  std::optional<Table> Of(int value, int depth);

  GraphBuilder& builder_;
  std::unordered_map<int, std::optional<Table>> known_;
};

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_DEQUANTIZED_H_
