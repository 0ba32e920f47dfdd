#include "server/program/flow_run.h"

#include <algorithm>

#include "compiler/arena.h"
#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/preemption.h"
#include "kernels/base/validation.h"
#include "server/program/flow_shapes.h"

namespace tensord {
namespace {

using Step = Block::Step;
using Value = FlowRun::Value;

// A run that holds memory waits only so long for more, since two such could wait for each other.
constexpr Duration kLongestWait = std::chrono::seconds(10);
constexpr int64_t kLeastBlock = int64_t{64} << 10;

TensorInfo Bytes(int64_t count) { return *TensorInfo::Dense(DType::kU8, {count}); }

// A dense tensor within `memory`.
Value Within(const Value& memory, const TensorInfo& info, int64_t offset) {
  return {info, {memory.place.memory, memory.place.offset + offset}, memory.lease};
}

}  // namespace

FlowRun::FlowRun(Context context, std::shared_ptr<const Plan> plan, const Tensors& tensors)
    : context_(std::move(context)), plan_(std::move(plan)), frames_{{plan_->program->flow.get()}} {
  for (size_t i = 0; i < tensors.size(); ++i) {
    (i < plan_->num_inputs() ? values_[static_cast<int>(i)] : outputs_.emplace_back()) = {
        plan_->tensors[i], tensors[i]};
  }
}

std::optional<Continuation::Next> FlowRun::Advance(const GiveUp* give_up) {
  give_up_ = give_up;
  copied_ = 0;
  if (in_use_) {
    in_use_.reset();
    EndStep();
  }
  StatusOr<Next> next = Proceed();
  if (std::exchange(must_block_, false)) return std::nullopt;
  return next.ok() ? *std::move(next) : Next{next.status()};
}

void FlowRun::Release(bool is_reusable) {
  ledger_->is_reusable = is_reusable;
  in_use_.reset();
  values_.clear();
  frames_.clear();
  outputs_.clear();
}

Status FlowRun::MustBlock() {
  must_block_ = true;
  return {StatusCode::kUnavailable, "it must block"};
}

StatusOr<Continuation::Next> FlowRun::Proceed() {
  while (true) {
    Frame& frame = frames_.back();
    if (frame.next < frame.block->steps.size()) {
      const Step& step = frame.block->steps[frame.next];
      if (step.kind == Step::Kind::kSegment) return StartSegment(step);
      TD_RETURN_IF_ERROR(
          (step.kind == Step::Kind::kIf ? StartIf(step) : StartLoop(step)).In(step.label));
    } else if (frame.owner == nullptr) {
      TD_RETURN_IF_ERROR(Deliver());
      return Next();
    } else if (const Step& owner = *frame.owner; owner.kind == Step::Kind::kLoop) {
      TD_RETURN_IF_ERROR(EndTrip(frame).In(owner.label));
    } else {
      Leave(ValuesOf(frame.block->results));
    }
  }
}

std::vector<Value> FlowRun::ValuesOf(std::span<const int> numbers) const {
  std::vector<Value> values;
  for (const int number : numbers) values.push_back(values_.at(number));
  return values;
}

void FlowRun::Assign(std::span<const int> numbers, std::vector<Value> values) {
  for (size_t i = 0; i < numbers.size(); ++i) values_[numbers[i]] = std::move(values[i]);
}

void FlowRun::Drop(std::span<const int> numbers) {
  for (const int number : numbers) values_.erase(number);
}

void FlowRun::Leave(std::vector<Value> outputs) {
  Drop(frames_.back().block->locals);
  Assign(frames_.back().owner->outputs, std::move(outputs));
  frames_.pop_back();
  EndStep();
}

void FlowRun::EndStep() {
  Frame& frame = frames_.back();
  Drop(frame.block->steps[frame.next++].dead);
}

StatusOr<std::shared_ptr<const Plan>> FlowRun::PlanOf(const ProgramPtr& segment,
                                                      std::span<const TensorInfo> inputs,
                                                      std::span<const Literal> bound) {
  const ProgramCache::Variant variant = {bound, IsolatesNodes(context_.options)};
  if (give_up_ != nullptr) {
    return context_.programs.PlanFor(context_.client.user, segment, inputs, {},
                                     context_.options.priority, variant);
  }
  if (auto plan = context_.programs.FindPlan(*segment, inputs, variant)) return plan;
  return MustBlock();
}

StatusOr<Continuation::Next> FlowRun::StartSegment(const Step& step) {
  Next next;
  std::vector<std::shared_ptr<void>> in_use;
  std::vector<TensorInfo> inputs;
  std::vector<Literal> bound;
  for (const int number : step.inputs) {
    const Value& value = values_.at(number);
    if (inputs.size() < step.segment->inputs.size()) {
      inputs.push_back(value.info);
      next.tensors.push_back(value.place);
      in_use.push_back(value.lease);
      continue;
    }
    if (value.info.num_values() > kMaxComputedNumbers) {
      return InvalidArgument("%s decides a shape or an attribute, so it may have only %d values",
                             value.info.ToString(), kMaxComputedNumbers);
    }
    Literal& literal = bound.emplace_back(
        Literal{value.info.Packed(), std::string(value.info.dense_size(), '\0')});
    CopyTensor(value.info, value.data(), literal.info,
               reinterpret_cast<std::byte*>(literal.bytes.data()));
  }
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<const Plan> plan, PlanOf(step.segment, inputs, bound));
  int64_t size = 0;
  for (const TensorInfo& output : plan->outputs())
    size = std::min(size + RoundUp(output.total_size(), ArenaLayout::kAlignment), int64_t{1} << 60);
  TD_ASSIGN_OR_RETURN(const Value memory, Allocate(Bytes(size)));
  TD_ASSIGN_OR_RETURN(in_use.emplace_back(), Claim(plan->execution.arena_bytes));

