// Node is one operator of a TFLite file as its converter sees it. Translator makes one for each, on
// the thread that loads the model. Nothing here fails: a problem goes to the builder, and an
// unknown value stands in.
#ifndef TENSORD_IMPORTERS_TFLITE_NODE_H_
#define TENSORD_IMPORTERS_TFLITE_NODE_H_

#include <span>
#include <string>

#include "importers/tflite/translator.h"

namespace tensord::importer::tflite {

class Node {
 public:
  Node(Translator& translator, Translator::Scope& scope, const schema::Operator& op)
      : translator_(translator), scope_(scope), op_(op), inputs_(ListOf(op.inputs())) {}

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return SizeOf(op_.outputs()); }
  bool Has(int input) const { return input < num_inputs() && inputs_[input] != -1; }

  // The numbers that an input stands for, in TFLite's order of axes or with its channels first.
  Value Real(int input, bool channels_first = false) { return Form(input, true, channels_first); }
  // The same with no dequantization, for an operator that only moves elements.
  Value Stored(int input, bool channels_first = false) {
    return Form(input, false, channels_first);
  }
  // An input of integers, as an i64 vector.
  Value List(int input);
  // Whether the input was made with its channels first.
  bool IsChannelsFirst(int input);
  bool IsOutputQuantized();
  // Whether it is of integers that stand for themselves.
  bool IsOutputInteger();
  // As the file declares it. Extents other than channels may change.
  Shape DeclaredShape(int input);
  // The real values of the weights by which input `x` is multiplied.
  Value Weights(int input, int x);
  // The real values of the bias of a product of inputs `x` and `weights`, or null if it has none.
  Value Bias(int input, int x, int weights);

  // If the file has none of this type, each field has its default.
  template <typename Options>
  const Options& options() const {
    static const flatbuffers::DetachedBuffer& defaults =
        *new flatbuffers::DetachedBuffer(EmptyTable());
    const bool is_given = op_.options_type() == schema::OptionsTraits<Options>::enum_value &&
                          op_.options() != nullptr;
    return *(is_given ? static_cast<const Options*>(op_.options())
                      : flatbuffers::GetRoot<Options>(defaults.data()));
  }
  std::span<const uint8_t> custom_options() const;

  Values Call(int subgraph, const Values& inputs) {
    return translator_.Translate(subgraph, inputs);
  }
  // Reports that the file is wrong, and returns an unknown value.
  Value Invalid(const std::string& why);

 private:
  static flatbuffers::DetachedBuffer EmptyTable();
  Value Form(int input, bool is_real, bool channels_first);

  Translator& translator_;
  Translator::Scope& scope_;
  const schema::Operator& op_;
  const Ints inputs_;
};

}  // namespace tensord::importer::tflite

#endif  // TENSORD_IMPORTERS_TFLITE_NODE_H_
