#include "importers/onnx/translator.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"
#include "importers/common/compose.h"
#include "importers/common/finish.h"
#include "importers/onnx/analysis.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

// How deeply function calls and branches may nest.
constexpr int kMaxDepth = 32;
// Functions that call each other can make a small file a huge graph. Work is counted in bytes that
// are looked at, and a fixed amount for each node that is read or made.
constexpr int64_t kMaxWork = int64_t{1} << 26;
constexpr int64_t kNodeWork = 256;
constexpr int64_t kNameWork = 16;
// How many conditions of Ifs the daemon may be asked to evaluate. Each costs a call.
constexpr int kMaxDecisions = 256;

// Fields that are newer than the oldest ONNX that this builds with.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

std::vector<std::string> FieldOf(const google::protobuf::MessageLite& message, int number) {
  const std::string bytes = message.SerializeAsString();
  const StatusOr<Fields> fields = SplitFields(bytes, number);
  if (!fields.ok()) return {};
  return {fields->chosen.begin(), fields->chosen.end()};
}

std::string TextOf(const google::protobuf::MessageLite& message, int number) {
  const std::vector<std::string> values = FieldOf(message, number);
  return values.empty() ? "" : values.back();
}

bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

int64_t OpsetOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports,
                int64_t otherwise) {
  for (const onnx::OperatorSetIdProto& entry : imports) {
    if (IsStandard(entry.domain())) return entry.version();
  }
  return otherwise;
}

int64_t WorkOf(const google::protobuf::RepeatedPtrField<std::string>& names) {
  int64_t work = 0;
  for (const std::string& name : names) work += kNameWork + std::ssize(name);
  return work;
}

int64_t WorkOf(const onnx::AttributeProto& attribute) {
  return kNameWork + std::ssize(attribute.name()) + std::ssize(attribute.s()) +
         8 * (int64_t{attribute.ints_size()} + attribute.floats_size());
}

const std::string& NameOf(const onnx::NodeProto& node) {
  return node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
}

const Converter* ConverterOf(const onnx::NodeProto& node) {
  return FindConverter(node.op_type(), IsStandard(node.domain()) ? "" : node.domain());
}

}  // namespace

Translator::Translator(ModelFile& file, const Target& target, Builder& builder)
    : model_(file.model()),
      target_(target),
      builder_(builder),
      tensors_(file, builder),
      work_left_(kMaxWork),
      decisions_left_(kMaxDecisions) {
  for (const onnx::FunctionProto& proto : model_.functions()) {
    Function& function =
        functions_[{proto.domain(), proto.name(), TextOf(proto, kFunctionOverloadField)}];
    function = {&proto};
    for (const std::string& bytes : FieldOf(proto, kFunctionDefaultsField)) {
      if (!function.defaults.emplace_back().ParseFromString(bytes))
        builder_.Report(InvalidArgument("the function %s is damaged", Quoted(proto.name())));
    }
  }
}

bool Translator::Spend(int64_t work) {
  work_left_ -= work;
  if (work_left_ < 0) builder_.Report({StatusCode::kUnimplemented, "a graph of this size"});
  return work_left_ >= 0;
}

Scope Translator::MainScope() {
  Scope scope = {.opset = OpsetOf(model_.opset_import(), 0)};
  if (scope.opset > kNewestOpset) {
    builder_.Note(absl::StrFormat("opset %d is newer than this library, and is read as opset %d",
                                  scope.opset, kNewestOpset));
  }
  AddInitializers(model_.graph(), scope);
  return scope;
}

void Translator::AddInitializers(const onnx::GraphProto& graph, Scope& scope) {
  builder_.set_origin("initializer");
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    if (Spend(kNodeWork + std::ssize(tensor.name())))
      scope.values[tensor.name()] = tensors_.Read(tensor);
  }
  for (const onnx::SparseTensorProto& tensor : graph.sparse_initializer()) {
    if (Spend(kNodeWork + std::ssize(tensor.values().name())))
      scope.values[tensor.values().name()] = tensors_.Read(tensor);
  }
}

