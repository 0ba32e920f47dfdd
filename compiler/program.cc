#include "compiler/program.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/control_flow.h"
#include "core/errors.h"
#include "core/signature.h"
#include "core/text.h"
#include "kernels/base/digest.h"
#include "kernels/base/preemption.h"
#include "kernels/base/validation.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

constexpr int kMaxNodes = CheckedProgram::kMaxNodes;
// Of all nodes' inputs and outputs together.
constexpr int64_t kMaxOperands = 16 * kMaxNodes;

std::string KeptName(const std::string& name) {
  constexpr size_t kLongest = 240;
  // Cutting may split a UTF-8 character, and the outer Printable escapes what is left of it.
  return Printable(Printable(name.substr(0, kLongest)).substr(0, kLongest - 12));
}

// In the order of Control. They have names alone, and are in no registry.
std::span<const Operator> ControlOperators() {
  static const auto* const kOperators =
      new std::vector<Operator>{{}, {{"if"}}, {{"else"}}, {{"end_if"}}, {{"loop"}}, {{"end_loop"}}};
  return *kOperators;
}

Control ControlOf(const std::string& op) {
  for (size_t i = 1; i < ControlOperators().size(); ++i) {
    if (ControlOperators()[i].description.name == op) return static_cast<Control>(i);
  }
  return Control::kNone;
}

// The number of the node's outputs, or nothing if a computed attribute decides it.
StatusOr<std::optional<size_t>> CountOutputs(const ProgramNode& node) {
  const OperatorDescription& description = node.op->description;
  if (description.outputs_from.empty()) return std::optional(description.outputs.size());
  for (const auto& [attribute, value] : node.computed) {
    if (attribute->name == description.outputs_from) return std::optional<size_t>();
  }
  const int64_t count = std::get<int64_t>(node.attributes.at(description.outputs_from));
  if (count >= 1 && count <= kMaxNodes) return std::optional<size_t>(count);
  return InvalidArgument("%s: %s is %d; it must be from 1 to %d", description.name,
                         description.outputs_from, count, kMaxNodes);
}

std::string NameOf(const CheckedProgram& program) {
  std::string form;
  AppendBytes(form, program.is_operator, program.batch_window.count(), program.outputs,
              program.inputs.size(), program.weights.size());
  for (const std::optional<TensorInfo>& input : program.inputs)
    AppendBytes(form, input ? input->Signature() : "");
  for (const auto& [value, info, constant] : program.weights)
    AppendBytes(form, value, info.Signature(), constant->digest());
  for (const ProgramNode& node : program.nodes) {
    AppendBytes(form, node.op->description.name, Signature(node.attributes), node.inputs,
                node.outputs, node.computed.size(), node.declared.size(), node.name);
    for (const auto& [attribute, value] : node.computed) AppendBytes(form, attribute->name, value);
    for (const auto& [value, info] : node.declared) AppendBytes(form, value, info.Signature());
  }
  // The name of a single operator's program never leaves the daemon, and is made for every call, so
  // it is not hashed.
  return program.is_operator ? form : Digest({"tensord program 2", form});
}

class Checker {
 public:
  explicit Checker(const CheckedProgram::Sources& sources) : sources_(sources) {}

