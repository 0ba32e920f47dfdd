#include "compiler/graph_builder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <unordered_set>

#include "compiler/casts.h"
#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/dcheck.h"
#include "core/element.h"
#include "core/errors.h"
#include "core/signature.h"
#include "kernels/base/preemption.h"
#include "kernels/base/validation.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

// Keeps the sum of a program's temporaries from overflowing.
constexpr int64_t kMaxValueBytes = int64_t{1} << 46;
// The folding budget grows by this much for each byte of the program's own constants.
constexpr int64_t kFoldBytesPerByte = 32;
// A folded result may be this large, or else 4 times its inputs, which allows for floats that were
// stored in 8 bits.
constexpr int64_t kSmallFoldBytes = int64_t{1} << 20;
// The most that AddAgain folds. A larger result would be held for each shape, and is seldom used
// twice.
constexpr int64_t kMostRefoldBytes = int64_t{4} << 10;

Status TooCostly() { return {StatusCode::kResourceExhausted, "it is too costly to fold"}; }

}  // namespace

int GraphBuilder::AddInput(const TensorInfo& info) {
  TD_DCHECK(std::ssize(values_) == num_inputs_);
  values_.push_back({info});
  return num_inputs_++;
}

int GraphBuilder::AddConstant(const TensorInfo& info, ConstantPtr constant) {
  fold_bytes_left_ += kFoldBytesPerByte * constant->size();
  values_.push_back({info, std::move(constant)});
  return static_cast<int>(values_.size()) - 1;
}

StatusOr<int> GraphBuilder::AddBound(const TensorInfo& info, std::string_view bytes) {
  TD_DCHECK(std::ssize(bytes) == info.dense_size());
  TD_ASSIGN_OR_RETURN(ConstantPtr constant,
                      weights_.Load(info.dense_size(), [&](std::span<std::byte> room) {
                        std::ranges::copy(std::as_bytes(std::span(bytes)), room.begin());
                        return Status();
                      }));
  values_.push_back({.info = info, .constant = std::move(constant), .varies = true});
  return static_cast<int>(values_.size()) - 1;
}

bool GraphBuilder::Spend(int64_t bytes) {
  if (bytes > fold_bytes_left_) return false;
  fold_bytes_left_ -= bytes;
  return true;
}

StatusOr<int> GraphBuilder::AddNumbers(DType dtype, const Shape& shape, const Floats& values) {
  TD_ASSIGN_OR_RETURN(const TensorInfo info, TensorInfo::Dense(dtype, shape));
  if (info.num_elements() != std::ssize(values))
    return Error(StatusCode::kInternal, "%s was given %d values", info.ToString(), values.size());
  if (!Spend(info.dense_size())) return TooCostly();
  TD_ASSIGN_OR_RETURN(ConstantPtr constant,
                      weights_.Load(info.dense_size(), [&](std::span<std::byte> bytes) {
                        for (size_t i = 0; i < values.size(); ++i)
                          StoreAs(dtype, values[i], &bytes[i * SizeOf(dtype)]);
                        return Status();
                      }));
  values_.push_back({info, std::move(constant)});
  return static_cast<int>(values_.size()) - 1;
}

StatusOr<std::vector<TensorInfo>> GraphBuilder::Infer(Node& node) const {
  TD_ASSIGN_OR_RETURN(node.attributes, ResolveAttributes(*node.op, node.attributes));
  return InferResolved(node);
}

StatusOr<std::vector<TensorInfo>> GraphBuilder::InferResolved(const Node& node) const {
  PreemptionPoint();
  std::vector<TensorInfo> inputs;
  inputs.reserve(node.inputs.size());
  for (const int value : node.inputs) inputs.push_back(info(value));
  TD_ASSIGN_OR_RETURN(std::vector<TensorInfo> outputs,
                      InferOutputs(*node.op, node.attributes, inputs));
  for (const TensorInfo& output : outputs) {
    if (output.total_size() <= kMaxValueBytes) continue;
    return InvalidArgument("%s: its result %s has %d bytes; it may have at most 2^46",
                           node.op->description.name, output.ToString(), output.total_size());
  }
  return outputs;
}

