#include "harness.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "absl/strings/str_join.h"
#include "backends/cpu/executable.h"
#include "backends/opencl/run.h"
#include "compiler/passes/optimize.h"
#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/errors.h"
#include "kernels/base/validation.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

// As a float of any type this is a large number or NaN, which a sum or a maximum would show.
constexpr int kPattern = 0x7f;

std::string RunOnCpu(IsaSet isa, const LoweredGraph& lowered,
                     const std::vector<HostTensor>& tensors, uint64_t order) {
  const CpuExecutable plan(lowered, isa);
  const GuardedTensor work(Dense(DType::kU8, {plan.work_bytes()}));
  for (int stage = 0; stage < plan.num_stages(); ++stage) {
    std::vector<int64_t> windows(plan.num_windows(stage));
    std::iota(windows.begin(), windows.end(), 0);
    std::shuffle(windows.begin(), windows.end(), std::mt19937_64(order));
    for (const int64_t window : windows) plan.RunWindow(stage, window, tensors, work.host().data());
  }
  return absl::StrJoin(plan.kernels(), " ");
}

ConstantPtr ConstantOf(const std::byte* data, int64_t size) {
  const auto fill = [data](std::span<std::byte> bytes) {
    std::copy_n(data, bytes.size(), bytes.begin());
    return Status();
  };
  return Weights().Load(size, fill).value();
}

std::vector<TensorInfo> InfosOf(const GuardedTensors& tensors) {
  std::vector<TensorInfo> infos;
  for (const GuardedTensor& tensor : tensors) infos.push_back(tensor.info());
  return infos;
}

std::string Describe(const TensorInfo& info) {
  return info.ToString() + " strides " + absl::StrJoin(info.strides(), ",") +
         (info.quantization() ? absl::StrFormat(" scale %g zero %d", info.quantization()->scales[0],
                                                info.quantization()->zero_points[0])
                              : "");
}

}  // namespace

std::vector<DType> MainTypes() {
  return {DType::kF32, DType::kF16, DType::kBF16, DType::kI8,  DType::kU8,
          DType::kI16, DType::kU16, DType::kI32,  DType::kU32, DType::kI64};
}

GuardedTensor::GuardedTensor(const TensorInfo& info, bool at_start, int misalignment)
    : info_(info.PlacedAt(0).value()) {
  const int64_t page = PageSize();
  const int64_t size = info_.total_size() + misalignment;
  const int64_t room = RoundUp(size, page);
  host_ = {std::make_shared<const Mapping>(Mapping::Anonymous(room + 2 * page).value()),
           page + (at_start ? misalignment : room - size)};
  std::byte* start = host_.memory->data();
  std::memset(start + page, kPattern, room);
  mprotect(start, page, PROT_NONE);
  mprotect(start + page + room, page, PROT_NONE);
}

GuardedTensor::GuardedTensor(const TensorInfo& info, const std::vector<double>& values)
    : GuardedTensor(info) {
  Write(FromDoubles(info.dtype(), values));
}

GuardedTensor GuardedTensor::AsConstant() const {
  GuardedTensor copy = *this;
  // Constants are aligned and have no gaps.
  copy.info_ = info_.Packed();
  copy.host_ = GuardedTensor(copy.info_).host_;
  copy.Write(Read());
  copy.constant_ = ConstantOf(copy.host_.data(), copy.info_.dense_size());
  return copy;
}

void GuardedTensor::Write(const std::vector<std::byte>& dense) const {
  ASSERT_EQ(std::ssize(dense), info_.dense_size());
  CopyTensor(info_.Packed(), dense.data(), info_, host_.data());
}

std::vector<std::byte> GuardedTensor::Read() const {
  std::vector<std::byte> dense(info_.dense_size());
  CopyTensor(info_, host_.data(), info_.Packed(), dense.data());
  return dense;
}

