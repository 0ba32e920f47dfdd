#include "compiler/fused_program.h"

#include <algorithm>
#include <unordered_map>

#include "core/errors.h"
#include "core/signature.h"
#include "kernels/base/preemption.h"

namespace tensord {
namespace {

// A guard on a larger constant is all but sure to fail.
constexpr int64_t kMostGuardedNumbers = 4096;

// Equal for tensors of the same form.
uint64_t FormOf(const TensorInfo& info) {
  uint64_t form = 1;
  for (const int64_t extent : info.shape()) form = form << 2 | std::min<int64_t>(extent, 2);
  form = form << 5 | static_cast<uint64_t>(info.dtype());
  form = form << 2 | static_cast<uint64_t>(info.layout()) << 1 | (info.quantization() ? 1 : 0);
  return form | static_cast<uint64_t>(info.channels()) << 24;
}

Status OtherForm() { return {StatusCode::kFailedPrecondition, "the form differs"}; }

}  // namespace

class FusedProgram::Extractor {
 public:
  Extractor(const GraphBuilder& builder, FusedProgram& fused) : builder_(builder), fused_(fused) {
    for (int value = 0; value < fused.num_parameters_; ++value) Number(value);
  }

  // The program's number for a value of the builder. Adds all that the value needs, depth first.
  int Add(int root) {
    std::vector<int> pending = {builder_.Current(root)};
    while (!pending.empty()) {
      const int value = pending.back();
      const size_t depth = pending.size();
      if (!numbers_.contains(value)) Visit(value, pending);
      if (pending.size() == depth) pending.pop_back();
    }
    return numbers_.at(builder_.Current(root));
  }

 private:
  int Number(int value) {
    fused_.forms_.push_back(FormOf(builder_.info(value)));
    return numbers_[value] = static_cast<int>(fused_.forms_.size()) - 1;
  }

  // Adds the value, unless it first needs others; those go to `pending`.
  void Visit(int value, std::vector<int>& pending) {
    PreemptionPoint();
    std::optional<Node> node = builder_.Definition(value);
    if (!node) {
      fused_.weights_.push_back(
          {Number(value), builder_.info(value), builder_.shared_constant(value)});
      return;
    }
    const size_t depth = pending.size();
    const auto renumber = [&](int& operand) {
      const int current = builder_.Current(operand);
      const auto found = numbers_.find(current);
      found != numbers_.end() ? void(operand = found->second) : pending.push_back(current);
    };
    std::ranges::for_each(node->inputs, renumber);
    for (auto& [attribute, operand] : node->computed) renumber(operand);
    if (pending.size() > depth) return;
    for (int& output : node->outputs) output = Number(output);

    Attributes given = node->attributes;
    std::string kind = node->op->description.name;
    for (const auto& [attribute, operand] : node->computed) {
      given.erase(attribute->name);
      AppendBytes(kind, attribute->name);
    }
    const int number = kinds_.emplace(kind + Signature(given), kinds_.size()).first->second;
    fused_.nodes_.push_back({*std::move(node), number});
  }

  const GraphBuilder& builder_;
  FusedProgram& fused_;
  std::unordered_map<int, int> numbers_;
  std::unordered_map<std::string, int> kinds_;
};

std::shared_ptr<const FusedProgram> FusedProgram::Extract(const GraphBuilder& builder,
                                                          const Interface& interface) {
  if (builder.is_specialized()) return nullptr;
  for (int value = 0; value < interface.num_parameters; ++value) {
    if (builder.info(value).quantization()) return nullptr;
  }
  const auto fused = std::make_shared<FusedProgram>();
  fused->num_parameters_ = interface.num_parameters;
  Extractor extractor(builder, *fused);
  // The nodes keep their order, which decides how much memory a run takes.
  const std::span<const int> checks = std::span(builder.outputs()).subspan(interface.num_outputs);
  const std::set<int> of_checks(checks.begin(), checks.end());
  for (const Node* node : builder.nodes()) {
    if (!of_checks.contains(node->outputs[0])) extractor.Add(node->outputs[0]);
  }
  for (const int value : std::span(builder.outputs()).first(interface.num_outputs))
    fused->outputs_.push_back(extractor.Add(value));
  for (const int value : builder.guards()) {
    std::optional<Literal> literal = LiteralOf(builder, value, kMostGuardedNumbers);
    if (!literal) return nullptr;
    fused->guards_.emplace_back(extractor.Add(value), *std::move(literal));
  }
  for (const auto& [value, info] : interface.declared)
    fused->declared_.emplace_back(extractor.Add(value), info);
  for (const int value : interface.indexed) extractor.Add(value);
  return fused;
}

bool FusedProgram::Suits(const GraphBuilder& builder) const {
  for (int value = 0; value < num_parameters_; ++value) {
    if (FormOf(builder.info(value)) != forms_[value]) return false;
  }
  return true;
}

StatusOr<std::vector<int>> FusedProgram::Replay(GraphBuilder& builder, RunChecks& checks) const {
  std::vector<int> values(forms_.size());
  for (int value = 0; value < num_parameters_; ++value) values[value] = value;
  for (const auto& [value, info, constant] : weights_)
    values[value] = builder.AddConstant(info, constant);
  // Each layer of a network repeats the shape arithmetic of the one before, and it is done once.
  std::unordered_map<std::string, std::vector<int>> folded;
  std::string key;
  for (const Step& step : nodes_) {
    const auto is_constant = [&](int value) { return builder.constant(values[value]) != nullptr; };
    key.clear();
    if (!step.op->reads_inputs || std::ranges::all_of(step.inputs, is_constant)) {
      AppendBytes(key, step.kind);
      for (const auto& [attribute, value] : step.computed) AppendBytes(key, values[value]);
      for (const int value : step.inputs) {
        step.op->reads_inputs ? AppendBytes(key, values[value])
                              : AppendBytes(key, builder.info(values[value]).shape(),
                                            FormOf(builder.info(values[value])));
      }
    }
    std::vector<int> outputs;
    if (const auto found = folded.find(key); found != folded.end()) {
      outputs = found->second;
    } else {
      builder.SetNodeName(step.name);
      TD_ASSIGN_OR_RETURN(Node node, BindNode(builder, step, values));
      const std::optional<Node> indexing = HasIndices(node) ? std::optional(node) : std::nullopt;
      TD_ASSIGN_OR_RETURN(outputs, builder.AddAgain(std::move(node)));
      if (indexing) TD_RETURN_IF_ERROR(checks.AddForIndices(builder, *indexing, step.name));
      if (!key.empty() && builder.constant(outputs[0]) != nullptr) folded.emplace(key, outputs);
    }
    if (outputs.size() != step.outputs.size()) return OtherForm();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (FormOf(builder.info(outputs[i])) != forms_[step.outputs[i]]) return OtherForm();
      values[step.outputs[i]] = outputs[i];
    }
  }
  for (const auto& [value, wanted] : guards_) {
    const std::optional<Literal> now = LiteralOf(builder, values[value], kMostGuardedNumbers);
    if (!now || now->info.shape() != wanted.info.shape() || now->bytes != wanted.bytes)
      return OtherForm();
  }
  TD_RETURN_IF_ERROR(CheckDeclared(builder, declared_, values));
  std::vector<int> outputs = outputs_;
  for (int& value : outputs) value = values[value];
  return outputs;
}

}  // namespace tensord
