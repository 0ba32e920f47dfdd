// The daemon with an OpenCL device: the real one, and others made of it by the test layer.
#include <csignal>
#include <fstream>

#include "client/rpc.h"
#include "daemon.h"

namespace tensord {
namespace {

using enum DType;
using Doubles = std::vector<double>;

constexpr RunOptions kOnGpu = {.device = Device::kGpu};

v1::InfoReply::OpenCl OpenClOf(const Daemon& daemon) {
  const internal::Rpc rpc({.socket = daemon.socket()});
  v1::InfoReply::OpenCl opencl;
  Eventually([&] { return (opencl = rpc.Info().value().opencl()).state() != "starting"; });
  return opencl;
}

Status HasDevice(const Daemon& daemon) {
  const v1::InfoReply::OpenCl opencl = OpenClOf(daemon);
  return opencl.state() == "ready"
             ? Status()
             : Status(StatusCode::kUnavailable, opencl.passed_over(0).reason());
}

// Floors a padded tensor in place, then sums it.
void ExpectRightOnGpu(const Client& client) {
  TensorInfo padded = Dense(kF32, {2, 50});
  padded.AutoPad().OrThrow();
  const Tensor x = Filled(client, padded, Doubles(100, 2.5));
  const RunResult result = client.Operator("floor").Run({x}, {x}, kOnGpu).value();
  EXPECT_EQ(result.device, Device::kGpu);
  EXPECT_EQ(result.kernel, "opencl/floor_f32");
  EXPECT_EQ(ValuesOf(client.Run("sum", {x}, {{"axis", 1}}, kOnGpu).value().output()),
            (Doubles{100, 100}));
}

TEST(OpenClDaemonTest, WithNoDriverItServesOnTheCpuAndSaysWhy) {
  const TempDir no_drivers;
  const Daemon daemon({}, {"OCL_ICD_VENDORS=" + no_drivers.path().string()});
  EXPECT_TRUE(Fails(daemon.Connect().Run("sum", {Tensor()}, {}, kOnGpu), "found no driver",
                    StatusCode::kFailedPrecondition));
  EXPECT_TRUE(IsOk(daemon.Connect().Run("sum", {Tensor()})));
  EXPECT_EQ(OpenClOf(daemon).state(), "none");
}

TEST(OpenClDaemonTest, RunsByEveryWayAndFromItsCacheAfterARestart) {
  Daemon daemon(Strings{});
  SKIP_UNLESS_OK(HasDevice(daemon));
  for (const char* way : {"ring", "grpc", "tcp"}) ExpectRightOnGpu(daemon.Connect(way));
  const Client client = daemon.Connect();
  EXPECT_TRUE(Fails(client.Run("sum", {client.Allocate(kF64, {2}).value()}, {}, kOnGpu),
                    "sum: no OpenCL kernel", StatusCode::kUnimplemented));
  EXPECT_TRUE(Eventually([&] {
    return daemon.Counter("sessions") == 1 && daemon.Counter("buffers") == 2;
  })) << "imports are let go";

  const int64_t compiled = daemon.Counter("opencl_compiled");
  ASSERT_EQ(daemon.Stop(SIGTERM), 0);
  ASSERT_TRUE(daemon.Start());
  ExpectRightOnGpu(daemon.Connect());
  EXPECT_EQ(daemon.Counter("opencl_compiled"), 0);
  EXPECT_EQ(daemon.Counter("opencl_loaded"), compiled);
}

TEST(OpenClDaemonTest, ABatchIsOneSubmissionAndItsMembersStayApart) {
  const Daemon daemon({"--max-batch", "8"});
  SKIP_UNLESS_OK(HasDevice(daemon));
  Graph graph = {.batch_window = std::chrono::seconds(1)};
  graph.AddOutput(graph.Add("sum", {graph.Add("floor", {graph.AddInput()})}));
  for (int round = 0; round < 2; ++round) {  // The first compiles.
    const int64_t batches = daemon.Counter("gpu_batches");
    std::vector<PendingRun> runs;
    for (int i = 0; i < 8; ++i) {
      const Client client = daemon.Connect();
      runs.push_back(client.Prepare(graph)->Submit(
          {Filled(client, Dense(kF32, {100}), Doubles(100, i + 0.5))}, {}, kOnGpu));
    }
    for (int i = 0; i < 8; ++i)
      EXPECT_EQ(ValuesOf(runs[i].Wait().value().output()), Doubles{100.0 * i});
    EXPECT_TRUE(round == 0 || daemon.Counter("gpu_batches") == batches + 1);
  }
}

TEST(OpenClDaemonTest, LongWorkStopsAtItsDeadline) {
  const Daemon daemon(Strings{});
  SKIP_UNLESS_OK(HasDevice(daemon));
  const Client client = daemon.Connect();
  Graph graph;
  const std::string x = graph.AddInput();
  for (int i = 0; i < 1000; ++i) graph.Add("prod", {x});
  graph.AddOutput(graph.Add("prod", {x}));
  ASSERT_TRUE(IsOk(client.Run("prod", {client.Allocate(kF16, {100'000}).value()}, {}, kOnGpu)));
  const RunOptions options = {.device = Device::kGpu, .timeout = std::chrono::milliseconds(300)};
  EXPECT_EQ(client.Prepare(graph)->Run({SlowInput(client)}, {}, options).status().code(),
            StatusCode::kDeadlineExceeded);
  ExpectRightOnGpu(client);
}

TEST(OpenClDaemonTest, TuningIsKeptAcrossARestart) {
  Daemon daemon(Strings{});
  SKIP_UNLESS_OK(HasDevice(daemon));
  const v1::TuneReply tuned = internal::Rpc({.socket = daemon.socket()}).Tune().value();
  EXPECT_GT(tuned.trials_size(), 1);
  ExpectRightOnGpu(daemon.Connect());
  ASSERT_EQ(daemon.Stop(SIGTERM), 0);
  ASSERT_TRUE(daemon.Start());
  EXPECT_EQ(OpenClOf(daemon).group_size(), tuned.group_size());
}

class OpenClLayerTest : public testing::Test {
 protected:
  // The layer needs a driver that shares the host's memory.
  Status Start(const std::string& modes) {
    daemon_.emplace(
        Strings{"--threads", "1", "--opencl-device", "Portable Computing Language"},
        Strings{"OPENCL_LAYERS=" + BesideTests("libopencl_layer.so"), "TENSORD_TEST_LAYER=" + modes,
                "TENSORD_TEST_HOLD=" + switches_ / "hold",
                "TENSORD_TEST_FAIL=" + switches_ / "fail"});
    return HasDevice(*daemon_);
  }

  TempDir switches_;
  std::optional<Daemon> daemon_;
};

TEST_F(OpenClLayerTest, MemoryGoesWithoutACopyOnlyWhereThatIsTrue) {
  for (const auto& [modes, path] :
       {std::pair("", "host_pointer"), std::pair("hidden_copy small_groups", "staging"),
        std::pair("hidden_copy arm_import", "arm_import")}) {
    SKIP_UNLESS_OK(Start(modes));
    EXPECT_EQ(OpenClOf(*daemon_).memory(), path);
    ExpectRightOnGpu(daemon_->Connect());
  }
}

TEST_F(OpenClLayerTest, CompilingHoldsUpNobodyElse) {
  SKIP_UNLESS_OK(Start("gpu"));
  const Client waiting = daemon_->Connect();
  const Client other = daemon_->Connect();
  const Tensor x = Filled(other, Dense(kF32, {2}), {1.5, 2.5});
  std::ofstream(switches_ / "hold").put('x');
  PendingRun held = waiting.Operator("sum").Submit({x}, {}, kOnGpu);
  EXPECT_TRUE(IsOk(other.Run("floor", {x}, {}, kOnGpu)));
  EXPECT_EQ(other.Run("sum", {x}).value().device, Device::kCpu);
  EXPECT_EQ(
      other.Run("sum", {x}, {}, {.device = Device::kGpu, .timeout = std::chrono::milliseconds(20)})
          .status()
          .code(),
      StatusCode::kDeadlineExceeded);
  EXPECT_FALSE(held.Ready());
  std::filesystem::remove(switches_ / "hold");
  EXPECT_EQ(ValuesOf(held.Wait().value().output()), Doubles{4});

  // Nor does it hold up shutdown.
  std::ofstream(switches_ / "hold").put('x');
  PendingRun stuck = waiting.Operator("max").Submit({x}, {}, kOnGpu);
  ASSERT_TRUE(Eventually([&] { return daemon_->Counter("runs_in_flight") == 1; }));
  EXPECT_EQ(daemon_->Stop(SIGTERM), 0);
  EXPECT_EQ(stuck.Wait().status().code(), StatusCode::kUnavailable);
}

TEST_F(OpenClLayerTest, ABacklogSpreadsAndOneProgramUsesBothDevices) {
  SKIP_UNLESS_OK(Start("gpu"));
  const Client client = daemon_->Connect();
  Graph graph;
  const std::string sums =
      graph.Add("sum", {graph.Add("floor", {graph.AddInput()})}, {{"axis", 1}, {"dtype", "f64"}});
  graph.AddOutput(graph.Add("mean", {sums}));
  const Program program = client.Prepare(graph).value();
  const Tensor x = Filled(client, Dense(kF32, {200, 1000}), Doubles(200'000, 1.5));
  const auto backlog_reaches_gpu = [&] {
    std::vector<PendingRun> runs;
    for (int i = 0; i < 200; ++i) runs.push_back(program.Submit({x}));
    bool both = false;
    for (PendingRun& run : runs) {
      const RunResult result = run.Wait().value();
      EXPECT_EQ(ValuesOf(result.output()), Doubles{1000});
      both = both || (result.device == Device::kAuto &&
                      result.kernel.starts_with("opencl/floor_f32 opencl/sum_f32/long "));
    }
    return both;
  };
  EXPECT_TRUE(Eventually(backlog_reaches_gpu));
}

TEST_F(OpenClLayerTest, AFailedLaunchIsAnErrorThatNamesTheCall) {
  SKIP_UNLESS_OK(Start("gpu hidden_copy"));
  const Client client = daemon_->Connect();
  const Tensor x = Filled(client, Dense(kF32, {500'000}), Doubles(500'000, 1.5));
  const Program floor = client.Operator("floor");
  ASSERT_TRUE(IsOk(floor.Run({x}, {}, kOnGpu)));
  std::ofstream(switches_ / "fail").put('x');
  std::vector<PendingRun> runs;
  for (int i = 0; i < 50; ++i) runs.push_back(floor.Submit({x}));
  for (PendingRun& run : runs)
    EXPECT_EQ(run.Wait().value().output().values<float>().back(), 1) << "auto goes on on the CPU";
  EXPECT_TRUE(Fails(floor.Run({x}, {}, kOnGpu),
                    "clEnqueueNDRangeKernel failed with CL_OUT_OF_RESOURCES",
                    StatusCode::kInternal));
  std::filesystem::remove(switches_ / "fail");
  ExpectRightOnGpu(client);
}

}  // namespace
}  // namespace tensord