Value Translator::Lookup(const std::string& name, const Scope& scope) {
  if (name.empty()) return nullptr;
  for (const Scope* within = &scope; within != nullptr; within = within->outer) {
    const auto found = within->values.find(name);
    if (found == within->values.end()) continue;
    if (found->second != nullptr) builder_.Report(found->second->error);
    return found->second;
  }
  builder_.Report(
      InvalidArgument("the value %s is used, but nothing before makes it", Quoted(name)));
  return builder_.Unknown();
}

Values Translator::Translate(const onnx::GraphProto& graph, Scope& scope) {
  TranslateNodes(graph.node(), scope);
  if (graph.output().empty()) builder_.Report(InvalidArgument("a graph has no outputs"));
  Values outputs;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    if (!Spend(kNodeWork + std::ssize(output.name()))) break;
    const Value value = Lookup(output.name(), scope);
    if (value == nullptr) builder_.Report(InvalidArgument("an output of a graph has no value"));
    outputs.push_back(value != nullptr ? value : builder_.Unknown());
  }
  return outputs;
}

void Translator::TranslateNodes(const Nodes& nodes, Scope& scope) {
  for (const onnx::NodeProto& node : nodes) {
    if (!Spend(kNodeWork + WorkOf(node.input()) + WorkOf(node.output()))) return;
    const Values outputs = TranslateNode(node, scope);
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty()) continue;
      const bool is_made = i < std::ssize(outputs);
      // An unsupported output, such as MaxPool's indices, is an error only if it is used.
      Status lack;
      if (!is_made && !outputs.empty())
        lack = Error(StatusCode::kUnimplemented, "output %d of %s", i,
                     Printable(node.op_type().substr(0, 64)));
      scope.values[node.output(i)] = is_made ? outputs[i] : builder_.Unknown(std::move(lack));
    }
  }
}

Translator::Function* Translator::FindFunction(const onnx::NodeProto& node) {
  if (functions_.empty() || ConverterOf(node) != nullptr ||
      !Spend(static_cast<int64_t>(node.ByteSizeLong()))) {
    return nullptr;
  }
  const auto found =
      functions_.find({node.domain(), node.op_type(), TextOf(node, kNodeOverloadField)});
  return found != functions_.end() ? &found->second : nullptr;
}

Values Translator::TranslateNode(const onnx::NodeProto& node, const Scope& scope) {
  const std::string& name = NameOf(node);
  builder_.set_origin(Printable(node.op_type().substr(0, 64)), name);
  Values inputs;
  for (const std::string& input : node.input()) inputs.push_back(Lookup(input, scope));
  AttributeMap attributes;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::AttributeProto* given = &attribute;
    if (!attribute.ref_attr_name().empty()) {
      const auto found = scope.arguments.find(attribute.ref_attr_name());
      given = found != scope.arguments.end() ? found->second : nullptr;
    }
    if (!Spend(WorkOf(attribute) + (given != nullptr ? WorkOf(*given) : 0))) return {};
    if (given != nullptr) attributes[attribute.name()] = given;
  }
  if (Function* function = FindFunction(node))
    return Call(*function, inputs, std::move(attributes), scope);
  const Converter* converter = ConverterOf(node);
  if (converter == nullptr) {
    Survey(node, scope.depth);
    return {};
  }

  if (scope.opset < converter->since) {
    builder_.Refuse("of opset " + std::to_string(scope.opset));
    return {};
  }
  if (node.output().empty()) return {};
  const size_t nodes_before = builder_.graph().nodes.size();
  bool has_graphs = false;
  Node view(builder_, tensors_, node.op_type() + " " + Quoted(name), scope.opset, std::move(inputs),
            node.output_size(), std::move(attributes), [&](const auto& graph, const Values& given) {
              has_graphs = true;
              Values results = Enter(graph, given, scope);
              builder_.set_origin(node.op_type(), name);
              return results;
            });
  if (converter->name == "If") {
    if (const std::optional<bool> taken = Decide(view.Input(0)))
      return view.Call(*taken ? "then_branch" : "else_branch", {});
  }
  view.Ignore({"consumed_inputs"});  // A hint of the first opsets.
  Values outputs = converter->convert(view, builder_, converter->op);
  view.RefuseUnread();
  if (!has_graphs)
    Spend(kNodeWork * static_cast<int64_t>(builder_.graph().nodes.size() - nodes_before));
  return outputs;
}

