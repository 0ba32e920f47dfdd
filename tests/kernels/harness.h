// The harness of the kernel tests. It runs an operator or a graph on any backend, with no daemon
// and on the test's own thread, in memory that faults on a stray access, and compares the results
// with the reference's.
#ifndef TENSORD_TESTS_KERNELS_HARNESS_H_
#define TENSORD_TESTS_KERNELS_HARNESS_H_

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "backends/opencl/device.h"
#include "compiler/lowered_graph.h"
#include "core/graph.h"
#include "core/host_tensor.h"
#include "core/operator_description.h"
#include "tests/support/random.h"
#include "tests/support/support.h"

namespace tensord {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

// The types that have both vector and OpenCL kernels.
std::vector<DType> MainTypes();

// A tensor with an inaccessible page just after it or, with `at_start`, just before it. The bytes
// between its elements hold a pattern.
class GuardedTensor {
 public:
  explicit GuardedTensor(const TensorInfo& info, bool at_start = false, int misalignment = 0);
  GuardedTensor(const TensorInfo& info, const std::vector<double>& values);

  const TensorInfo& info() const { return info_; }
  const HostTensor& host() const { return host_; }
  // The same tensor, which a backend then passes as a constant.
  GuardedTensor AsConstant() const;
  const ConstantPtr& constant() const { return constant_; }
  void Write(const std::vector<std::byte>& dense) const;
  std::vector<std::byte> Read() const;
  std::vector<double> Values() const { return ToDoubles(info_.dtype(), Read()); }
  bool PaddingIsIntact() const;

 private:
  TensorInfo info_;
  HostTensor host_;
  ConstantPtr constant_;
};

using GuardedTensors = std::vector<GuardedTensor>;

// A tensor of `info`'s type and shape with a random layout in memory, holding `values`.
GuardedTensor RandomTensor(Random& random, const TensorInfo& info, Random::Values values);

// "reference"; "simd" (all of this CPU); "baseline" (NEON or AVX2 alone); the name of one
// extension to that, such as "neon_dotprod"; "opencl"; or "opencl_staged" (small groups, and no use
// of host memory in place).
class Backend {
 public:
  explicit Backend(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  bool is_opencl() const { return name_.starts_with("opencl"); }
  // Why this machine cannot run it.
  Status Available() const;
  StatusOr<GpuDevice*> device() const;
  IsaSet isa() const;

  // Returns the kernel's name. Windows run in a shuffled order, drawn from `order`.
  StatusOr<std::string> Run(const std::string& op, const Attributes& attributes,
                            const GuardedTensor& input, const GuardedTensor& output,
                            uint64_t order = 0) const;
  // The same, into a new dense output. Throws on failure.
  GuardedTensor Run(const std::string& op, const Attributes& attributes,
                    const GuardedTensor& input) const;

  // The same two, for any number of inputs and outputs.
  StatusOr<std::string> RunInto(const std::string& op, const Attributes& attributes,
                                const GuardedTensors& inputs, const GuardedTensors& outputs,
                                uint64_t order = 0) const;
  GuardedTensors RunAll(const std::string& op, const Attributes& attributes,
                        const GuardedTensors& inputs) const;

  // Runs a graph into new dense outputs, with or without Optimize. Throws on failure.
  struct GraphResult {
    GuardedTensors outputs;
    std::vector<std::string> ops;  // Of the nodes that ran.
    std::string kernels;
  };
  GraphResult RunGraph(const Graph& graph, const GuardedTensors& inputs, bool optimize) const;

 private:
  StatusOr<std::string> RunLowered(const LoweredGraph& lowered,
                                   const std::vector<HostTensor>& tensors, uint64_t order) const;

  std::string name_;
};

StatusOr<TensorInfo> Infer(const std::string& op, const Attributes& attributes,
                           const TensorInfo& input);
StatusOr<std::vector<TensorInfo>> InferAll(const std::string& op, const Attributes& attributes,
                                           const std::vector<TensorInfo>& inputs);

LoweredGraph OneNode(const std::string& op, const Attributes& attributes, const TensorInfo& input,
                     const TensorInfo& output);
// Runs a batch to its end in short slices. Returns how many it took.
StatusOr<int> RunOnGpu(GpuDevice& device, const LoweredGraph& lowered,
                       const std::vector<std::vector<HostTensor>>& members,
                       std::string* kernel = nullptr);

struct Comparison {
  TensorInfo info;
  std::vector<std::byte> got;
  std::vector<std::byte> wanted;
  std::string kernel;
  std::string trace;
};

// Whether each value is within `absolute` plus `relative` times the wanted magnitude. NaNs and
// infinities must match.
testing::AssertionResult AreClose(const std::vector<double>& got, const std::vector<double>& wanted,
                                  double absolute, double relative);
testing::AssertionResult AreClose(const Comparison& result, double absolute, double relative);

struct KnownCase {
  const char* name;
  const char* op;
  Attributes attributes;
  TensorInfo info;
  std::vector<double> input;
  std::vector<double> wanted;
};

// A fixture whose parameter names a backend.
class BackendTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  Backend backend() const { return Backend(GetParam()); }
  // How large and how many random cases should be. $TENSORD_TEST_PERCENT scales both.
  int64_t Scaled(int64_t amount) const;
  // The types for random cases. Building OpenCL programs is slow, so the staged backend takes few,
  // unless $TENSORD_TEST_MATRIX is 1.
  std::vector<DType> Types() const;
  // Runs the backend and the reference. The backend's output has a random layout in memory, and its
  // padding must survive.
  Comparison RunBoth(Random& random, const std::string& op, const Attributes& attributes,
                     const GuardedTensor& input) const;
  // The same for any number of inputs, with a comparison for each output.
  std::vector<Comparison> RunBothAll(Random& random, const std::string& op,
                                     const Attributes& attributes,
                                     const GuardedTensors& inputs) const;
  // Runs both, and expects the same bits in each output.
  void ExpectExact(Random& random, const std::string& op, const Attributes& attributes,
                   const GuardedTensors& inputs) const;
  void ExpectKnownValues(const std::vector<KnownCase>& cases) const;
  std::vector<double> Values(const std::string& op, const Attributes& attributes,
                             const GuardedTensor& input) const {
    return backend().Run(op, attributes, input).Values();
  }
};

std::vector<std::string> BackendNames();
// "baseline", and each extension that this CPU has. Together they reach every kernel that it can
// run.
std::vector<std::string> VectorBackendNames();

#define INSTANTIATE_FOR_BACKENDS(Suite)                                \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(BackendNames()), \
                           [](const auto& instance) { return instance.param; })

}  // namespace tensord

#endif  // TENSORD_TESTS_KERNELS_HARNESS_H_
