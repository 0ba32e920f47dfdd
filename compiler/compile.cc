#include "compiler/compile.h"

#include <algorithm>

#include "compiler/passes/index_bounds.h"
#include "compiler/passes/optimize.h"
#include "core/errors.h"
#include "kernels/base/validation.h"

namespace tensord {
namespace {

// Zero strides let a few bytes describe endless work.
constexpr int64_t kMaxBroadcastBytes = int64_t{4} << 30;
// The most numbers in a value that is used as a computed attribute.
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

StatusOr<Attribute> Compute(GraphBuilder& builder, AttributeType type, int value) {
  if (builder.constant(value) == nullptr) builder.FoldDeferred();
  const TensorInfo& info = builder.info(value);
  if (builder.constant(value) == nullptr) {
    return InvalidArgument(
        "it depends on the content of an input; it must follow from constants and shapes");
  }
  const bool real = type == AttributeType::kFloat || type == AttributeType::kFloats;
  const bool list = type == AttributeType::kInts || type == AttributeType::kFloats;
  const std::optional<Floats> floats = builder.Numbers(value, kMaxComputedNumbers);
  if (!floats || (!list && floats->size() != 1) || (!real && IsFloat(info.dtype()))) {
    return InvalidArgument("it is %s; it must be %s %s", info.ToString(),
                           list ? absl::StrFormat("up to %d", kMaxComputedNumbers) : "one",
                           real ? "real" : "integer");
  }
  if (real) return list ? Attribute(*floats) : Attribute(floats->front());
  const Ints ints = builder.Numbers<int64_t>(value, kMaxComputedNumbers).value_or(Ints{0});
  if (type == AttributeType::kBool) return Attribute(ints[0] != 0);
  return list ? Attribute(ints) : Attribute(ints[0]);
}

// The index checks that must wait for a run, and for each the builder's two values that hold the
// least and the greatest index.
struct RunChecks {
  std::vector<IndexCheck> checks;
  std::vector<int> values;
};

Status AddCheck(const GraphBuilder& builder, const IndexBounds& bounds, std::string where,
                RunChecks& later) {
  IndexCheck check = {std::move(where), builder.info(bounds.least).dtype(), bounds.extents,
                      bounds.of_exponents};
  const int64_t count = std::ssize(bounds.extents);
  const std::optional<Ints> least = builder.Numbers<int64_t>(bounds.least, count);
  const std::optional<Ints> greatest = builder.Numbers<int64_t>(bounds.greatest, count);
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

// `values` maps the program's value numbers to the builder's.
StatusOr<std::optional<IndexBounds>> AddNode(const ProgramNode& node, GraphBuilder& builder,
                                             std::vector<int>& values) {
  const std::string& op = node.op->description.name;
  for (const auto& [value, declared] : node.declared)
    TD_RETURN_IF_ERROR(
        CheckDeclared(builder.info(values[value]), declared, "model").In("a model's input"));
  Attributes attributes = node.attributes;
  for (const auto& [attribute, value] : node.computed) {
    StatusOr<Attribute> computed = Compute(builder, attribute->type, values[value]);
    if (!computed.ok()) return computed.status().In(op + ": " + attribute->name);
    attributes[attribute->name] = *std::move(computed);
  }
  std::vector<int> inputs;
  for (const int value : node.inputs) inputs.push_back(values[value]);
  TD_ASSIGN_OR_RETURN(std::optional<IndexBounds> exponents,
                      AddExponentBounds(builder, *node.op, attributes, inputs));
  TD_ASSIGN_OR_RETURN(const std::vector<int> outputs, builder.Add(*node.op, attributes, inputs));
  if (outputs.size() != node.outputs.size())
    return InvalidArgument("%s has %d outputs; it needs %d", op, node.outputs.size(),
                           outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = outputs[i];
  if (exponents) return exponents;
  return AddIndexBounds(builder, *node.op, attributes, inputs);
}

// Returns the builder's numbers of the outputs.
StatusOr<std::vector<int>> AddProgram(const CheckedProgram& program,
                                      std::span<const TensorInfo> inputs, GraphBuilder& builder,
                                      RunChecks& later) {
  if (inputs.size() != program.inputs.size()) {
    return InvalidArgument("the program was given %d inputs; it takes %d", inputs.size(),
                           program.inputs.size());
  }
  std::vector<int> values(program.num_values);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const StatusOr<TensorInfo> bound = BindInput(inputs[i], program.inputs[i]);
    if (!bound.ok()) return bound.status().In(program.InputName(i));
    values[i] = builder.AddInput(*bound);
  }
  for (const auto& [value, info, constant] : program.weights)
    values[value] = builder.AddConstant(info, constant);
  for (size_t i = 0; i < program.nodes.size(); ++i) {
    const ProgramNode& node = program.nodes[i];
    const std::string label = program.is_operator ? "" : NodeLabel(i, node.name);
    builder.SetNodeName(label);
    const StatusOr<std::optional<IndexBounds>> bounds = AddNode(node, builder, values);
    if (!bounds.ok()) return label.empty() ? bounds.status() : bounds.status().In(label);
    if (const std::optional<IndexBounds>& found = *bounds) {
      const std::string& op = node.op->description.name;
      TD_RETURN_IF_ERROR(AddCheck(builder, *found, label.empty() ? op : label + ": " + op, later));
    }
  }
  std::vector<int> outputs;
  for (const int value : program.outputs) outputs.push_back(values[value]);
  return outputs;
}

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

StatusOr<CompiledProgram> Compile(const CheckedProgram& program, std::span<const TensorInfo> inputs,
                                  std::span<const TensorInfo> outputs,
                                  const CompileOptions& options) {
  GraphBuilder builder(options.isa, options.weights);
  RunChecks later;
  TD_ASSIGN_OR_RETURN(std::vector<int> results, AddProgram(program, inputs, builder, later));
  std::vector<TensorInfo> placed;
  for (const int value : results) placed.push_back(builder.info(value).Packed());
  TD_RETURN_IF_ERROR(CheckOutputs(program, outputs, placed));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_dense()) continue;
    TD_ASSIGN_OR_RETURN(TensorInfo strided, outputs[i].PlacedAt(0));
    strided.set_layout(placed[i].layout());
    TD_RETURN_IF_ERROR(strided.SetQuantization(placed[i].quantization()));
    placed[i] = std::move(strided);
  }
  CompiledProgram compiled;
  for (int i = 0; i < std::ssize(inputs); ++i) compiled.tensors.push_back(builder.info(i));
  compiled.tensors.insert(compiled.tensors.end(), placed.begin(), placed.end());

  for (const int value : later.values) {
    results.push_back(value);
    placed.push_back(builder.info(value).Packed());
  }
  builder.SetOutputs(results, placed);
  compiled.graph = PartitionByDevice(Optimize(builder), std::move(later.checks), options.for_gpu);
  return compiled;
}

}  // namespace tensord