  StatusOr<CheckedProgram> Check(const Graph& graph) {
    program_.batch_window = graph.batch_window;
    for (const Graph::Input& input : graph.inputs) {
      TD_RETURN_IF_ERROR(Define(input.name, program_.num_values++));
      program_.inputs.push_back(input.info ? std::optional(input.info->Packed()) : std::nullopt);
    }
    for (const Graph::Constant& constant : graph.constants) {
      if (const Status status = AddConstant(constant); !status.ok())
        return status.In("constant " + Quoted(constant.name));
    }
    const int first_result = program_.num_values;
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      PreemptionPoint();
      if (const Status status = AddNode(graph.nodes[i]); !status.ok())
        return status.In(NodeLabel(i, KeptName(graph.nodes[i].name)));
    }
    if (!open_.empty()) {
      const ProgramNode& last = program_.nodes[open_.back().node];
      return InvalidArgument("the block of %s is not closed", last.op->description.name);
    }
    std::unordered_set<int> listed;
    for (const std::string& name : graph.outputs) {
      TD_ASSIGN_OR_RETURN(const int value, Find(name));
      if (value < first_result || !listed.insert(value).second) {
        return InvalidArgument(
            "the output %s is an input or a constant, or is listed twice; each must be a different "
            "node's result",
            Quoted(name));
      }
      program_.outputs.push_back(value);
    }
    // Only a sound graph is worth the time that its weights take to arrive.
    for (size_t i = 0; i < graph.constants.size(); ++i) {
      StatusOr<ConstantPtr> loaded = sources_.load(graph.constants[i]);
      if (!loaded.ok()) return loaded.status().In("constant " + Quoted(graph.constants[i].name));
      program_.weights[i].constant = *std::move(loaded);
    }
    program_.whole = program_.name = NameOf(program_);
    if (!graph.name.empty()) program_.label = KeptName(graph.name);
    TD_ASSIGN_OR_RETURN(program_.flow, SplitIntoSegments(program_));
    return std::move(program_);
  }

 private:
  struct OpenBlock {
    size_t node;
    std::vector<std::string> names = {};  // Those that it defines.
  };

  Status Define(const std::string& name, int value) {
    if (!open_.empty()) open_.back().names.push_back(name);
    if (numbers_.emplace(name, value).second) return {};
    return InvalidArgument("the value %s is defined twice; each needs a name of its own",
                           Quoted(name));
  }

  StatusOr<int> Find(const std::string& name) const {
    const auto found = numbers_.find(name);
    if (found != numbers_.end()) return found->second;
    return InvalidArgument(
        "there is no value %s; it must be an input, a constant or an earlier node's output, and "
        "not in a block that has ended",
        Quoted(name));
  }

  Status AddConstant(const Graph::Constant& constant) {
    const TensorInfo& info = constant.info;
    if (info.is_dynamic() || !info.is_dense() || info.offset() != 0) {
      return InvalidArgument("%s has a dynamic extent, strides or an offset; it must be dense",
                             info.ToString());
    }
    program_.weights.push_back({program_.num_values, info.Packed()});
    return Define(constant.name, program_.num_values++);
  }

  Status AddNode(const Graph::Node& node) {
    std::vector<int> inputs;
    for (const std::string& name : node.inputs) {
      TD_ASSIGN_OR_RETURN(inputs.emplace_back(), Find(name));
    }
    TD_ASSIGN_OR_RETURN(const std::vector<int> outputs,
                        node.op.starts_with(kModelPrefix)      ? AddModel(node, inputs)
                        : ControlOf(node.op) != Control::kNone ? AddControl(node, inputs)
                                                               : AddOperator(node, inputs));
    for (size_t i = 0; i < outputs.size(); ++i)
      TD_RETURN_IF_ERROR(Define(node.outputs[i], outputs[i]));
    if (program_.nodes.size() <= kMaxNodes && program_.weights.size() <= kMaxNodes &&
        operands_ <= kMaxOperands)
      return {};
    return InvalidArgument(
        "with its models written out, the program has %d nodes, %d constants and %d operands so "
        "far; it may have %d, %d and %d",
        program_.nodes.size(), program_.weights.size(), operands_, kMaxNodes, kMaxNodes,
        kMaxOperands);
  }

  // With the name, the inputs and the declarations of `given`.
  StatusOr<ProgramNode> Begin(const Graph::Node& given, const std::vector<int>& inputs) {
    ProgramNode node = {{.inputs = inputs}};
    node.name = KeptName(given.name);
    for (const auto& [name, info] : given.declared) {
      TD_ASSIGN_OR_RETURN(const int value, Find(name));
      node.declared.emplace_back(value, info.Packed());
    }
    return node;
  }

  // Ends the innermost block, and returns the number of inputs of the node that opened it.
  StatusOr<size_t> Close(const Graph::Node& given, Control opener) {
    if (open_.empty() || program_.nodes[open_.back().node].control != opener) {
      return InvalidArgument("%s must close the block of %s", given.op,
                             ControlOperators()[static_cast<int>(opener)].description.name);
    }
    ProgramNode& first = program_.nodes[open_.back().node];
    first.block_length = static_cast<int>(program_.nodes.size() - open_.back().node);
    for (const std::string& name : open_.back().names) numbers_.erase(name);
    open_.pop_back();
    return first.inputs.size();
  }

  StatusOr<std::vector<int>> AddControl(const Graph::Node& given, const std::vector<int>& inputs) {
    using enum Control;
    TD_ASSIGN_OR_RETURN(ProgramNode node, Begin(given, inputs));
    const Control control = node.control = ControlOf(given.op);
    node.op = &ControlOperators()[static_cast<int>(control)];
    size_t least = control == kLoop ? 2 : 1;
    size_t most = control == kIf ? 1 : SIZE_MAX;
    if (control != kIf && control != kLoop) {
      TD_ASSIGN_OR_RETURN(const size_t opened,
                          Close(given, static_cast<Control>(static_cast<int>(control) - 1)));
      if (control == kEndIf) least = most = opened;
      if (control == kEndLoop) least = std::max<size_t>(opened - 1, 2);
    }
    if (inputs.size() < least || inputs.size() > most) {
      return InvalidArgument("%s has %d inputs; it needs %d%s", given.op, inputs.size(), least,
                             most > least ? " or more" : "");
    }
    const size_t results = control == kEndIf  ? inputs.size()
                           : control < kEndIf ? 0
                                              : inputs.size() - 1;
    if (given.outputs.size() != results || !given.attributes.empty() || !given.computed.empty())
      return InvalidArgument("%s must have %d outputs here, and no attributes", given.op, results);
    if (control != kEndIf && control != kEndLoop) open_.push_back({program_.nodes.size()});
    while (node.outputs.size() < results) node.outputs.push_back(program_.num_values++);
    return Keep(std::move(node)).outputs;
  }

  StatusOr<std::vector<int>> AddOperator(const Graph::Node& given, const std::vector<int>& inputs) {
    TD_ASSIGN_OR_RETURN(ProgramNode node, Begin(given, inputs));
    TD_ASSIGN_OR_RETURN(node.op, FindOperator(given.op));
    const OperatorDescription& description = node.op->description;
    Attributes attributes = given.attributes;
    for (const auto& [name, value] : given.computed) {
      const auto found =
          std::ranges::find(description.attributes, name, &AttributeDescription::name);
      if (found == description.attributes.end() || found->type == AttributeType::kString ||
          attributes.contains(name)) {
        return InvalidArgument(
            "%s: the attribute %s cannot be computed; it must take numbers, and not be given too",
            given.op, Quoted(name));
      }
      attributes[name] = found->type == AttributeType::kBool ? Attribute(false) : int64_t{0};
      TD_ASSIGN_OR_RETURN(const int number, Find(value));
      node.computed.emplace_back(&*found, number);
    }
    TD_ASSIGN_OR_RETURN(node.attributes, ResolveAttributes(*node.op, attributes));
    TD_RETURN_IF_ERROR(CheckInputCount(description, inputs.size()).In(given.op));
    TD_ASSIGN_OR_RETURN(const std::optional<size_t> count, CountOutputs(node));
    if (given.outputs.empty() || given.outputs.size() != count.value_or(given.outputs.size())) {
      return InvalidArgument("%s has %d outputs; it needs %d", given.op, given.outputs.size(),
                             count.value_or(1));
    }
    while (node.outputs.size() < given.outputs.size())
      node.outputs.push_back(program_.num_values++);
    return Keep(std::move(node)).outputs;
  }

  StatusOr<std::vector<int>> AddModel(const Graph::Node& given, const std::vector<int>& inputs) {
    const std::string name = given.op.substr(kModelPrefix.size());
    TD_ASSIGN_OR_RETURN(const ProgramPtr model, sources_.find_model(name));
    if (inputs.size() != model->inputs.size() || given.outputs.size() != model->outputs.size() ||
        !given.attributes.empty() || !given.computed.empty() || !given.declared.empty()) {
      return InvalidArgument(
          "the model %s has %d inputs and %d outputs here; it needs %d and %d, and no attributes "
          "or declarations",
          Quoted(name), inputs.size(), given.outputs.size(), model->inputs.size(),
          model->outputs.size());
    }
    const int shift = program_.num_values - static_cast<int>(inputs.size());
    const auto renumber = [&](int& value) {
      value = value < std::ssize(inputs) ? inputs[value] : value + shift;
    };
    for (const CheckedProgram::Weight& weight : model->weights)
      renumber(program_.weights.emplace_back(weight).value);
    const size_t first = program_.nodes.size();
    for (const ProgramNode& original : model->nodes) {
      ProgramNode& node = Keep(original);
      std::ranges::for_each(node.inputs, renumber);
      std::ranges::for_each(node.outputs, renumber);
      for (auto& [attribute, value] : node.computed) renumber(value);
      for (auto& [value, info] : node.declared) renumber(value);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<TensorInfo>& declared = model->inputs[i];
      if (!declared) continue;
      // An undeclared input of the graph takes the model's declaration. A graph that only calls a
      // model is then the same program as the model, and shares its batches.
      if (inputs[i] < std::ssize(program_.inputs) && !program_.inputs[inputs[i]]) {
        program_.inputs[inputs[i]] = declared;
      } else {
        program_.nodes[first].declared.emplace_back(inputs[i], *declared);
      }
    }
    program_.num_values = model->num_values + shift;
    program_.models.insert(model->name);
    if (program_.label.empty()) program_.label = name;
    program_.batch_window = std::max(program_.batch_window, model->batch_window);
    std::vector<int> outputs = model->outputs;
    std::ranges::for_each(outputs, renumber);
    return outputs;
  }

  ProgramNode& Keep(ProgramNode node) {
    operands_ += std::ssize(node.inputs) + std::ssize(node.outputs) + std::ssize(node.declared) +
                 std::ssize(Signature(node.attributes)) / 256;
    return program_.nodes.emplace_back(std::move(node));
  }

  const CheckedProgram::Sources& sources_;
  CheckedProgram program_;
  std::unordered_map<std::string, int> numbers_;
  std::vector<OpenBlock> open_;  // Outermost first.
  int64_t operands_ = 0;
};

