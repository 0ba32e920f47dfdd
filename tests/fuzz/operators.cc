// Short programs of any operators, with attributes drawn from their descriptions, planned and run.
#include <algorithm>
#include <cmath>
#include <memory>

#include "backends/cpu/executable.h"
#include "backends/opencl/executable.h"
#include "compiler/passes/optimize.h"
#include "fuzz.h"
#include "kernels/registry/registry.h"

namespace tensord::fuzz {
namespace {

constexpr int kTries = 24;  // For a call that the shape rule accepts.
constexpr int64_t kMostBytes = int64_t{1} << 20;
constexpr int64_t kMostWindows = 64;

// Of the exact size, so that AddressSanitizer sees a stray access.
std::shared_ptr<std::byte> Allocate(int64_t size, size_t alignment) {
  void* memory = nullptr;
  Require(posix_memalign(&memory, alignment, std::max<int64_t>(size, 1)) == 0, "out of memory");
  return {static_cast<std::byte*>(memory), std::free};
}

class Maker {
 public:
  explicit Maker(Draw& draw) : draw_(draw), hostile_(draw.Below(3) == 2) {}

  TensorInfo AnyTensor(const TensorInfo& like) {
    Shape shape = like.shape();
    const int kind = draw_.Below(8);
    if (kind == 1) shape = {};
    if (kind == 2 && shape.size() > 1) shape = {shape[1]};
    if (kind == 3 && !shape.empty()) shape[draw_.Below(like.rank())] = Extent();
    if (kind == 4 && shape.size() > 2)
      shape = {Extent(), shape[1], 1 + draw_.Below(3), 1 + draw_.Below(3)};
    if (kind == 5 && !shape.empty()) shape = {shape.back(), Extent()};
    if (kind >= 6) {
      shape.resize(draw_.Pick({4, 3, 2, 1, 5}));
      for (int64_t& extent : shape) extent = Extent();
    }
    const DType dtype =
        draw_.Below(4) == 3 ? kAllDTypes[draw_.Below(kAllDTypes.size())] : like.dtype();
    const StatusOr<TensorInfo> info =
        TensorInfo::Dense(dtype, shape, draw_.Below(16) == 15 ? 3 : 1);
    return info.ok() && info->dense_size() <= kMostBytes ? *info : TensorInfo();
  }

  Attributes AnyAttributes(const OperatorDescription& description, int rank) {
    Attributes attributes;
    for (const AttributeDescription& wanted : description.attributes) {
      if (wanted.required || draw_.Below(3) == 2) attributes[wanted.name] = AnyValue(wanted, rank);
    }
    return attributes;
  }

 private:
  int64_t Extent() { return draw_.Pick({2, 1, 3, 4, 6, 3, 8, 0, 17, 36}); }
  int64_t Integer() {
    return hostile_ && draw_.Below(2) == 1 ? draw_.Number() : draw_.Pick({1, 2, 0, 3, -1, 5});
  }
  double Real() {
    if (hostile_ && draw_.Below(4) == 3) return draw_.Any<double>();
    return hostile_ && draw_.Below(8) == 7 ? draw_.Pick<double>({NAN, INFINITY, -INFINITY, 1e-300})
                                           : Integer() / 2.0;
  }

  Attribute AnyValue(const AttributeDescription& wanted, int rank) {
    const int count = std::max(draw_.Pick({rank - 2, 2 * rank - 4, rank, 2 * rank, 1, 2, 3, 4}), 0);
    switch (wanted.type) {
      case AttributeType::kBool:
        return draw_.Below(2) == 0;
      case AttributeType::kInt:
        return Integer();
      case AttributeType::kFloat:
        return Real();
      case AttributeType::kString:
        return wanted.choices.empty()
                   ? "f32"
                   : wanted.choices[draw_.Below(static_cast<int>(wanted.choices.size()))];
      case AttributeType::kInts: {
        Ints numbers(count);
        for (int64_t& number : numbers) number = Integer();
        return numbers;
      }
      case AttributeType::kFloats:
        break;
    }
    Floats numbers(count);
    for (double& number : numbers) number = Real();
    return numbers;
  }