StatusOr<std::vector<GraphBuilder::Value>> GraphBuilder::Evaluate(
    const Node& node, const std::vector<TensorInfo>& outputs, int64_t most_bytes, bool may_grow) {
  const Operator& op = *node.op;
  const auto is_constant = [this](int value) { return constant(value) != nullptr; };
  if (op.is_random || (op.reads_inputs && !std::ranges::all_of(node.inputs, is_constant)))
    return Status(StatusCode::kInvalidArgument, "not constant");
  std::vector<TensorInfo> inputs;
  std::vector<OpContext::Source> sources;
  std::vector<std::byte*> memory;
  for (const int value : node.inputs) {
    const Constant* known = op.reads_inputs ? constant(value) : nullptr;
    inputs.push_back(info(value));
    sources.push_back({nullptr, true});  // Nothing is worth packing for one run.
    memory.push_back(known != nullptr ? const_cast<std::byte*>(known->data()) : nullptr);
  }
  const OpContext context = {node.attributes, inputs, outputs, sources};

  std::vector<Value> results;
  for (int i = 0; op.view && i < std::ssize(outputs); ++i) {
    // A view that repeats elements would pass the limit on a result's size unnoticed.
    const std::optional<TensorInfo> view = op.view(context, i);
    if (view && view->dense_size() <= std::max(inputs[0].dense_size(), kSmallFoldBytes))
      results.push_back({*view, values_[node.inputs[0]].constant});
  }
  if (results.size() == outputs.size()) return results;

  std::string key;
  AppendBytes(key, op.description.name, Signature(node.attributes));
  int64_t input_bytes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    AppendBytes(key, inputs[i].Signature(), inputs[i].offset());
    if (!op.reads_inputs) continue;
    AppendBytes(key, constant(node.inputs[i])->digest());
    input_bytes += inputs[i].dense_size();
  }
  // One constant holds all the outputs.
  std::vector<int64_t> offsets;
  int64_t size = 0;
  for (const TensorInfo& output : outputs) {
    offsets.push_back(size);
    size += RoundUp(output.dense_size(), kSlackBytes);
  }
  // An operator that reads no input, such as shape, has no budget: its result is small, and cannot
  // be left to a run.
  const int64_t budget = op.reads_inputs ? fold_bytes_left_ : INT64_MAX;
  if (!may_grow)
    most_bytes = std::min(std::max(4 * input_bytes + 1024, kSmallFoldBytes), most_bytes);
  if (size > most_bytes || input_bytes + size > budget) return TooCostly();
  const CpuPlan plan = op.plan_cpu(context, isa_);
  int64_t cost = input_bytes + size + plan.scratch_bytes;
  for (const ParallelLoop& loop : plan.loops) {
    const int64_t more = std::clamp<int64_t>(loop.window.CountTiles(loop.grain) - 1, 0, 1 << 30);
    cost += more * kWindowBytes;
  }
  // A fold that is refused is still charged a little, since planning it took time.
  fold_bytes_left_ -= cost > budget ? input_bytes + size : cost;
  if (cost > budget) return TooCostly();
  TD_ASSIGN_OR_RETURN(const WeightBytes scratch, WeightBytes::Allocate(plan.scratch_bytes));
  TD_ASSIGN_OR_RETURN(const ConstantPtr made, weights_.Fold(key, size, [&](std::byte* bytes) {
    std::vector<std::byte*> targets;
    for (const int64_t offset : offsets) targets.push_back(bytes + offset);
    for (const ParallelLoop& loop : plan.loops) {
      for (int64_t i = 0, count = loop.window.CountTiles(loop.grain); i < count; ++i) {
        PreemptionPoint();
        loop.run({memory, targets, scratch.data()}, loop.window.Tile(i, loop.grain));
      }
    }
  }));
  results.clear();
  for (size_t i = 0; i < outputs.size(); ++i) {
    TD_ASSIGN_OR_RETURN(TensorInfo placed, outputs[i].PlacedAt(offsets[i]));
    results.push_back({std::move(placed), made});
  }
  return results;
}

std::vector<int> GraphBuilder::AddCheckedNode(Node node, std::vector<TensorInfo> outputs) {
  node.name = node_name_;
  for (const int value : node.inputs) ++values_[value].uses;
  for (TensorInfo& output : outputs) {
    node.outputs.push_back(static_cast<int>(values_.size()));
    const auto index = static_cast<int>(nodes_.size());
    values_.push_back(
        {.info = std::move(output), .producer = index, .definition = index, .op = node.op});
  }
  return nodes_.emplace_back(std::move(node)).outputs;
}

