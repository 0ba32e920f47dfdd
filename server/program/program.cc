#include "server/program/program.h"

#include <unordered_map>
#include <unordered_set>

#include "core/errors.h"
#include "core/signature.h"
#include "core/text.h"
#include "kernels/call.h"
#include "kernels/digest.h"
#include "kernels/registry.h"

namespace tensord {
namespace {

class Names {
 public:
  StatusOr<int> Define(const std::string& name) {
    const auto [entry, added] = numbers_.emplace(name, static_cast<int>(numbers_.size()));
    if (!added)
      return InvalidArgument("the value %s is defined twice; each needs a name of its own",
                             Quoted(name));
    return entry->second;
  }
  StatusOr<int> Find(const std::string& name) const {
    const auto found = numbers_.find(name);
    if (found != numbers_.end()) return found->second;
    return InvalidArgument("there is no value %s; it must be an input or an earlier node's output",
                           Quoted(name));
  }

 private:
  std::unordered_map<std::string, int> numbers_;
};

StatusOr<Step> MakeStep(const Graph::Node& node, Names& names) {
  Step step;
  TD_ASSIGN_OR_RETURN(step.op, FindOperator(node.op));
  TD_ASSIGN_OR_RETURN(step.attributes, ResolveAttributes(*step.op, node.attributes));
  const OperatorDescription& description = step.op->description;
  if (node.inputs.size() != description.inputs.size() ||
      node.outputs.size() != description.outputs.size()) {
    return InvalidArgument("%s has %d inputs and %d outputs; it needs %d and %d", node.op,
                           node.inputs.size(), node.outputs.size(), description.inputs.size(),
                           description.outputs.size());
  }
  for (const std::string& name : node.inputs) {
    TD_ASSIGN_OR_RETURN(step.inputs.emplace_back(), names.Find(name));
  }
  for (const std::string& name : node.outputs) {
    TD_ASSIGN_OR_RETURN(step.outputs.emplace_back(), names.Define(name));
  }
  return step;
}

std::string NameOf(const CheckedProgram& program) {
  std::string form;
  AppendBytes(form, program.is_operator, program.batch_window.count(), program.outputs,
              program.inputs.size());
  for (const std::optional<TensorInfo>& input : program.inputs)
    AppendBytes(form, input ? input->Signature() : "");
  for (const Step& step : program.steps)
    AppendBytes(form, step.op->description.name, Signature(step.attributes), step.inputs);
  // An operator's name never leaves the daemon, and is made for every call.
  return program.is_operator ? form : Digest({"tensord program 1", form});
}

}  // namespace

StatusOr<CheckedProgram> CheckedProgram::FromGraph(const Graph& graph) {
  if (graph.nodes.empty() || graph.nodes.size() > kMaxNodes || graph.inputs.size() > kMaxNodes) {
    return InvalidArgument(
        "the program has %d nodes and %d inputs; it needs a node, and may have %d of each",
        graph.nodes.size(), graph.inputs.size(), kMaxNodes);
  }
  if (graph.outputs.empty()) return InvalidArgument("the program has no outputs; it needs one");
  if (graph.batch_window.count() < 0 || graph.batch_window.count() > 1'000'000) {
    return InvalidArgument("the batch window is %d us; it must be from 0 to 1000000",
                           graph.batch_window.count());
  }
  CheckedProgram program = {.batch_window = graph.batch_window};
  Names names;
  for (const Graph::Input& input : graph.inputs) {
    TD_RETURN_IF_ERROR(names.Define(input.name).status());
    program.inputs.push_back(input.info ? std::optional(input.info->Packed()) : std::nullopt);
  }
  for (const Graph::Node& node : graph.nodes) {
    StatusOr<Step> step = MakeStep(node, names);
    if (!step.ok()) return step.status().In(absl::StrFormat("node %d", program.steps.size()));
    program.steps.push_back(*std::move(step));
  }
  std::unordered_set<int> listed;
  for (const std::string& name : graph.outputs) {
    TD_ASSIGN_OR_RETURN(const int value, names.Find(name));
    if (value < std::ssize(graph.inputs) || !listed.insert(value).second) {
      return InvalidArgument(
          "the output %s is an input, or is listed twice; each must be a different node's result",
          Quoted(name));
    }
    program.outputs.push_back(value);
  }
  program.name = NameOf(program);
  return program;
}

StatusOr<CheckedProgram> CheckedProgram::FromOperator(const std::string& op,
                                                      const Attributes& attributes) {
  CheckedProgram program = {.steps = {{}}, .is_operator = true};
  Step& step = program.steps[0];
  TD_ASSIGN_OR_RETURN(step.op, FindOperator(op));
  TD_ASSIGN_OR_RETURN(step.attributes, ResolveAttributes(*step.op, attributes));
  program.inputs.resize(step.op->description.inputs.size());
  int value = 0;
  while (step.inputs.size() < program.inputs.size()) step.inputs.push_back(value++);
  while (step.outputs.size() < step.op->description.outputs.size()) step.outputs.push_back(value++);
  program.outputs = step.outputs;
  program.name = NameOf(program);
  return program;
}

std::string CheckedProgram::InputName(size_t index) const {
  const OperatorDescription& first = steps[0].op->description;
  return is_operator
             ? first.name + ": input " +
                   (index < first.inputs.size() ? first.inputs[index] : std::to_string(index))
             : "input " + std::to_string(index);
}

std::string CheckedProgram::OutputName(size_t index) const {
  const OperatorDescription& first = steps[0].op->description;
  return is_operator
             ? first.name + ": output " +
                   (index < first.outputs.size() ? first.outputs[index] : std::to_string(index))
             : "output " + std::to_string(index);
}

}  // namespace tensord