bool GuardedTensor::PaddingIsIntact() const {
  const std::byte* start = host_.memory->data() + PageSize();
  const size_t size = host_.memory->size() - 2 * PageSize();
  std::vector<std::byte> wanted(size, std::byte{kPattern});
  CopyTensor(info_, host_.data(), info_, wanted.data() + (host_.data() - start));
  return size == 0 || std::memcmp(wanted.data(), start, size) == 0;
}

GuardedTensor RandomTensor(Random& random, const TensorInfo& info, Random::Values values) {
  const TensorInfo layout = random.AnyLayout(info, true);
  const bool at_start = random.Chance(0.3);
  GuardedTensor tensor(layout, at_start, random.Chance(0.15) ? 1 : 0);
  tensor.Write(random.Fill(info, values));
  return tensor;
}

StatusOr<std::vector<TensorInfo>> InferAll(const std::string& op, const Attributes& attributes,
                                           const std::vector<TensorInfo>& inputs) {
  TD_ASSIGN_OR_RETURN(const Operator* found, FindOperator(op));
  TD_ASSIGN_OR_RETURN(const Attributes resolved, ResolveAttributes(*found, attributes));
  return InferOutputs(*found, resolved, inputs);
}

StatusOr<TensorInfo> Infer(const std::string& op, const Attributes& attributes,
                           const TensorInfo& input) {
  TD_ASSIGN_OR_RETURN(const std::vector<TensorInfo> outputs, InferAll(op, attributes, {input}));
  return outputs[0];
}

testing::AssertionResult AreClose(const std::vector<double>& got, const std::vector<double>& wanted,
                                  double absolute, double relative) {
  if (got.size() != wanted.size())
    return testing::AssertionFailure() << got.size() << " values, not " << wanted.size();
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double allowed = absolute + relative * std::abs(wanted[i]);
    if (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= allowed) continue;
    return testing::AssertionFailure()
           << "value " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult AreClose(const Comparison& result, double absolute, double relative) {
  const DType dtype = result.info.dtype();
  return AreClose(ToDoubles(dtype, result.got), ToDoubles(dtype, result.wanted), absolute, relative)
         << " in " << result.trace;
}

LoweredGraph OneNode(const std::string& op, const Attributes& attributes, const TensorInfo& input,
                     const TensorInfo& output) {
  const Operator* found = FindOperator(op).value();
  CheckOutput(output, Infer(op, attributes, input).value()).OrThrow();
  return {
      {input, output}, 1, 1, {{found, ResolveAttributes(*found, attributes).value(), {0}, {1}}}};
}

StatusOr<int> RunOnGpu(GpuDevice& device, const LoweredGraph& lowered,
                       const std::vector<std::vector<HostTensor>>& members, std::string* kernel) {
  TD_ASSIGN_OR_RETURN(const auto prepared,
                      GpuExecutable::Prepare(device, lowered, device.limits(), true));
  if (kernel != nullptr) *kernel = absl::StrJoin(prepared->kernels(), " ");
  GpuRun run(device, *prepared, {members.begin(), members.end()});
  for (int slices = 1;; ++slices) {
    TD_ASSIGN_OR_RETURN(const bool done, run.Advance(std::chrono::milliseconds(2)));
    if (done) return slices;
  }
}

StatusOr<GpuDevice*> Backend::device() const {
  static auto& devices = *new std::map<std::string, StatusOr<std::unique_ptr<GpuDevice>>>;
  if (!devices.contains(name_)) {
    std::vector<PassedOver> passed;
    const bool staged = name_ == "opencl_staged";
    devices.emplace(
        name_,
        GpuDevice::Open({.zero_copy = !staged, .max_group_size = staged ? 16 : 256}, passed));
  }
  const auto& device = devices.at(name_);
  if (!device.ok()) return device.status();
  return device->get();
}

IsaSet Backend::isa() const {
  if (name_ == "reference") return {};
  if (name_ == "baseline") return {kSimdIsa};
  for (const Isa extension : IsaSet::Detect().members()) {
    if (name_ == IsaName(extension)) return {kSimdIsa, extension};
  }
  return IsaSet::Detect();
}

Status Backend::Available() const {
  if (is_opencl()) return device().status();
  if (name_ == "reference" || IsaSet::Detect().Has(kSimdIsa)) return {};
  return Error(StatusCode::kUnimplemented, "this CPU lacks %s", IsaName(kSimdIsa));
}

StatusOr<std::string> Backend::Run(const std::string& op, const Attributes& attributes,
                                   const GuardedTensor& input, const GuardedTensor& output,
                                   uint64_t order) const {
  return RunInto(op, attributes, {input}, {output}, order);
}

StatusOr<std::string> Backend::RunInto(const std::string& op, const Attributes& attributes,
                                       const GuardedTensors& inputs, const GuardedTensors& outputs,
                                       uint64_t order) const {
  const Operator* found = FindOperator(op).value();
  const std::vector<TensorInfo> wanted = InferAll(op, attributes, InfosOf(inputs)).value();
  Node step = {found, ResolveAttributes(*found, attributes).value(),
               std::vector<int>(inputs.size())};
  LoweredGraph lowered = {.num_outputs = static_cast<int>(outputs.size())};
  std::vector<HostTensor> tensors;
  const auto add = [&](const GuardedTensor& tensor) {
    lowered.values.push_back(tensor.info());
    tensors.push_back(tensor.host());
    return static_cast<int>(tensors.size()) - 1;
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].constant() == nullptr) lowered.num_inputs = 1 + (step.inputs[i] = add(inputs[i]));
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    CheckOutput(outputs.at(i).info(), wanted[i]).OrThrow();
    step.outputs.push_back(add(outputs[i]));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].constant() == nullptr) continue;
    step.inputs[i] = add(inputs[i]);
    lowered.constants.push_back(inputs[i].constant());
  }
  tensors.resize(lowered.first_constant());
  lowered.nodes = {step};
  return RunLowered(lowered, tensors, order);
}

