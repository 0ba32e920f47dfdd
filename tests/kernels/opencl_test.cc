#include <fstream>
#include <numeric>

#include "backends/opencl/discovery.h"
#include "backends/opencl/executable.h"
#include "backends/opencl/kernel_cache.h"
#include "backends/opencl/stream_copy.h"
#include "core/files.h"
#include "harness.h"
#include "kernels/base/validation.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

using enum DType;

TEST(DiscoveryTest, PrefersARealGpuAndSaysWhatItPassedOver) {
  const std::vector<ClFacts> devices = {
      {.platform_name = "PoCL", .name = "pthread", .type_name = "cpu"},
      {.name = "Old GPU", .type_name = "gpu", .defect = "it has no compiler"},
      {.name = "Mali-G610", .type_name = "gpu"}};
  std::vector<PassedOver> passed;
  EXPECT_EQ(RankClDevices(devices, "", passed).at(0).name, "Mali-G610");
  ASSERT_EQ(passed.size(), 1);
  EXPECT_EQ(passed[0].reason, "it has no compiler");

  passed.clear();
  EXPECT_EQ(RankClDevices(devices, "pocl", passed).at(0).name, "pthread");
  EXPECT_EQ(passed.at(1).reason, "its name does not contain 'pocl'");
}

TEST(StreamCopyTest, CopiesJustItsBytesAtAnyAlignment) {
  for (const int64_t size : {0, 1, 63, 256, 319, 5000}) {
    for (const int misalignment : {0, 1, 16}) {
      const GuardedTensor from(Dense(kU8, {size}));
      const GuardedTensor to(from.info(), true, misalignment);
      from.Write(Random(size).Fill(from.info(), Random::Values::kAnyBits));
      StreamCopy(from.host().data(), size, to.host().data());
      EXPECT_TRUE(to.Read() == from.Read() && to.PaddingIsIntact()) << size << " " << misalignment;
    }
  }
}

class OpenClCacheTest : public testing::Test {
 protected:
  void SetUp() override { SKIP_UNLESS_OK(Backend("opencl").Available()); }

  // What a new cache does to get the program twice.
  std::string Outcome(const GpuProgram& program, const std::string& driver = "") {
    GpuDevice& device = *Backend("opencl").device().value();
    ClFacts facts = device.facts();
    facts.driver_version += driver;
    KernelCache cache(device.context(), facts, folder_.path());
    EXPECT_EQ(cache.Find(program), nullptr);
    const auto make_kernel = [](cl_program built) {
      return TD_CL_CREATE(ClKernel, clCreateKernel, built, "k").status();
    };
    for (int i = 0; i < 2; ++i) {
      if (const StatusOr<cl_program> built = cache.Get(program, make_kernel); !built.ok())
        return built.status().message();
    }
    const KernelCache::Stats stats = cache.stats();
    EXPECT_EQ(stats.compiled + stats.loaded, 1);
    return stats.damaged == 1 ? "rebuilt" : stats.loaded == 1 ? "loaded" : "compiled";
  }

  TempDir folder_;
  const GpuProgram program_ = {TypeOptions(kI32), {"kernel void k(global T *x) { *x = 1; }"}};
};

TEST_F(OpenClCacheTest, IsKeyedBySourceOptionsAndDriver) {
  EXPECT_EQ(Outcome(program_), "compiled");
  EXPECT_EQ(Outcome(program_), "loaded");
  EXPECT_EQ(Outcome({TypeOptions(kU32), program_.sources}), "compiled");
  EXPECT_EQ(Outcome({program_.options, {"kernel void k(global T *x) { *x = 2; }"}}), "compiled");
  EXPECT_EQ(Outcome(program_, "-upgraded"), "compiled");
}

TEST_F(OpenClCacheTest, RebuildsADamagedFile) {
  ASSERT_EQ(Outcome(program_), "compiled");
  const std::filesystem::path file = *std::filesystem::directory_iterator(folder_.path());
  const std::string good = ReadFile(file).value();
  std::string flipped = good;
  flipped[good.size() - 9] ^= 1;
  for (const std::string& bad : {flipped, good.substr(0, good.size() / 2), std::string()}) {
    ASSERT_TRUE(IsOk(WriteFile(file, {bad})));
    EXPECT_EQ(Outcome(program_), "rebuilt");
    EXPECT_EQ(Outcome(program_), "loaded");
  }
}

TEST_F(OpenClCacheTest, ABuildErrorNamesTheCallAndGivesTheLog) {
  const std::string message = Outcome({TypeOptions(kI32), {"kernel void k() { undeclared = 1; }"}});
  EXPECT_NE(message.find("clBuildProgram failed with CL_BUILD_PROGRAM_FAILURE"), std::string::npos)
      << message;
  EXPECT_NE(message.find("undeclared"), std::string::npos) << message;
}

class OpenClRunTest : public BackendTest {
 protected:
  GpuDevice& device() const { return *backend().device().value(); }
};

TEST_P(OpenClRunTest, ProgramsDoNotDependOnShape) {
  backend().Run("floor", {}, GuardedTensor(Dense(kF32, {3})));
  const int64_t compiled = device().programs().stats().compiled;
  backend().Run("floor", {},
                GuardedTensor(TensorInfo::Strided(kF32, {7, 100}, {-800, 8}, 4800).value()));
  EXPECT_EQ(device().programs().stats().compiled, compiled);
}

