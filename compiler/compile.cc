#include "compiler/compile.h"

#include <algorithm>

#include "compiler/aliases.h"
#include "compiler/passes/optimize.h"
#include "core/dcheck.h"
#include "core/errors.h"
#include "kernels/base/validation.h"

namespace tensord {
namespace {

// One attempt at a graph, from a program or from a FusedProgram.
class Compilation {
 public:
  Compilation(const CheckedProgram& program, const CompileOptions& options)
      : program_(program), options_(options), builder_(options.isa, options.weights) {}

  Status AddParameters(const std::vector<TensorInfo>& inputs) {
    for (const TensorInfo& input : inputs) builder_.AddInput(input);
    for (const Literal& literal : options_.bound)
      TD_RETURN_IF_ERROR(builder_.AddBound(literal.info, literal.bytes).status());
    interface_.num_parameters = static_cast<int>(inputs.size() + options_.bound.size());
    return {};
  }

  bool Replay(const FusedProgram& fused) {
    if (!fused.Suits(builder_)) return false;
    StatusOr<std::vector<int>> results = fused.Replay(builder_, checks_);
    if (!results.ok()) return false;
    results_ = *std::move(results);
    return true;
  }

  Status AddProgram() {
    const auto num_inputs = static_cast<int>(program_.inputs.size());
    values_.resize(program_.num_values);
    for (int i = 0; i < interface_.num_parameters; ++i)
      values_[i < num_inputs ? i : program_.bound[i - num_inputs]] = i;
    for (const auto& [value, info, constant] : program_.weights)
      values_[value] = builder_.AddConstant(info, constant);
    for (size_t i = 0; i < program_.nodes.size();) {
      const ProgramNode& node = program_.nodes[i];
      const std::string label = program_.is_operator ? "" : NodeLabel(i, node.name);
      builder_.SetNodeName(label);
      TD_RETURN_IF_ERROR(Named(CheckDeclared(builder_, node.declared, values_), label));
      for (const auto& [value, info] : node.declared)
        interface_.declared.emplace_back(values_[value], info);
      if (node.control != Control::kNone) {
        TD_RETURN_IF_ERROR(Named(Branch(i), label));
      } else {
        TD_RETURN_IF_ERROR(AddNode(program_.nodes[i++], label));
      }
    }
    for (const int value : program_.outputs) results_.push_back(values_[value]);
    return {};
  }

  // `fused` is what was replayed, or null.
  StatusOr<CompiledProgram> Finish(std::span<const TensorInfo> outputs,
                                   std::shared_ptr<const FusedProgram> fused) {
    TD_ASSIGN_OR_RETURN(std::vector<TensorInfo> placed, Place(outputs));
    CompiledProgram compiled = {.fused = std::move(fused)};
    for (int i = 0; i < std::ssize(program_.inputs); ++i)
      compiled.tensors.push_back(builder_.info(i));
    compiled.tensors.insert(compiled.tensors.end(), placed.begin(), placed.end());
    for (size_t i = 0; program_.whole != program_.name && i < results_.size(); ++i)
      compiled.known.push_back(LiteralOf(builder_, results_[i], kMaxComputedNumbers));

    interface_.num_outputs = static_cast<int>(results_.size());
    for (const int value : checks_.values) {
      results_.push_back(value);
      placed.push_back(builder_.info(value).Packed());
    }
    builder_.SetOutputs(results_, placed);
    if (compiled.fused == nullptr) {
      FuseLayers(builder_);
      if (MayMeetOtherShapes()) compiled.fused = FusedProgram::Extract(builder_, interface_);
    }
    LoweredGraph lowered = LowerForShapes(builder_);
    if (!program_.is_operator) compiled.aliases = FindAliases(lowered, interface_.num_outputs);
    compiled.graph = PartitionByDevice(std::move(lowered), std::move(checks_.checks), options_.gpu,
                                       options_.isolates_nodes);
    return compiled;
  }

 private:
  static Status Named(const Status& status, const std::string& label) {
    return label.empty() ? status : status.In(label);
  }

  bool MayMeetOtherShapes() const {
    const auto is_open = [](const auto& input) { return !input || input->is_dynamic(); };
    return !program_.is_operator &&
           (!program_.bound.empty() || std::ranges::any_of(program_.inputs, is_open));
  }

