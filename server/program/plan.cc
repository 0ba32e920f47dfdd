#include "server/program/plan.h"

#include <algorithm>

#include "compiler/passes/index_bounds.h"
#include "compiler/passes/optimize.h"
#include "compiler/passes/partitioning.h"
#include "core/errors.h"
#include "kernels/base/validation.h"

namespace tensord {
namespace {

// Zero strides let a few bytes describe endless work.
constexpr int64_t kMaxBroadcastBytes = int64_t{4} << 30;
// Of a value that an attribute takes.
constexpr int64_t kMaxComputedNumbers = 256;

Status CheckDeclared(const TensorInfo& info, const TensorInfo& declared, const char* whose) {
  if (info.dtype() == declared.dtype() && info.channels() == declared.channels() &&
      TensorInfo(declared).Bind(info.shape()).ok())
    return {};
  return InvalidArgument("it is %s; the %s declares %s", info.ToString(), whose,
                         declared.ToString());
}

StatusOr<TensorInfo> BindInput(const TensorInfo& given, const std::optional<TensorInfo>& declared) {
  TD_ASSIGN_OR_RETURN(TensorInfo info, given.PlacedAt(0));
  if (info.dense_size() > std::max(info.total_size(), kMaxBroadcastBytes)) {
    return InvalidArgument(
        "%s repeats %d bytes of memory into %d; a broadcast may describe at most %d",
        info.ToString(), info.total_size(), info.dense_size(), kMaxBroadcastBytes);
  }
  if (!declared) return info;
  TD_RETURN_IF_ERROR(CheckDeclared(info, *declared, "program"));
  if (declared->quantization()) {
    if (info.quantization() && info.quantization() != declared->quantization()) {
      return InvalidArgument(
          "its scale and zero point differ from those that the program declares");
    }
    TD_RETURN_IF_ERROR(info.SetQuantization(declared->quantization()));
  }
  if (declared->layout() == Layout::kNhwc) info.set_layout(Layout::kNhwc);
  return info;
}

StatusOr<Attribute> Compute(const Draft& draft, AttributeType type, int value) {
  const TensorInfo& info = draft.info(value);
  if (draft.constant(value) == nullptr) {
    return InvalidArgument(
        "it depends on the content of an input; it must follow from constants and shapes");
  }
  const bool real = type == AttributeType::kFloat || type == AttributeType::kFloats;
  const bool list = type == AttributeType::kInts || type == AttributeType::kFloats;
  const std::optional<Floats> floats = draft.Numbers(value, kMaxComputedNumbers);
  if (!floats || (!list && floats->size() != 1) || (!real && IsFloat(info.dtype()))) {
    return InvalidArgument("it is %s; it must be %s %s", info.ToString(),
                           list ? absl::StrFormat("up to %d", kMaxComputedNumbers) : "one",
                           real ? "real" : "integer");
  }
  if (real) return list ? Attribute(*floats) : Attribute(floats->front());
  const Ints ints = draft.Numbers<int64_t>(value, kMaxComputedNumbers).value_or(Ints{0});
  if (type == AttributeType::kBool) return Attribute(ints[0] != 0);
  return list ? Attribute(ints) : Attribute(ints[0]);
}

// The checks that must wait for a run, and the draft's two values for each.
struct RunChecks {
  std::vector<IndexCheck> checks;
  std::vector<int> values;
};

Status AddCheck(const Draft& draft, const IndexBounds& bounds, std::string where,
                RunChecks& later) {
  IndexCheck check = {std::move(where), draft.info(bounds.least).dtype(), bounds.extents,
                      bounds.of_exponents};
  const int64_t count = std::ssize(bounds.extents);
  const std::optional<Ints> least = draft.Numbers<int64_t>(bounds.least, count);
  const std::optional<Ints> greatest = draft.Numbers<int64_t>(bounds.greatest, count);
  if (!least || !greatest) {
    later.checks.push_back(std::move(check));
    later.values.insert(later.values.end(), {bounds.least, bounds.greatest});
    return {};
  }
  for (int64_t i = 0; i < count; ++i) {
    TD_RETURN_IF_ERROR(check.Apply(i, (*greatest)[i]));
    TD_RETURN_IF_ERROR(check.Apply(i, (*least)[i]));
  }
  return {};
}

// `values` leads from the program's numbers to the draft's.
StatusOr<std::optional<IndexBounds>> AddNode(const CheckedProgram::Node& node, Draft& draft,
                                             std::vector<int>& values) {
  const std::string& op = node.op->description.name;
  for (const auto& [value, declared] : node.declared)
    TD_RETURN_IF_ERROR(
        CheckDeclared(draft.info(values[value]), declared, "model").In("a model's input"));
  Attributes attributes = node.attributes;
  for (const auto& [attribute, value] : node.computed) {
    StatusOr<Attribute> computed = Compute(draft, attribute->type, values[value]);
    if (!computed.ok()) return computed.status().In(op + ": " + attribute->name);
    attributes[attribute->name] = *std::move(computed);
  }
  std::vector<int> inputs;
  for (const int value : node.inputs) inputs.push_back(values[value]);
  TD_ASSIGN_OR_RETURN(std::optional<IndexBounds> exponents,
                      AddExponentBounds(draft, *node.op, attributes, inputs));
  TD_ASSIGN_OR_RETURN(const std::vector<int> outputs, draft.Add(*node.op, attributes, inputs));
  if (outputs.size() != node.outputs.size())
    return InvalidArgument("%s has %d outputs; it needs %d", op, node.outputs.size(),
                           outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = outputs[i];
  if (exponents) return exponents;
  return AddIndexBounds(draft, *node.op, attributes, inputs);
}

// Returns the draft's numbers of the outputs.
StatusOr<std::vector<int>> AddProgram(const CheckedProgram& program,
                                      std::span<const TensorInfo> inputs, Draft& draft,
                                      RunChecks& later) {
  if (inputs.size() != program.inputs.size()) {
    return InvalidArgument("the program was given %d inputs; it takes %d", inputs.size(),
                           program.inputs.size());
  }
  std::vector<int> values(program.num_values);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const StatusOr<TensorInfo> bound = BindInput(inputs[i], program.inputs[i]);
    if (!bound.ok()) return bound.status().In(program.InputName(i));
    values[i] = draft.AddInput(*bound);
  }
  for (const auto& [value, info, constant] : program.weights)
    values[value] = draft.AddConstant(info, constant);
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const CheckedProgram::Node& node = program.steps[i];
    const StatusOr<std::optional<IndexBounds>> bounds = AddNode(node, draft, values);
    if (!bounds.ok())
      return program.is_operator ? bounds.status() : bounds.status().In(NodeLabel(i, node.name));
    if (const std::optional<IndexBounds>& found = *bounds) {
      const std::string label = program.is_operator ? "" : NodeLabel(i, node.name) + ": ";
      TD_RETURN_IF_ERROR(AddCheck(draft, *found, label + node.op->description.name, later));
    }
  }
  std::vector<int> outputs;
  for (const int value : program.outputs) outputs.push_back(values[value]);
  return outputs;
}

}  // namespace