  Draw& draw_;
  const bool hostile_;
};

// Bytes that are moderate numbers in most types, or else anything.
void Fill(Draw& draw, std::span<std::byte> bytes) {
  uint32_t state = draw.Any<uint8_t>();
  const uint32_t mask = draw.Pick({0x41, 0xff, 0x01, 0xc3});
  for (std::byte& byte : bytes)
    byte = std::byte((state = state * 1664525 + 1013904223) >> 24 & mask);
}

void Run(Draw& draw, const LoweredGraph& lowered, IsaSet isa) {
  for (const Node& step : lowered.nodes) {
    const Status status = PlanForGpu(lowered, step, lowered.values, {}).status();
    Require(status.ok() || status.code() == StatusCode::kUnimplemented, status.ToString());
  }
  const CpuExecutable plan(lowered, isa);
  Require(plan.work_bytes() >= 0, "the work memory has overflowed");
  if (plan.work_bytes() > 16 * kMostBytes) return;
  // A tensor's place counts from a mapping, and any will do.
  static const auto* const kOrigin =
      new std::shared_ptr(std::make_shared<const Mapping>(Mapping::Anonymous(1).value()));
  std::vector<std::shared_ptr<std::byte>> memory;
  std::vector<HostTensor> tensors;
  for (int i = 0; i < lowered.num_inputs + lowered.num_outputs; ++i) {
    const int64_t size = lowered.values[i].extent().end;
    if (size > kMostBytes) return;
    std::byte* data = memory.emplace_back(Allocate(size, 16)).get();
    if (lowered.is_input(i)) Fill(draw, {data, static_cast<size_t>(size)});
    tensors.push_back({*kOrigin, reinterpret_cast<intptr_t>(data) -
                                     reinterpret_cast<intptr_t>((*kOrigin)->data())});
  }
  const std::shared_ptr<std::byte> work = Allocate(plan.work_bytes(), kSlackBytes);
  for (int stage = 0; stage < plan.num_stages(); ++stage) {
    if (plan.num_windows(stage) > kMostWindows) return;
    for (int64_t window = 0; window < plan.num_windows(stage); ++window)
      plan.RunWindow(stage, window, tensors, work.get());
  }
}

}  // namespace

void FuzzOperators(Draw& draw) {
  const IsaSet isa = draw.Below(4) == 3 ? IsaSet() : IsaSet::Detect();
  Maker maker(draw);
  GraphBuilder builder(isa);
  const auto any_op = [&]() -> const Operator& {
    return AllOperators()[draw.Any<uint16_t>() % AllOperators().size()];
  };
  const Operator* op = &any_op();
  const std::vector<DType>& types = op->description.types;
  const DType dtype = types.empty()
                          ? DType::kF32
                          : types[draw.Below(2) * draw.Below(static_cast<int>(types.size()))];
  std::vector<int> values = {
      builder.AddInput(maker.AnyTensor(*TensorInfo::Dense(dtype, {2, 4, 6, 3})))};
  for (int i = 0; i < 3; ++i) values.push_back(builder.AddInput(maker.AnyTensor(builder.info(0))));
  const auto operand = [&](const TensorInfo& like) {
    if (draw.Below(2) == 0) return values[draw.Below(static_cast<int>(values.size()))];
    const TensorInfo info = maker.AnyTensor(like);
    const auto fill = [&draw](std::span<std::byte> bytes) { return Fill(draw, bytes), Status(); };
    return builder.AddConstant(info, Weights().Load(info.dense_size(), fill).value());
  };

  int last = 0;
  for (int nodes = draw.Pick({1, 1, 2, 4}), tries = 0; nodes > 0 && !draw.empty();) {
    const OperatorDescription& description = op->description;
    const size_t count = description.inputs.size() - draw.Below(description.optional_inputs + 1) +
                         (description.repeats_input ? draw.Below(3) : 0);
    std::vector<int> inputs;
    while (inputs.size() < count)
      inputs.push_back(inputs.empty() ? last : operand(builder.info(last)));
    const StatusOr<std::vector<int>> outputs =
        builder.Add(*op, maker.AnyAttributes(description, builder.info(last).rank()), inputs);
    Require(outputs.status().code() != StatusCode::kInternal, outputs.status().message());
    if (outputs.ok()) values.push_back(last = outputs->back());
    if (!outputs.ok() && ++tries < kTries) continue;
    --nodes;
    tries = 0;
    op = &any_op();
  }
  if (last == 0) return;
  builder.SetOutputs({last}, {builder.info(last).Packed()});
  Run(draw, Optimize(builder), isa);
}

}  // namespace tensord::fuzz