  int64_t offset = 0;
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const TensorInfo& output = plan->outputs()[i];
    next.tensors.push_back((values_[step.outputs[i]] = Within(memory, output, offset)).place);
    offset += RoundUp(output.total_size(), ArenaLayout::kAlignment);
  }
  in_use.push_back(memory.lease);
  in_use_ = std::move(in_use);
  plan->usage->Note(context_.options.priority);
  next.execution = {plan, &plan->execution};
  return next;
}

Status FlowRun::StartIf(const Step& step) {
  const Value& condition = values_.at(step.inputs[0]);
  TD_ASSIGN_OR_RETURN(const bool is_taken, IsTrue(condition.info, condition.data()));
  frames_.push_back({&step.blocks[is_taken ? 0 : 1], &step});
  return {};
}

Status FlowRun::StartLoop(const Step& step) {
  std::vector<Value> inputs = ValuesOf(step.inputs);
  const TensorInfo& info = inputs[0].info;
  if (info.num_values() != 1 || !IsInteger(info.dtype()))
    return InvalidArgument("the count of trips is %s; it must be one integer", info.ToString());
  const auto most = LoadAs<int64_t>(info.dtype(), inputs[0].data() + info.offset());
  TD_ASSIGN_OR_RETURN(const bool starts, IsTrue(inputs[1].info, inputs[1].data()));
  if (most <= 0 || !starts) return SkipLoop(step);
  inputs.erase(inputs.begin());
  TD_ASSIGN_OR_RETURN(inputs[0], Allocate(*TensorInfo::Dense(DType::kI64, {})));
  StoreElement(int64_t{0}, inputs[0].place.data());
  const size_t stacks = step.outputs.size() + 1 - inputs.size();
  Assign(step.blocks[0].parameters, std::move(inputs));
  frames_.push_back({step.blocks.data(), &step, 0, 0, most, std::vector<Stack>(stacks)});
  return {};
}

Status FlowRun::SkipLoop(const Step& step) {
  std::vector<Value> outputs = ValuesOf(std::span(step.inputs).subspan(2));
  if (outputs.size() < step.outputs.size()) {
    if (give_up_ == nullptr) return MustBlock();
    FlowShapes shapes(*plan_->program, std::bind_front(&FlowRun::PlanOf, this));
    for (const auto& [number, value] : values_) shapes[number] = {value.info};
    const StatusOr<std::vector<FlowShapes::Fact>> results = shapes.FollowBody(step);
    while (outputs.size() < step.outputs.size()) {
      // Rows whose shape only a trip could tell are taken for numbers.
      const TensorInfo row =
          results.ok() ? (*results)[outputs.size() + 1].info.value_or(TensorInfo()) : TensorInfo();
      TD_ASSIGN_OR_RETURN(const TensorInfo empty, Stacked(row, 0));
      TD_ASSIGN_OR_RETURN(Value stack, Allocate(empty));
      outputs.push_back(std::move(stack));
    }
  }
  Assign(step.outputs, std::move(outputs));
  EndStep();
  return {};
}

Status FlowRun::AddRow(Stack& stack, const Value& row) {
  const TensorInfo dense = row.info.Packed();
  if (stack.rows == 0) stack.row = dense;
  TD_RETURN_IF_ERROR(CheckOutput(dense, stack.row).In("a row differs from the first"));
  const int64_t used = stack.rows * dense.dense_size();
  if (stack.memory.lease == nullptr || used + dense.dense_size() > stack.memory.info.total_size()) {
    TD_ASSIGN_OR_RETURN(
        Value larger, Allocate(Bytes(std::max(used + used / 2 + dense.dense_size(), kLeastBlock))));
    if (used > 0)
      TD_RETURN_IF_ERROR(
          Copy(Within(stack.memory, Bytes(used), 0), Within(larger, Bytes(used), 0)));
    stack.memory = std::move(larger);
  }
  TD_RETURN_IF_ERROR(Copy(row, Within(stack.memory, dense, used)));
  ++stack.rows;
  return {};
}