// Per-channel scales are the one part of a description that can be large.
int64_t NodesOf(const TensorInfo& info) {
  return 1 + (info.quantization() ? std::ssize(info.quantization()->scales) / 16 : 0);
}

std::string NameOfTensor(const CheckedProgram& program, bool input, size_t index) {
  const std::string kind = input ? "input " : "output ";
  if (!program.is_operator) return kind + std::to_string(index);
  const OperatorDescription& description = program.nodes[0].op->description;
  const std::vector<std::string>& names = input ? description.inputs : description.outputs;
  return description.name + ": " + kind +
         (index < names.size() ? names[index] : std::to_string(index));
}

}  // namespace

StatusOr<CheckedProgram> CheckedProgram::FromGraph(const Graph& graph, const Sources& sources) {
  if (graph.nodes.empty() ||
      std::max({graph.nodes.size(), graph.inputs.size(), graph.constants.size()}) > kMaxNodes) {
    return InvalidArgument(
        "the program has %d nodes, %d inputs and %d constants; it needs a node, and may have %d of "
        "each",
        graph.nodes.size(), graph.inputs.size(), graph.constants.size(), kMaxNodes);
  }
  if (graph.outputs.empty()) return InvalidArgument("the program has no outputs; it needs one");
  if (graph.batch_window.count() < 0 || graph.batch_window.count() > 1'000'000) {
    return InvalidArgument("the batch window is %d us; it must be from 0 to 1000000",
                           graph.batch_window.count());
  }
  return Checker(sources).Check(graph);
}

