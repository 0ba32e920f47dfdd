// Node is one node of an ONNX model as a converter sees it: its inputs and typed attributes. It
// remembers what was read, so that no attribute or input can be ignored by accident. Translator
// makes one for each call of a converter, on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_ONNX_NODE_H_
#define TENSORD_IMPORTERS_ONNX_NODE_H_

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "importers/common/builder.h"

namespace onnx {
class AttributeProto;
class GraphProto;
}  // namespace onnx

namespace tensord::importer {

class TensorReader;

using AttributeMap = std::map<std::string_view, const onnx::AttributeProto*>;

// An input or attribute that is required but absent, or has the wrong type, is reported to the
// builder, and a harmless stand-in is returned, so converters need no error handling.
class Node {
 public:
  // Translates a subgraph with these inputs, and returns its outputs.
  using Caller = std::function<Values(const onnx::GraphProto&, const Values&)>;

  // `label` names the node in messages.
  Node(Builder& builder, TensorReader& tensors, std::string label, int64_t opset, Values inputs,
       int num_outputs, AttributeMap attributes, Caller caller = {});

  int64_t opset() const { return opset_; }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return num_outputs_; }

  Value Input(int index);
  // Null if it is absent.
  Value Optional(int index);
  // At least one.
  Values AllInputs();
  // The input if it is given, else a constant from the list attribute that older opsets have for
  // it, else null.
  Value InputOrList(int index, std::string_view attribute);

  bool Has(std::string_view name) const { return attributes_.contains(name); }
  // With no `otherwise`, the attribute is required.
  int64_t Int(std::string_view name, std::optional<int64_t> otherwise = {});
  bool Flag(std::string_view name, bool otherwise = false) { return Int(name, otherwise) != 0; }
  double Float(std::string_view name, double otherwise);
  std::string String(std::string_view name, const char* otherwise);
  // The same, refused unless it is one of `supported`. The first is the default.
  std::string Choice(std::string_view name, std::initializer_list<const char*> supported);
  std::optional<Ints> List(std::string_view name);
  std::vector<std::string> Strings(std::string_view name);
  // Adds the nodes of a graph, which is required, and returns its outputs.
  Values Call(std::string_view name, const Values& inputs);
  // The extents that a graph declares for an output, with 0 for an open one.
  Ints DeclaredResult(std::string_view name, int index);
  // An element type. 0 counts as absent.
  DType Type(std::string_view name, std::optional<DType> otherwise = {});
  // A tensor, a number or a list of numbers as a constant, or null.
  Value Constant(std::string_view name);
  // For attributes that cannot change the result.
  void Ignore(std::initializer_list<std::string_view> names);
  void IgnoreAll();

  // A node of another opset with just this input, and the attributes that have not been read.
  Node WithInput(Value input, int64_t opset) const;

  // Reports a mistake in the model, and returns a stand-in.
  Value Invalid(const std::string& what);
  // Refuses the attributes and inputs that were not read.
  void RefuseUnread();

 private:
  const onnx::AttributeProto* Find(std::string_view name, int type);

  Builder& builder_;
  TensorReader& tensors_;
  const std::string label_;
  const int64_t opset_;
  const Values inputs_;
  const int num_outputs_;
  const AttributeMap attributes_;
  const Caller caller_;
  std::vector<bool> input_was_read_;
  std::set<const onnx::AttributeProto*> read_;
};

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_NODE_H_