  Status AddNode(const ProgramNode& given, const std::string& label) {
    const StatusOr<Node> node = BindNode(builder_, given, values_);
    TD_RETURN_IF_ERROR(Named(node.status(), label));
    TD_RETURN_IF_ERROR(checks_.AddForExponents(builder_, *node, label));
    const StatusOr<std::vector<int>> outputs = builder_.Add(*node);
    TD_RETURN_IF_ERROR(Named(outputs.status(), label));
    if (outputs->size() != given.outputs.size()) {
      return Named(InvalidArgument("%s has %d outputs; it needs %d", given.op->description.name,
                                   given.outputs.size(), outputs->size()),
                   label);
    }
    for (size_t i = 0; i < outputs->size(); ++i) values_[given.outputs[i]] = (*outputs)[i];
    if (!HasIndices(*node)) return {};
    interface_.indexed.push_back(outputs->front());
    return checks_.AddForIndices(builder_, *node, label);
  }

  // Takes the control node at `next`, and moves that on. It belongs to an `if` whose condition
  // follows from constants and shapes, so only one branch is added.
  Status Branch(size_t& next) {
    const ProgramNode& node = program_.nodes[next];
    if (node.control == Control::kIf) {
      const int condition = values_[node.inputs[0]];
      if (!builder_.FoldFor(condition))
        return InvalidArgument("the condition is too costly to compute while planning");
      builder_.Guard(condition);
      TD_ASSIGN_OR_RETURN(const bool is_taken,
                          IsTrue(builder_.info(condition), builder_.constant(condition)->data()));
      next += 1 + (is_taken ? 0 : node.block_length);
      return {};
    }
    next += node.block_length;
    const ProgramNode& end = program_.nodes[next++];
    TD_DCHECK(end.control == Control::kEndIf);
    for (size_t i = 0; i < end.outputs.size(); ++i)
      values_[end.outputs[i]] = values_[node.inputs[i]];
    return {};
  }

  StatusOr<std::vector<TensorInfo>> Place(std::span<const TensorInfo> outputs) const {
    std::vector<TensorInfo> placed;
    for (const int value : results_) placed.push_back(builder_.info(value).Packed());
    return PlaceOutputs(program_, outputs, std::move(placed));
  }

  const CheckedProgram& program_;
  const CompileOptions& options_;
  GraphBuilder builder_;
  RunChecks checks_;
  FusedProgram::Interface interface_;
  std::vector<int> values_;   // From the program's numbers to the builder's.
  std::vector<int> results_;  // The builder's.
};

}  // namespace

Status CheckOutputs(const CheckedProgram& program, std::span<const TensorInfo> given,
                    std::span<const TensorInfo> wanted) {
  if (given.empty()) return {};
  if (given.size() != wanted.size()) {
    return InvalidArgument("%s: %d outputs were given; it must be %d, or none",
                           program.OutputName(0), given.size(), wanted.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (const Status status = CheckOutput(given[i], wanted[i]); !status.ok())
      return status.In(program.OutputName(i));
  }
  return {};
}

StatusOr<std::vector<TensorInfo>> PlaceOutputs(const CheckedProgram& program,
                                               std::span<const TensorInfo> given,
                                               std::vector<TensorInfo> wanted) {
  TD_RETURN_IF_ERROR(CheckOutputs(program, given, wanted));
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].is_dense()) continue;
    TD_ASSIGN_OR_RETURN(TensorInfo strided, given[i].PlacedAt(0));
    strided.set_layout(wanted[i].layout());
    TD_RETURN_IF_ERROR(strided.SetQuantization(wanted[i].quantization()));
    wanted[i] = std::move(strided);
  }
  return wanted;
}

StatusOr<CompiledProgram> Compile(const CheckedProgram& program, std::span<const TensorInfo> inputs,
                                  std::span<const TensorInfo> outputs,
                                  const CompileOptions& options) {
  TD_DCHECK(program.flow == nullptr && options.bound.size() == program.bound.size());
  TD_ASSIGN_OR_RETURN(const std::vector<TensorInfo> bound, BindInputs(program, inputs));
  for (const std::shared_ptr<const FusedProgram>& fused : options.fused) {
    Compilation again(program, options);
    TD_RETURN_IF_ERROR(again.AddParameters(bound));
    if (again.Replay(*fused)) return again.Finish(outputs, fused);
  }
  Compilation whole(program, options);
  TD_RETURN_IF_ERROR(whole.AddParameters(bound));
  TD_RETURN_IF_ERROR(whole.AddProgram());
  return whole.Finish(outputs, nullptr);
}

}  // namespace tensord