// Members small enough to be gathered, and large enough to stay where they are.
TEST_P(OpenClRunTest, BatchMembersOfATwoStepSequenceStayApart) {
  if (!device().limits().has_long) GTEST_SKIP() << "skipped: the device has no reductions";
  Random random(1);
  for (const int64_t columns : {int64_t{5}, int64_t{9001}}) {
    const TensorInfo input = Dense(kF32, {2, columns});
    const Operator* sum = FindOperator("sum").value();
    const LoweredGraph lowered = {
        {input, Dense(kF32, {2}), input},
        1,
        1,
        {{FindOperator("floor").value(), {}, {0}, {2}},
         {sum, ResolveAttributes(*sum, {{"axis", 1}}).value(), {2}, {1}}}};
    std::vector<GuardedTensor> tensors;
    std::vector<std::vector<HostTensor>> members;
    for (int m = 0; m < 5; ++m) {
      const GuardedTensor x(input, false, m == 3 ? 1 : 0);
      const GuardedTensor y(lowered.values[1]);
      x.Write(random.Fill(input, Random::Values::kModerate));
      tensors.insert(tensors.end(), {x, y});
      members.push_back({x.host(), y.host()});
    }
    ASSERT_TRUE(IsOk(RunOnGpu(device(), lowered, members)));
    const Backend reference("reference");
    for (size_t i = 0; i < tensors.size(); i += 2) {
      EXPECT_EQ(
          tensors[i + 1].Values(),
          reference.Run("sum", {{"axis", 1}}, reference.Run("floor", {}, tensors[i])).Values());
    }
  }
}

TEST_P(OpenClRunTest, LargeTestOfWorkCutIntoSlices) {
  const GuardedTensor input(Dense(kF32, {3000, 2001}));
  const GuardedTensor output(TensorInfo::Strided(kF32, {3000, 2001}, {8008, 4}).value());
  input.Write(Random(1).Fill(input.info(), Random::Values::kModerate));
  const LoweredGraph lowered = OneNode("floor", {}, input.info(), output.info());
  EXPECT_GT(RunOnGpu(device(), lowered, {{input.host(), output.host()}}).value(), 1);
  EXPECT_TRUE(output.Read() == Backend("reference").Run("floor", {}, input).Read());
  EXPECT_TRUE(output.PaddingIsIntact());
}

// floor(constant) into the only output.
LoweredGraph FloorOfConstant(const GuardedTensor& constant) {
  return {{constant.info(), constant.info()},
          0,
          1,
          {{FindOperator("floor").value(), {}, {1}, {0}}},
          {constant.constant()}};
}

TEST_P(OpenClRunTest, SequencesShareAConstantAndPayForCopiesUntilTheLastGoes) {
  for (const int64_t size : {int64_t{3}, int64_t{9001}}) {
    const GuardedTensor values(Dense(kF32, {size}), std::vector<double>(size, 2.5));
    const LoweredGraph first = FloorOfConstant(values.AsConstant());
    const LoweredGraph second = FloorOfConstant(values.AsConstant());
    int64_t paid = 0;
    const Weights payer(nullptr, [&](int64_t bytes, Weights::Need) {
      paid += bytes;
      return std::shared_ptr<void>(nullptr, [&paid, bytes](void*) { paid -= bytes; });
    });
    const auto prepare = [&](const LoweredGraph& lowered, bool may_take_long) {
      return GpuExecutable::Prepare(device(), lowered, device().limits(), may_take_long, payer)
          .value();
    };
    auto one = prepare(first, true);
    const int64_t for_one = paid;
    auto other = prepare(second, true);
    EXPECT_EQ(one->launches()[0].constants[0], other->launches()[0].constants[0]);
    EXPECT_EQ(paid, for_one);
    EXPECT_EQ(paid == 0, device().zero_copy() && size > 3) << paid;
    EXPECT_EQ(prepare(first, false), nullptr);

    const GuardedTensor output(values.info());
    ASSERT_TRUE(IsOk(RunOnGpu(device(), second, {{output.host()}})));
    EXPECT_EQ(output.Values(), std::vector<double>(size, 2));
    one.reset();
    EXPECT_EQ(paid, for_one);
    other.reset();
    EXPECT_EQ(paid, 0);
  }
}

TEST_P(OpenClRunTest, AViewOfAPermutedInputReachesAPermutedOutputWithGaps) {
  const TensorInfo input = Dense(kF32, {5, 7, 6}).Permute({2, 0, 1}).value();
  const TensorInfo view = input.Slice(0, 4, 0, -2).value();
  const TensorInfo output =
      Dense(kF32, {5, 7, 9}).Slice(2, 0, 2).value().Permute({2, 0, 1})->PlacedAt(0).value();
  const Operator* floor = FindOperator("floor").value();
  const LoweredGraph lowered = {
      {input, output, input}, 1, 1, {{floor, {}, {0}, {2}}, {floor, {}, {2}, {1}, {view}}}};
  std::vector<double> values(input.num_elements());
  std::iota(values.begin(), values.end(), 0.5);
  const GuardedTensor x(input, values);
  const GuardedTensor y(output);
  ASSERT_TRUE(IsOk(RunOnGpu(device(), lowered, {{x.host(), y.host()}})));
  std::vector<double> wanted(70);
  std::iota(wanted.begin(), wanted.begin() + 35, 4 * 35);
  std::iota(wanted.begin() + 35, wanted.end(), 2 * 35);
  EXPECT_EQ(y.Values(), wanted);
  EXPECT_TRUE(y.PaddingIsIntact());
}

INSTANTIATE_TEST_SUITE_P(, OpenClRunTest, testing::Values("opencl", "opencl_staged"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace tensord