GuardedTensors Backend::RunAll(const std::string& op, const Attributes& attributes,
                               const GuardedTensors& inputs) const {
  GuardedTensors outputs;
  for (const TensorInfo& info : InferAll(op, attributes, InfosOf(inputs)).value())
    outputs.emplace_back(info);
  RunInto(op, attributes, inputs, outputs).value();
  return outputs;
}

Backend::GraphResult Backend::RunGraph(const Graph& graph, const GuardedTensors& inputs,
                                       bool optimize) const {
  GraphBuilder builder(name_ == "reference" ? IsaSet::Detect() : isa());
  std::map<std::string, int> values;
  std::vector<HostTensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    values[graph.inputs.at(i).name] = builder.AddInput(inputs[i].info());
    tensors.push_back(inputs[i].host());
  }
  for (const auto& [name, info, data] : graph.constants)
    values[name] = builder.AddConstant(info, ConstantOf(data.get(), info.dense_size()));
  for (const Graph::Node& node : graph.nodes) {
    std::vector<int> operands;
    for (const std::string& name : node.inputs) operands.push_back(values.at(name));
    const std::vector<int> made =
        builder.Add(*FindOperator(node.op).value(), node.attributes, operands).value();
    for (size_t i = 0; i < made.size(); ++i) values[node.outputs.at(i)] = made[i];
  }
  GraphResult result;
  std::vector<int> outputs;
  for (const std::string& name : graph.outputs) {
    outputs.push_back(values.at(name));
    tensors.push_back(result.outputs.emplace_back(builder.info(outputs.back()).Packed()).host());
  }
  builder.SetOutputs(outputs, InfosOf(result.outputs));
  const LoweredGraph lowered = optimize ? Optimize(builder) : builder.Lower();
  for (const Node& step : lowered.nodes) result.ops.push_back(step.op->description.name);
  result.kernels = RunLowered(lowered, tensors, 0).value();
  return result;
}

