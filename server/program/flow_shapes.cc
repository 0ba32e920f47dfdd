#include "server/program/flow_shapes.h"

#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"

namespace tensord {
namespace {

using Fact = FlowShapes::Fact;
using Facts = std::vector<Fact>;

// The number of a value that is known, and has one.
std::optional<int64_t> NumberOf(const Fact& fact) {
  if (!fact.info || !fact.bytes || fact.info->num_values() != 1 || IsFloat(fact.info->dtype()))
    return std::nullopt;
  return LoadAs<int64_t>(fact.info->dtype(),
                         reinterpret_cast<const std::byte*>(fact.bytes->data()));
}

bool AreAlike(const Fact& a, const Fact& b) {
  return a.info && b.info && a.info->Packed().Signature() == b.info->Packed().Signature();
}

}  // namespace

StatusOr<TensorInfo> Stacked(const TensorInfo& row, int64_t rows) {
  Shape shape = row.shape();
  shape.insert(shape.begin(), rows);
  return WithShape(row, std::move(shape));
}

StatusOr<Facts> FlowShapes::Follow(const Block& block) {
  for (const Block::Step& step : block.steps) {
    using enum Block::Step::Kind;
    TD_ASSIGN_OR_RETURN(Facts outputs, step.kind == kSegment ? OfSegment(step)
                                       : step.kind == kIf    ? OfIf(step)
                                                             : OfLoop(step));
    for (size_t i = 0; i < outputs.size(); ++i) facts_[step.outputs[i]] = std::move(outputs[i]);
  }
  Facts results;
  for (const int value : block.results) results.push_back(facts_[value]);
  return results;
}

StatusOr<Facts> FlowShapes::OfSegment(const Block::Step& step) {
  Facts outputs(step.outputs.size());
  std::vector<TensorInfo> inputs;
  std::vector<Literal> bound;
  for (const int value : step.inputs) {
    const auto& [info, bytes] = facts_[value];
    if (!info) return outputs;
    if (inputs.size() < step.segment->inputs.size()) {
      inputs.push_back(*info);
    } else {
      if (!bytes) return outputs;
      bound.push_back({*info, *bytes});
    }
  }
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<const Plan> plan,
                      planner_(step.segment, inputs, bound));
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].info = plan->outputs()[i];
    if (const std::optional<Literal>& known = plan->known[i]) outputs[i].bytes = known->bytes;
  }
  return outputs;
}

StatusOr<Facts> FlowShapes::OfIf(const Block::Step& step) {
  if (const std::optional<int64_t> condition = NumberOf(facts_[step.inputs[0]]))
    return Follow(step.blocks[*condition != 0 ? 0 : 1]);
  const StatusOr<Facts> first = Follow(step.blocks[0]);
  const StatusOr<Facts> second = Follow(step.blocks[1]);
  // A branch that these shapes do not fit gives no result.
  if (second.status().code() == StatusCode::kInvalidArgument) return first;
  if (first.status().code() == StatusCode::kInvalidArgument) return second;
  Facts outputs(step.outputs.size());
  for (size_t i = 0; first.ok() && second.ok() && i < outputs.size(); ++i) {
    if (AreAlike((*first)[i], (*second)[i])) outputs[i].info = (*first)[i].info;
  }
  return outputs;
}

StatusOr<Facts> FlowShapes::FollowBody(const Block::Step& loop) {
  const Block& body = loop.blocks[0];
  facts_[body.parameters[0]] = {*TensorInfo::Dense(DType::kI64, {})};
  for (size_t i = 1; i < body.parameters.size(); ++i)
    facts_[body.parameters[i]] = {facts_[loop.inputs[i + 1]].info};
  return Follow(body);
}

Facts FlowShapes::OfLoop(const Block::Step& step) {
  Facts outputs(step.outputs.size());
  const StatusOr<Facts> results = FollowBody(step);
  if (!results.ok()) return outputs;
  // If every carried value keeps its shape, each trip is like the first.
  const size_t carried = step.inputs.size() - 2;
  for (size_t i = 0; i < carried; ++i) {
    if (!AreAlike(facts_[step.inputs[i + 2]], (*results)[i + 1])) return outputs;
  }
  const std::optional<int64_t> trips = NumberOf(facts_[step.inputs[0]]);
  const bool makes_all = NumberOf(facts_[step.inputs[1]]).value_or(0) != 0 &&
                         NumberOf(results->front()).value_or(0) != 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<TensorInfo>& info = (*results)[i + 1].info;
    if (i < carried) {
      outputs[i].info = info;
    } else if (info && trips && makes_all) {
      const StatusOr<TensorInfo> stack = Stacked(*info, std::max<int64_t>(*trips, 0));
      if (stack.ok()) outputs[i].info = *stack;
    }
  }
  return outputs;
}

}  // namespace tensord