Status Plan::CheckOutputs(std::span<const TensorInfo> given) const {
  if (given.empty()) return {};
  if (given.size() != outputs().size()) {
    return InvalidArgument("%s: %d outputs were given; it must be %d, or none",
                           program->OutputName(0), given.size(), outputs().size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (const Status status = CheckOutput(given[i], outputs()[i]); !status.ok())
      return status.In(program->OutputName(i));
  }
  return {};
}

StatusOr<Plan> Plan::Make(std::shared_ptr<const CheckedProgram> program,
                          std::span<const TensorInfo> inputs, std::span<const TensorInfo> outputs,
                          IsaSet isa, const Weights& weights) {
  Draft draft(isa, weights);
  RunChecks later;
  TD_ASSIGN_OR_RETURN(std::vector<int> results, AddProgram(*program, inputs, draft, later));
  Plan plan = {.program = std::move(program)};
  for (int i = 0; i < std::ssize(inputs); ++i) plan.tensors.push_back(draft.info(i));
  for (const int value : results) plan.tensors.push_back(draft.info(value).Packed());
  TD_RETURN_IF_ERROR(plan.CheckOutputs(outputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_dense()) continue;
    TensorInfo& value = plan.tensors[inputs.size() + i];
    TD_ASSIGN_OR_RETURN(TensorInfo placed, outputs[i].PlacedAt(0));
    placed.set_layout(value.layout());
    TD_RETURN_IF_ERROR(placed.SetQuantization(value.quantization()));
    value = std::move(placed);
  }
  std::vector<TensorInfo> placed(plan.outputs().begin(), plan.outputs().end());
  for (const int value : later.values) {
    results.push_back(value);
    placed.push_back(draft.info(value).Packed());
  }
  TD_RETURN_IF_ERROR(draft.SetOutputs(results, placed));
  TD_ASSIGN_OR_RETURN(plan.route,
                      MakeRoute(Optimize(draft), std::move(later.checks), isa, weights));
  // A node's own weight covers a few passes for each step.
  for (const Route::Leg& leg : plan.route.legs)
    plan.weight += std::max<int64_t>(
        leg.segment->cpu.num_passes() / 4 - std::ssize(leg.segment->sequence.steps), 0);
  plan.route.batch_window = plan.program->batch_window;
  return plan;
}

}  // namespace tensord
