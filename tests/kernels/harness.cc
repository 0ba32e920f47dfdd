#include "harness.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "absl/strings/str_join.h"
#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/errors.h"
#include "kernels/call.h"
#include "kernels/cpu/sequence.h"
#include "kernels/opencl/run.h"
#include "kernels/registry.h"

namespace tensord {
namespace {

// As a float of any type this is a large number or NaN, which a sum or a maximum would show.
constexpr int kPattern = 0x7f;

std::string RunOnCpu(IsaSet isa, const Sequence& sequence, const std::vector<HostTensor>& tensors,
                     uint64_t order) {
  const CpuSequence plan(sequence, isa);
  const GuardedTensor work(Dense(DType::kU8, {plan.work_bytes()}));
  for (int stage = 0; stage < plan.num_stages(); ++stage) {
    std::vector<int64_t> windows(plan.num_windows(stage));
    std::iota(windows.begin(), windows.end(), 0);
    std::shuffle(windows.begin(), windows.end(), std::mt19937_64(order));
    for (const int64_t window : windows) plan.RunWindow(stage, window, tensors, work.host().data());
  }
  return plan.kernels()[0];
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

StatusOr<TensorInfo> Infer(const std::string& op, const Attributes& attributes,
                           const TensorInfo& input) {
  TD_ASSIGN_OR_RETURN(const Operator* found, FindOperator(op));
  TD_ASSIGN_OR_RETURN(const Attributes resolved, ResolveAttributes(*found, attributes));
  TD_ASSIGN_OR_RETURN(const std::vector<TensorInfo> outputs,
                      InferOutputs(*found, resolved, {&input, 1}));
  return outputs[0];
}

Sequence OneStep(const std::string& op, const Attributes& attributes, const TensorInfo& input,
                 const TensorInfo& output) {
  const Operator* found = FindOperator(op).value();
  CheckOutput(output, Infer(op, attributes, input).value()).OrThrow();
  return {
      {input, output}, 1, 1, {{found, ResolveAttributes(*found, attributes).value(), {0}, {1}}}};
}

StatusOr<int> RunOnGpu(GpuDevice& device, const Sequence& sequence,
                       const std::vector<std::vector<HostTensor>>& members, std::string* kernel) {
  TD_ASSIGN_OR_RETURN(const auto prepared,
                      GpuSequence::Prepare(device, sequence, device.limits(), true));
  if (kernel != nullptr) *kernel = prepared->kernels()[0];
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

Status Backend::Available() const {
  if (is_opencl()) return device().status();
  if (name_ == "reference" || IsaSet::Detect().Has(kSimdIsa)) return {};
  return Error(StatusCode::kUnimplemented, "this CPU lacks %s", IsaName(kSimdIsa));
}

StatusOr<std::string> Backend::Run(const std::string& op, const Attributes& attributes,
                                   const GuardedTensor& input, const GuardedTensor& output,
                                   uint64_t order) const {
  const Sequence sequence = OneStep(op, attributes, input.info(), output.info());
  const std::vector<HostTensor> tensors = {input.host(), output.host()};
  if (!is_opencl()) {
    const IsaSet isa = name_ == "reference"  ? IsaSet()
                       : name_ == "baseline" ? IsaSet{kSimdIsa}
                                             : IsaSet::Detect();
    return RunOnCpu(isa, sequence, tensors, order);
  }
  std::string kernel;
  TD_RETURN_IF_ERROR(RunOnGpu(*device().value(), sequence, {tensors}, &kernel).status());
  return kernel;
}

GuardedTensor Backend::Run(const std::string& op, const Attributes& attributes,
                           const GuardedTensor& input) const {
  GuardedTensor output(Infer(op, attributes, input.info()).value());
  Run(op, attributes, input, output).value();
  return output;
}

void BackendTest::SetUp() { SKIP_UNLESS_OK(backend().Available()); }

int64_t BackendTest::Scaled(int64_t amount) const {
  const int64_t percent = FromEnvironment("TENSORD_TEST_PERCENT", 100);
  return std::max<int64_t>(amount * percent / (GetParam() == "reference" ? 1000 : 100), 2);
}

std::vector<DType> BackendTest::Types() const {
  if (!backend().is_opencl()) return {kAllDTypes.begin(), kAllDTypes.end() - 1};
  if (GetParam() == "opencl" || FromEnvironment("TENSORD_TEST_MATRIX", 0) == 1) return MainTypes();
  return {DType::kF32};
}

Comparison BackendTest::RunBoth(Random& random, const std::string& op, const Attributes& attributes,
                                const GuardedTensor& input) const {
  const TensorInfo info = Infer(op, attributes, input.info()).value();
  const TensorInfo layout = random.AnyLayout(info, false);
  const bool at_start = random.Chance(0.3);
  const GuardedTensor output(layout, at_start, random.Chance(0.15) ? 1 : 0);
  std::string trace = op + " of " + Describe(input.info()) + " into " + Describe(layout);
  for (const auto& [name, value] : attributes) trace += " " + name + "=" + AttributeToString(value);
  SCOPED_TRACE(trace);
  const std::string kernel =
      backend().Run(op, attributes, input, output, random.Int(0, 1000)).value();
  EXPECT_TRUE(output.PaddingIsIntact()) << kernel;
  return {info, output.Read(), Backend("reference").Run(op, attributes, input).Read(), kernel,
          trace + " by " + kernel};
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

}  // namespace tensord