StatusOr<std::string> Backend::RunLowered(const LoweredGraph& lowered,
                                          const std::vector<HostTensor>& tensors,
                                          uint64_t order) const {
  if (!is_opencl()) return RunOnCpu(isa(), lowered, tensors, order);
  std::string kernel;
  GpuDevice& gpu = *device().value();
  const Status status = RunOnGpu(gpu, lowered, {tensors}, &kernel).status();
  // As in the daemon, the CPU does what such a device cannot.
  if (!gpu.limits().has_long && status.code() == StatusCode::kUnimplemented)
    return RunOnCpu(isa(), lowered, tensors, order);
  TD_RETURN_IF_ERROR(status);
  return kernel;
}

GuardedTensor Backend::Run(const std::string& op, const Attributes& attributes,
                           const GuardedTensor& input) const {
  return RunAll(op, attributes, {input})[0];
}

void BackendTest::SetUp() { SKIP_UNLESS_OK(backend().Available()); }

int64_t BackendTest::Scaled(int64_t amount) const {
  const int64_t percent = FromEnvironment("TENSORD_TEST_PERCENT", 100);
  return std::max<int64_t>(amount * percent / (GetParam() == "reference" ? 1000 : 100), 2);
}

std::vector<DType> BackendTest::Types() const {
  if (!backend().is_opencl() || FromEnvironment("TENSORD_TEST_MATRIX", 0) == 1)
    return {kAllDTypes.begin(), kAllDTypes.end() - 1};
  if (GetParam() == "opencl") return MainTypes();
  return {DType::kF32};
}

Comparison BackendTest::RunBoth(Random& random, const std::string& op, const Attributes& attributes,
                                const GuardedTensor& input) const {
  return RunBothAll(random, op, attributes, {input})[0];
}

std::vector<Comparison> BackendTest::RunBothAll(Random& random, const std::string& op,
                                                const Attributes& attributes,
                                                const GuardedTensors& inputs) const {
  std::string trace = op + " of";
  for (const GuardedTensor& input : inputs)
    trace += (input.constant() != nullptr ? " constant " : " ") + Describe(input.info());
  const std::vector<TensorInfo> infos = InferAll(op, attributes, InfosOf(inputs)).value();
  GuardedTensors outputs;
  for (const TensorInfo& info : infos) {
    const TensorInfo layout = random.AnyLayout(info, false);
    const bool at_start = random.Chance(0.3);
    outputs.emplace_back(layout, at_start, random.Chance(0.15) ? 1 : 0);
    trace += " into " + Describe(layout);
  }
  for (const auto& [name, value] : attributes) trace += " " + name + "=" + AttributeToString(value);
  SCOPED_TRACE(trace);
  const std::string kernel =
      backend().RunInto(op, attributes, inputs, outputs, random.Int(0, 1000)).value();
  const GuardedTensors wanted = Backend("reference").RunAll(op, attributes, inputs);
  std::vector<Comparison> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_TRUE(outputs[i].PaddingIsIntact()) << kernel;
    results.push_back(
        {infos[i], outputs[i].Read(), wanted[i].Read(), kernel, trace + " by " + kernel});
  }
  return results;
}

void BackendTest::ExpectExact(Random& random, const std::string& op, const Attributes& attributes,
                              const GuardedTensors& inputs) const {
  for (const Comparison& result : RunBothAll(random, op, attributes, inputs))
    EXPECT_TRUE(result.got == result.wanted) << result.trace;
}

void BackendTest::ExpectKnownValues(const std::vector<KnownCase>& cases) const {
  for (const KnownCase& c : cases) {
    if (GetParam() == "opencl_staged" && c.info.dtype() != DType::kF32) continue;
    EXPECT_TRUE(SameValues(Values(c.op, c.attributes, {c.info, c.input}), c.wanted)) << c.name;
  }
}

std::vector<std::string> BackendNames() {
  std::vector<std::string> names = {"reference", "simd", "opencl", "opencl_staged"};
  if (IsaSet::Detect().members().size() > 2) names.emplace_back("baseline");
  return names;
}

std::vector<std::string> VectorBackendNames() {
  std::vector<std::string> names = {"baseline"};
  for (const Isa isa : IsaSet::Detect().members()) {
    if (isa != Isa::kScalar && isa != kSimdIsa) names.emplace_back(IsaName(isa));
  }
  return names;
}

}  // namespace tensord