Status FlowRun::EndTrip(Frame& frame) {
  std::vector<Value> results = ValuesOf(frame.block->results);
  const size_t first_row = frame.block->parameters.size();
  for (size_t i = 0; i < frame.stacks.size(); ++i) {
    if (frame.stacks[i].rows == frame.trip)
      TD_RETURN_IF_ERROR(AddRow(frame.stacks[i], results[first_row + i]));
  }
  TD_ASSIGN_OR_RETURN(const bool goes_on, IsTrue(results[0].info, results[0].data()));
  if (goes_on && frame.trip + 1 < frame.most_trips) {
    TD_ASSIGN_OR_RETURN(results[0], Allocate(*TensorInfo::Dense(DType::kI64, {})));
    StoreElement(++frame.trip, results[0].place.data());
    Drop(frame.block->locals);
    Assign(frame.block->parameters, std::move(results));
    frame.next = 0;
    return {};
  }
  for (size_t i = 0; i < frame.stacks.size(); ++i) {
    const Stack& stack = frame.stacks[i];
    TD_ASSIGN_OR_RETURN(const TensorInfo all, Stacked(stack.row, stack.rows));
    results[first_row + i] = Within(stack.memory, all, 0);
  }
  results.erase(results.begin());
  Leave(std::move(results));
  return {};
}

Status FlowRun::Deliver() {
  std::vector<Value> results = ValuesOf(frames_[0].block->results);
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorInfo dense = results[i].info.Packed();
    if (!outputs_.empty()) {
      TD_RETURN_IF_ERROR(CheckOutput(outputs_[i].info, dense).In(plan_->program->OutputName(i)));
      TD_RETURN_IF_ERROR(Copy(results[i], outputs_[i]));
    } else if (results[i].lease == nullptr) {
      TD_ASSIGN_OR_RETURN(Value own, Allocate(dense));
      TD_RETURN_IF_ERROR(Copy(results[i], own));
      results[i] = std::move(own);
    }
  }
  if (outputs_.empty()) results_ = std::move(results);
  return {};
}

StatusOr<std::shared_ptr<void>> FlowRun::Claim(int64_t bytes) {
  if (bytes == 0) return std::shared_ptr<void>();
  MemoryQuota& quota = *context_.quota;
  const int64_t total = ledger_->bytes + std::min(bytes, int64_t{1} << 60);
  TD_RETURN_IF_ERROR(quota.CheckFitsAlone(total));
  const MemoryQuota::Request request = {context_.client, context_.options.priority, bytes};
  std::shared_ptr<MemoryQuota::Claim> claim = quota.TryTake(request);
  if (claim == nullptr) {
    if (give_up_ == nullptr) return MustBlock();
    // It cannot be waiting for others if all that is held is its own.
    const Time until = std::chrono::steady_clock::now() + kLongestWait;
    TD_ASSIGN_OR_RETURN(claim, quota.Take(request, [&] {
      if (ledger_->bytes == 0 ||
          (std::chrono::steady_clock::now() < until && quota.held() > ledger_->bytes)) {
        return (*give_up_)();
      }
      return Error(StatusCode::kResourceExhausted,
                   "the run holds %d bytes, and the settings max-daemon-bytes and "
                   "max-daemon-bytes-per-user leave no room for %d more",
                   ledger_->bytes.load(), bytes);
    }));
  }
  ledger_->bytes += bytes;
  plan_->program_usage->NoteRunBytes(total);
  return std::shared_ptr<void>(ledger_.get(), [ledger = ledger_, claim, bytes](void*) mutable {
    ledger->bytes -= bytes;
    claim.reset();
  });
}

StatusOr<Value> FlowRun::Allocate(const TensorInfo& info) {
  const int64_t bytes = std::max(info.total_size(), kLeastBlock);
  TD_ASSIGN_OR_RETURN(std::shared_ptr<void> claim, Claim(bytes));
  TD_ASSIGN_OR_RETURN(ArenaPool::Block block, context_.arenas.Take(bytes));
  const auto give_back = [&arenas = context_.arenas, ledger = ledger_, block, claim](void*) {
    if (ledger->is_reusable) arenas.Return(block);
  };
  Value value = {info};
  value.place.memory = block;
  value.lease = {ledger_.get(), give_back};
  return value;
}

Status FlowRun::Copy(const Value& from, const Value& to) {
  copied_ += from.info.dense_size();
  if (give_up_ == nullptr && copied_ > kWindowBytes) return MustBlock();
  const int64_t size = SizeOf(from.info.dtype());
  const Window all = Window::Over(from.info, to.info).Collapsed();
  for (int64_t i = 0, count = all.CountTiles(kBytesBetweenPoints / size); i < count; ++i) {
    if (i > 0 && give_up_ != nullptr) {
      PreemptionPoint();
      TD_RETURN_IF_ERROR((*give_up_)());
    }
    CopyWindow(all.Tile(i, kBytesBetweenPoints / size), size, from.data(), to.place.data());
  }
  return {};
}

}  // namespace tensord
