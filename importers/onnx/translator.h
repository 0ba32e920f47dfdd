// Translator walks an ONNX graph and calls the converter of each node. It inlines the model's
// functions, and the branch that an If takes if that is known at load time. Problems go to
// the Builder. importer.cc makes one for each import, on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_ONNX_TRANSLATOR_H_
#define TENSORD_IMPORTERS_ONNX_TRANSLATOR_H_

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>

#include "importers/common/builder.h"
#include "importers/onnx/importer.h"
#include "importers/onnx/node.h"
#include "importers/onnx/tensors.h"

namespace tensord::importer {

// What names mean in one graph, or in one call of a function. The keys point into the model.
struct Scope {
  const Scope* outer = nullptr;
  std::map<std::string_view, Value> values = {};
  AttributeMap arguments = {};  // Of the enclosing call.
  int64_t opset = 0;
  int depth = 0;
};

class Translator {
 public:
  Translator(ModelFile& file, const Target& target, Builder& builder);

  // The scope of the main graph, with its initializers.
  Scope MainScope();
  // Translates the nodes of a graph whose inputs are in `scope`, and returns its outputs.
  Values Translate(const onnx::GraphProto& graph, Scope& scope);

 private:
  using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
  struct Function {
    const onnx::FunctionProto* proto = nullptr;
    std::deque<onnx::AttributeProto> defaults;
    bool is_active = false;
    bool was_surveyed = false;
  };

  // Charges `work` to the import's budget. Once that is spent, reports it and returns false.
  bool Spend(int64_t work);
  void AddInitializers(const onnx::GraphProto& graph, Scope& scope);
  Value Lookup(const std::string& name, const Scope& scope);
  Function* FindFunction(const onnx::NodeProto& node);
  void TranslateNodes(const Nodes& nodes, Scope& scope);
  // These return the node's outputs, or none if it is refused.
  Values TranslateNode(const onnx::NodeProto& node, const Scope& scope);
  Values Call(Function& function, const Values& inputs, AttributeMap arguments,
              const Scope& caller);
  // The outputs of a branch or a loop's body.
  Values Enter(const onnx::GraphProto& graph, const Values& inputs, const Scope& outer);
  // The value of an If's condition, if it can be known at load time. The other branch need not be
  // supported then.
  std::optional<bool> Decide(Value condition);
  // For a node that is not translated: reports its operator if that is unsupported, and likewise
  // those in its subgraphs or its function, so that the error lists them all.
  void Survey(const onnx::NodeProto& node, int depth);

  const onnx::ModelProto& model_;
  const Target& target_;
  Builder& builder_;
  TensorReader tensors_;
  // By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, Function> functions_;
  int64_t work_left_;
  int decisions_left_;
};

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_TRANSLATOR_H_