Status GraphBuilder::CastInputs(Node& node) {
  TD_ASSIGN_OR_RETURN(node.attributes, ResolveAttributes(*node.op, node.attributes));
  std::vector<TensorInfo> inputs;
  for (const int value : node.inputs) inputs.push_back(info(value));
  std::vector<DType> types = RequiredInputTypes(*node.op, {node.attributes, inputs});
  // A node that reads only the program's inputs starts no pattern, and is best left whole.
  if (types.empty() && std::ranges::any_of(node.inputs, [&](int v) { return v >= num_inputs_; }))
    types = PromotedInputTypes(*node.op, {node.attributes, inputs});
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i] == inputs[i].dtype()) continue;
    TD_ASSIGN_OR_RETURN(const Operator* cast, FindOperator("cast"));
    TD_ASSIGN_OR_RETURN(const std::vector<int> converted,
                        Add(*cast, {{"dtype", DTypeName(types[i])}}, {node.inputs[i]}));
    node.inputs[i] = converted[0];
  }
  return {};
}

StatusOr<std::vector<int>> GraphBuilder::Add(const Operator& op, const Attributes& attributes,
                                             const std::vector<int>& inputs) {
  return Add({&op, attributes, inputs});
}

StatusOr<std::vector<int>> GraphBuilder::Add(Node node) {
  TD_RETURN_IF_ERROR(CastInputs(node));
  return AddOrFold(std::move(node), INT64_MAX);
}

StatusOr<std::vector<int>> GraphBuilder::AddAgain(Node node) {
  return AddOrFold(std::move(node), kMostRefoldBytes);
}

StatusOr<std::vector<int>> GraphBuilder::AddOrFold(Node node, int64_t most_bytes) {
  node.outputs.clear();
  TD_ASSIGN_OR_RETURN(std::vector<TensorInfo> outputs, InferResolved(node));
  if (node.is("dequantize") && constant(node.inputs[0]) != nullptr && most_bytes == INT64_MAX &&
      SizeOf(info(node.inputs[0]).dtype()) == 1 && outputs[0].num_elements() > 1) {
    first_deferred_ = first_deferred_.value_or(nodes_.size());
    return AddCheckedNode(std::move(node), std::move(outputs));
  }
  StatusOr<std::vector<Value>> folded = Evaluate(node, outputs, most_bytes);
  if (folded.ok()) return AddFolded(std::move(node), *std::move(folded));
  if (!node.op->reads_inputs) return folded.status().In(node.op->description.name);
  return AddCheckedNode(std::move(node), std::move(outputs));
}

bool GraphBuilder::Varies(const Node& node) const {
  return !node.computed.empty() || std::ranges::any_of(node.inputs, [this](int value) {
    return constant(value) == nullptr || varies(value);
  });
}

void GraphBuilder::NoteFolded(size_t index, std::vector<Value> folded) {
  Node& node = nodes_[index];
  const bool is_varying = Varies(node);
  for (size_t i = 0; i < folded.size(); ++i) {
    Value& value = values_[node.outputs[i]];
    value = {std::move(folded[i].info), std::move(folded[i].constant), -1, value.uses, is_varying};
    if (is_varying) value.definition = static_cast<int>(index), value.op = node.op;
  }
  node.op = nullptr;
}

std::vector<int> GraphBuilder::AddFolded(Node node, std::vector<Value> folded) {
  node.name = node_name_;
  for (size_t i = 0; i < folded.size(); ++i) {
    node.outputs.push_back(static_cast<int>(values_.size()));
    values_.emplace_back();
  }
  nodes_.push_back(std::move(node));
  NoteFolded(nodes_.size() - 1, std::move(folded));
  return nodes_.back().outputs;
}

StatusOr<int> GraphBuilder::AddOne(std::string_view op, const Attributes& attributes,
                                   const std::vector<int>& inputs) {
  TD_ASSIGN_OR_RETURN(const Operator* found, FindOperator(op));
  TD_ASSIGN_OR_RETURN(const std::vector<int> outputs, Add(*found, attributes, inputs));
  return outputs[0];
}

bool GraphBuilder::FoldNode(size_t index, bool may_grow) {
  const Node& node = nodes_[index];
  std::vector<TensorInfo> outputs;
  for (const int value : node.outputs) outputs.push_back(info(value));
  StatusOr<std::vector<Value>> folded = Evaluate(node, outputs, INT64_MAX, may_grow);
  if (!folded.ok()) return false;
  NoteFolded(index, *std::move(folded));
  Release(node.inputs);
  return true;
}

void GraphBuilder::FoldDeferred() {
  std::vector<bool> is_output(values_.size());
  for (const int value : outputs_) is_output[value] = true;
  for (size_t i = first_deferred_.value_or(nodes_.size()); i < nodes_.size(); ++i) {
    if (nodes_[i].op != nullptr &&
        std::ranges::none_of(nodes_[i].outputs, [&](int v) { return is_output[v]; }))
      FoldNode(i, false);
  }
  first_deferred_.reset();
}

