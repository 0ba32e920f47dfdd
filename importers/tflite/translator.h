// Translator walks a subgraph of a TFLite file and has each operator's converter add its nodes.
//
// TFLite's images are [N, H, W, C], and tensord's layers take [N, C, H, W]. A tensor stays in the
// order in which it was made until a reader needs the other, so a network has transposes only at
// its ends. A quantized operator becomes its float form between dequantize and quantize, which the
// daemon fuses.
//
// The importer makes one, on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_TFLITE_TRANSLATOR_H_
#define TENSORD_IMPORTERS_TFLITE_TRANSLATOR_H_

#include <map>
#include <string>

#include "importers/tflite/tensors.h"

namespace tensord::importer::tflite {

// A tensor's value. Only one of rank 4 can have its channels first.
struct Operand {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Operand(Value of = nullptr, bool is_channels_first = false)
      : value(of), channels_first(is_channels_first) {}

  Value value;
  bool channels_first;
};
using Operands = std::vector<Operand>;

class Translator {
 public:
  // All three must outlive this.
  Translator(const schema::Model& model, const Bytes& file, Builder& builder)
      : model_(model), builder_(builder), reader_(model, file, builder) {}

  // The outputs of a subgraph, as they are stored. Problems go to the builder.
  Values Translate(int subgraph, const Values& inputs);

 private:
  friend class Node;

  // What has been made of one tensor.
  struct Forms {
    const schema::Tensor* tensor;
    Operand stored;
    Value made[2][2] = {};  // By whether it is real, and whether its channels come first.
  };
  struct Scope {
    const schema::SubGraph& graph;
    std::map<int64_t, Forms> tensors = {};
  };

  void Convert(const schema::Operator& op, Scope& scope);
  // Null, with an error reported, if there is no such tensor.
  const schema::Tensor* TensorAt(const Scope& scope, int64_t index);
  // Quantizes a real result, if the tensor is quantized.
  void Define(Scope& scope, int64_t index, Operand result);
  Forms& Find(Scope& scope, int64_t index);
  Value FormOf(Forms& forms, bool is_real, bool channels_first);
  // `op` is quantize or dequantize.
  Value Scale(const char* op, const schema::Tensor& tensor, Operand x);

  const schema::Model& model_;
  Builder& builder_;
  TensorReader reader_;
  int depth_ = 0;
  int64_t operands_ = 0;  // Of all the operators so far.
};

// Where an axis of [N, H, W, C] is in [N, C, H, W].
int64_t ChannelsFirstAxis(int64_t axis);

}  // namespace tensord::importer::tflite

#endif  // TENSORD_IMPORTERS_TFLITE_TRANSLATOR_H_