StatusOr<CheckedProgram> CheckedProgram::FromOperator(const std::string& op,
                                                      const Attributes& attributes,
                                                      size_t num_inputs) {
  CheckedProgram program = {.nodes = {{}}, .is_operator = true};
  ProgramNode& node = program.nodes[0];
  TD_ASSIGN_OR_RETURN(node.op, FindOperator(op));
  TD_ASSIGN_OR_RETURN(node.attributes, ResolveAttributes(*node.op, attributes));
  TD_RETURN_IF_ERROR(CheckInputCount(node.op->description, num_inputs).In(op));
  if (num_inputs > kMaxNodes)
    return InvalidArgument("%s: %d inputs were given; it takes up to %d", op, num_inputs,
                           kMaxNodes);
  TD_ASSIGN_OR_RETURN(const std::optional<size_t> num_outputs, CountOutputs(node));
  program.inputs.resize(num_inputs);
  while (node.inputs.size() < num_inputs) node.inputs.push_back(program.num_values++);
  while (node.outputs.size() < num_outputs) node.outputs.push_back(program.num_values++);
  program.outputs = node.outputs;
  program.whole = program.name = NameOf(program);
  return program;
}

Graph CheckedProgram::ToGraph() const {
  const auto name_of = [](int value) { return std::to_string(value); };
  const auto names_of = [&](const std::vector<int>& values) {
    std::vector<std::string> names(values.size());
    std::ranges::transform(values, names.begin(), name_of);
    return names;
  };
  Graph graph = {.outputs = names_of(outputs), .batch_window = batch_window, .name = label};
  for (int i = 0; i < std::ssize(inputs); ++i) graph.inputs.push_back({name_of(i), inputs[i]});
  for (const auto& [value, info, constant] : weights)
    graph.constants.push_back({name_of(value), info, {constant, constant->data()}});
  for (const ProgramNode& kept : nodes) {
    Graph::Node node = {.op = kept.op->description.name,
                        .inputs = names_of(kept.inputs),
                        .outputs = names_of(kept.outputs),
                        .attributes = kept.attributes,
                        .name = kept.name};
    for (const auto& [attribute, value] : kept.computed) {
      node.attributes.erase(attribute->name);
      node.computed[attribute->name] = name_of(value);
    }
    for (const auto& [value, info] : kept.declared)
      node.declared.emplace_back(name_of(value), info);
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

std::string NodeLabel(size_t index, const std::string& name) {
  return "node " + (name.empty() ? std::to_string(index) : name);
}

std::string CheckedProgram::InputName(size_t index) const {
  return NameOfTensor(*this, true, index);
}

std::string CheckedProgram::OutputName(size_t index) const {
  return NameOfTensor(*this, false, index);
}

int64_t CheckedProgram::CountNodes() const {
  int64_t count = 8 + (flow != nullptr ? flow->num_nodes : 0);
  for (const std::optional<TensorInfo>& input : inputs) count += input ? NodesOf(*input) : 1;
  for (const Weight& weight : weights) count += NodesOf(weight.info);
  for (const ProgramNode& node : nodes) {
    count += 1 + std::ssize(Signature(node.attributes)) / 1024 +
             (std::ssize(node.inputs) + std::ssize(node.outputs)) / 8;
    for (const auto& [value, info] : node.declared) count += NodesOf(info);
  }
  return count;
}

int64_t CheckedProgram::CountWeightBytes() const {
  std::unordered_set<const Constant*> counted;
  int64_t bytes = 0;
  for (const Weight& weight : weights)
    bytes += counted.insert(weight.constant.get()).second ? weight.constant->size() : 0;
  return bytes;
}

}  // namespace tensord