bool GraphBuilder::FoldFor(int value) {
  std::set<int> producers;
  for (std::vector<int> open = {value}; !open.empty();) {
    const int producer = values_[open.back()].producer;
    open.pop_back();
    if (producer >= 0 && producers.insert(producer).second)
      open.insert(open.end(), nodes_[producer].inputs.begin(), nodes_[producer].inputs.end());
  }
  return std::ranges::all_of(producers, [this](int index) { return FoldNode(index, true); }) &&
         constant(value) != nullptr;
}

void GraphBuilder::Rebuild(const std::function<StatusOr<std::vector<int>>(const Node&)>& rule) {
  std::vector<int> renamed(values_.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  for (Value& value : values_) value.uses = value.producer < 0 ? 0 : value.uses;
  const auto is_like = [this](int made, int old) {
    return CheckOutput(info(old), info(made)).ok() && info(made).layout() == info(old).layout() &&
           info(made).quantization() == info(old).quantization();
  };
  // NOLINTNEXTLINE(modernize-loop-convert): the rule adds more.
  for (size_t i = 0, end = nodes_.size(); i < end; ++i) {
    if (nodes_[i].op == nullptr) continue;
    PreemptionPoint();
    Node node = std::exchange(nodes_[i], {});
    for (int& value : node.inputs) value = renamed[value];
    node_name_ = node.name;
    const std::vector<int> old = node.outputs;
    StatusOr<std::vector<int>> made = rule(node);
    if (!made.ok() || !std::ranges::equal(*made, old, is_like)) {
      std::vector<TensorInfo> outputs;
      for (const int value : std::exchange(node.outputs, {}))
        outputs.push_back(info(value).Packed());
      made = AddCheckedNode(std::move(node), std::move(outputs));
    }
    for (size_t j = 0; j < old.size(); ++j) values_[old[j]].renamed = renamed[old[j]] = (*made)[j];
  }
  std::vector<int> results;
  std::vector<TensorInfo> placed;
  for (const int value : std::exchange(outputs_, {})) {
    results.push_back(renamed[value]);
    placed.push_back(info(value));
  }
  SetOutputs(results, placed);
}

StatusOr<int> GraphBuilder::Fold(std::string_view op, const Attributes& attributes,
                                 const std::vector<int>& constants) {
  Node node = {nullptr, attributes, constants};
  TD_ASSIGN_OR_RETURN(node.op, FindOperator(op));
  TD_ASSIGN_OR_RETURN(const std::vector<TensorInfo> outputs, Infer(node));
  TD_ASSIGN_OR_RETURN(std::vector<Value> folded, Evaluate(node, outputs));
  return AddFolded(std::move(node), std::move(folded))[0];
}

void GraphBuilder::SetOutputs(const std::vector<int>& values,
                              const std::vector<TensorInfo>& placed) {
  TD_DCHECK(values.size() == placed.size());
  node_name_.clear();
  std::unordered_set<int> taken;
  for (size_t i = 0; i < values.size(); ++i) {
    int value = values[i];
    if (Producer(value) == nullptr || !taken.insert(value).second)
      value = AddCheckedNode({*FindOperator("copy"), {}, {value}}, {placed[i]})[0];
    values_[value].info = placed[i];
    ++values_[value].uses;
    outputs_.push_back(value);
  }
  std::vector<int> unused;
  for (const Node& node : nodes_) {
    if (node.op == nullptr || uses(node.outputs[0]) > 0) continue;
    unused.push_back(node.outputs[0]);
    ++values_[node.outputs[0]].uses;
  }
  Release(std::move(unused));
}

void GraphBuilder::Release(std::vector<int> values) {
  while (!values.empty()) {
    Value& value = values_[values.back()];
    values.pop_back();
    if (--value.uses > 0 || value.producer < 0) continue;
    Node& node = nodes_[value.producer];
    if (std::ranges::any_of(node.outputs, [this](int output) { return uses(output) > 0; }))
      continue;
    node.op = nullptr;
    values.insert(values.end(), node.inputs.begin(), node.inputs.end());
  }
}

template <typename Number>
std::optional<std::vector<Number>> GraphBuilder::Numbers(int value, int64_t most) const {
  std::optional<std::vector<Number>> numbers = Peek<Number>(value, most);
  if (numbers) Guard(value);
  return numbers;
}

template <typename Number>
std::optional<std::vector<Number>> GraphBuilder::Peek(int value, int64_t most) const {
  if (constant(value) == nullptr || info(value).num_values() > most) return std::nullopt;
  const TensorInfo dense = info(value).Packed();
  std::vector<std::byte> bytes(dense.dense_size());
  if (!bytes.empty()) CopyTensor(info(value), constant(value)->data(), dense, bytes.data());
  std::vector<Number> numbers;
  for (size_t at = 0; at < bytes.size(); at += SizeOf(dense.dtype()))
    numbers.push_back(LoadAs<Number>(dense.dtype(), &bytes[at]));
  return numbers;
}

template std::optional<Floats> GraphBuilder::Numbers(int, int64_t) const;
template std::optional<Ints> GraphBuilder::Numbers(int, int64_t) const;
template std::optional<Floats> GraphBuilder::Peek(int, int64_t) const;
template std::optional<Ints> GraphBuilder::Peek(int, int64_t) const;

void GraphBuilder::Guard(int value) const {
  if (varies(value)) guards_.insert(value);
}

void GraphBuilder::Guard(const Node& node) const {
  for (const auto& [attribute, value] : node.computed) Guard(value);
}

int GraphBuilder::Current(int value) const {
  while (values_[value].renamed >= 0) value = values_[value].renamed;
  return value;
}

std::optional<Node> GraphBuilder::Definition(int value) const {
  if (values_[value].definition < 0) return std::nullopt;
  Node node = nodes_[values_[value].definition];
  node.op = values_[value].op;
  return node;
}

const Node* GraphBuilder::Producer(int value) const {
  return values_[value].producer < 0 ? nullptr : &nodes_[values_[value].producer];
}

const Node* GraphBuilder::Absorbable(int value, std::string_view op) const {
  const Node* node = Producer(value);
  return node != nullptr && uses(value) == 1 && node->is(op) ? node : nullptr;
}

std::vector<const Node*> GraphBuilder::nodes() const {
  std::vector<const Node*> live;
  for (const Node& node : nodes_) {
    if (node.op != nullptr) live.push_back(&node);
  }
  return live;
}

bool GraphBuilder::Replace(const Node& last, const Operator& op, const Attributes& attributes,
                           const std::vector<int>& inputs) {
  Node node = {&op, attributes, inputs, last.outputs, {}, last.name};
  const StatusOr<std::vector<TensorInfo>> outputs = Infer(node);
  if (!outputs.ok() || outputs->size() != last.outputs.size()) return false;
  for (size_t i = 0; i < outputs->size(); ++i) {
    if (!CheckOutput(info(last.outputs[i]), (*outputs)[i]).ok()) return false;
  }
  if (&op == last.op && attributes == last.attributes) {
    node.computed = last.computed;
  } else {
    Guard(last);
  }
  for (const int value : node.inputs) ++values_[value].uses;
  for (const int value : node.outputs) values_[value].op = &op;
  Node& place = nodes_[values_[last.outputs[0]].producer];
  Release(std::exchange(place, std::move(node)).inputs);
  return true;
}

bool GraphBuilder::Replace(const Node& last, std::string_view op, const Attributes& attributes,
                           const std::vector<int>& inputs) {
  const StatusOr<const Operator*> found = FindOperator(op);
  return found.ok() && Replace(last, **found, attributes, inputs);
}

LoweredGraph GraphBuilder::Lower() {
  LoweredGraph graph = {.num_inputs = num_inputs_,
                        .num_outputs = static_cast<int>(outputs_.size())};
  graph.values.reserve(values_.size());
  std::vector<int> numbers(values_.size(), -1);
  const auto number = [&](int value) {
    if (numbers[value] >= 0) return;
    numbers[value] = static_cast<int>(graph.values.size());
    graph.values.push_back(std::move(values_[value].info));
    if (constant(value) != nullptr) graph.constants.push_back(values_[value].constant);
  };
  for (int value = 0; value < num_inputs_; ++value) number(value);
  std::ranges::for_each(outputs_, number);
  graph.nodes.reserve(nodes_.size());
  for (Node& node : nodes_) {
    if (node.op != nullptr) graph.nodes.push_back(std::move(node));
  }
  for (const Node& node : graph.nodes) std::ranges::for_each(node.outputs, number);
  for (Node& node : graph.nodes) {
    node.computed.clear();
    std::ranges::for_each(node.inputs, number);
    for (int& value : node.inputs) value = numbers[value];
    for (int& value : node.outputs) value = numbers[value];
  }
  return graph;
}

}  // namespace tensord