Values Translator::Call(Function& function, const Values& inputs, AttributeMap arguments,
                        const Scope& caller) {
  const onnx::FunctionProto& proto = *function.proto;
  const char* mistake = function.is_active          ? "calls itself"
                        : caller.depth >= kMaxDepth ? "lies too deep in calls and branches"
                        : std::ssize(inputs) > proto.input_size() ? "is given too many inputs"
                                                                  : nullptr;
  if (mistake != nullptr) {
    builder_.Report(InvalidArgument("the function %s %s", Quoted(proto.name()), mistake));
    return {};
  }
  if (!Spend(WorkOf(proto.input()) + WorkOf(proto.output()) + proto.opset_import_size())) return {};
  for (const onnx::AttributeProto& attribute : function.defaults) {
    if (!Spend(WorkOf(attribute))) return {};
    arguments.emplace(attribute.name(), &attribute);
  }
  Scope scope = {.arguments = std::move(arguments),
                 .opset = OpsetOf(proto.opset_import(), caller.opset),
                 .depth = caller.depth + 1};
  for (int i = 0; i < proto.input_size(); ++i)
    scope.values[proto.input(i)] = i < std::ssize(inputs) ? inputs[i] : nullptr;
  function.is_active = true;
  TranslateNodes(proto.node(), scope);
  function.is_active = false;
  Values outputs;
  for (const std::string& name : proto.output()) outputs.push_back(Lookup(name, scope));
  if (outputs.empty())
    builder_.Report(InvalidArgument("the function %s has no outputs", Quoted(proto.name())));
  return outputs;
}

Values Translator::Enter(const onnx::GraphProto& graph, const Values& inputs, const Scope& outer) {
  if (outer.depth >= kMaxDepth) {
    builder_.Report(InvalidArgument("a graph lies within over %d calls and branches", kMaxDepth));
    return {builder_.Unknown()};
  }
  if (!Spend(kNameWork * std::ssize(outer.arguments) + 8 * kNodeWork * std::ssize(inputs)))
    return {builder_.Unknown()};
  Scope scope = {&outer, {}, outer.arguments, outer.opset, outer.depth + 1};
  AddInitializers(graph, scope);
  for (int i = 0; i < graph.input_size(); ++i) scope.values[graph.input(i).name()] = inputs[i];
  return Translate(graph, scope);
}

// The daemon infers shapes but returns no values. So the condition is made the length of a range, 0
// or 1, which the daemon folds and reports as a shape.
std::optional<bool> Translator::Decide(Value condition) {
  if (const std::optional<Ints> known = IntsOf(condition); known && known->size() == 1)
    return known->front() != 0;
  if (!condition->is_fixed || builder_.is_in_block() || !target_.infer || decisions_left_-- <= 0)
    return std::nullopt;
  const Value range = Iota(builder_, builder_.Cast(condition, DType::kI64));
  Graph graph = builder_.graph();
  graph.outputs = {range->name};
  Prune(graph, true);
  FoldDeclaredExtents(graph);
  Prune(graph, true);
  if (!Spend(kNameWork * std::ssize(builder_.graph().nodes)) || !StaticInputs(graph) ||
      !FindCounts(graph)) {
    return std::nullopt;
  }
  const StatusOr<std::vector<TensorInfo>> outputs = target_.infer(graph);
  if (!outputs.ok() || outputs->size() != 1) return std::nullopt;
  return outputs->front().num_elements() != 0;
}

void Translator::Survey(const onnx::NodeProto& node, int depth) {
  if (depth > kMaxDepth || !Spend(kNodeWork + node.attribute_size())) return;
  if (Function* function = FindFunction(node)) {
    if (std::exchange(function->was_surveyed, true)) return;
    for (const onnx::NodeProto& inner : function->proto->node()) Survey(inner, depth + 1);
  } else if (ConverterOf(node) == nullptr) {
    builder_.set_origin("", NameOf(node));
    builder_.Report(Error(StatusCode::kUnimplemented, "the operator %s%s", Quoted(node.op_type()),
                          IsStandard(node.domain()) ? "" : " of " + Quoted(node.domain())));
  }
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::NodeProto& inner : attribute.g().node()) Survey(inner, depth + 1);
  }
}

}  // namespace tensord::importer
