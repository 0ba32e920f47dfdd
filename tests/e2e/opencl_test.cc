// The daemon with an OpenCL device: the real one, and others made of it by the test layer.
#include "opencl.h"

#include <csignal>

namespace tensord {
namespace {

using enum DType;
using Doubles = std::vector<double>;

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
  EXPECT_TRUE(Eventually([&] {
    return daemon.Counter("sessions") == 1 && daemon.Counter("buffers") == 1;
  })) << "imports are let go, and only this client's ring is left";
  EXPECT_TRUE(Fails(client.Run("top_k", {client.Allocate(kF32, {2}).value()}, {{"k", 1}}, kOnGpu),
                    "top_k: it runs only on the CPU", StatusCode::kUnimplemented));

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
  // A desktop GPU would finish in time.
  const Daemon daemon(Strings{"--opencl-device", "Portable Computing Language"});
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

TEST_F(OpenClLayerTest, MemoryGoesWithoutACopyOnlyWhereThatIsTrue) {
  for (const auto& [modes, path] :
       {std::pair("small_memory", "host_pointer"), std::pair("hidden_copy small_groups", "staging"),
        std::pair("no_unmap", "staging"), std::pair("hidden_copy arm_import", "arm_import")}) {
    SKIP_UNLESS_OK(Start(modes));
    EXPECT_EQ(OpenClOf(*daemon_).memory(), path);
    ExpectRightOnGpu(daemon_->Connect());
    const Client client = daemon_->Connect();
    const Tensor row = Filled(client, Dense(kF32, {50'000}), Doubles(50'000, 1));
    EXPECT_EQ(ValuesOf(client.Run("sum", {row}, {}, kOnGpu).value().output()), Doubles{50'000});
  }
}

TEST_F(OpenClLayerTest, AWriteBesideARunningJobIsNotLostToAnImport) {
  SKIP_UNLESS_OK(Start("hidden_copy arm_import"));
  const Client client = daemon_->Connect();
  const Program floor = client.Operator("floor");
  const int64_t page = PageSize() / 4;
  // Rows of whole pages, of parts of pages, and with gaps.
  for (const auto& [length, step] :
       {std::pair<int64_t, int64_t>(page, 1), {page + 8, 1}, {page, 2}}) {
    const int64_t row = length * step;
    const Tensor all = Filled(client, Dense(kF32, {3 * row}), Doubles(3 * row, 1.5));
    const Tensor middle =
        all.View(TensorInfo::Strided(kF32, {length}, {4 * step}, 4 * row)).value();
    ASSERT_TRUE(IsOk(floor.Run({middle}, {middle}, kOnGpu)));
    std::ranges::fill(all.values<float>(), 2.5F);
    Suffer("hang");
    PendingRun run = floor.Submit({middle}, {middle}, kOnGpu);
    ASSERT_TRUE(Eventually([&] { return std::filesystem::remove(switches_ / "fault.reached"); }));
    Doubles wanted(3 * row, 2);
    for (int64_t i = 0; i < 3 * row; ++i) {
      if (i / row != 1 || i % step != 0) wanted[i] = all.values<float>()[i] = 7;
    }
    Suffer("");
    ASSERT_TRUE(IsOk(run.Wait()));
    EXPECT_EQ(ValuesOf(all), wanted) << length << " " << step;
  }
}

TEST_F(OpenClLayerTest, WeightsReachTheDeviceAndLeaveItWithTheirModel) {
  constexpr int64_t kSide = 130;  // So that they must be packed.
  Graph graph;
  const std::string x = graph.AddInput(Dense(kF32, {1, kSide}));
  const std::string weights =
      graph.AddConstant({kSide, kSide}, std::vector<float>(kSide * kSide, 2));
  graph.AddOutput(graph.Add("matmul", {x, weights}));
  Graph calling;
  calling.AddOutput(calling.Add("model:m", {calling.AddInput()}));
  for (const char* modes : {"small_memory", "hidden_copy", "hidden_copy arm_import"}) {
    SKIP_UNLESS_OK(Start(modes));
    const Client client = daemon_->Connect("grpc");  // A ring keeps the plans that it has run.
    ASSERT_TRUE(IsOk(client.Publish(graph, {"m", {{"x", kF32}}, {{"y", kF32}}})));
    const Program program = client.Prepare(calling).value();
    const int64_t on_host = daemon_->Counter("weight_bytes");
    const Tensor ones = Filled(client, Dense(kF32, {1, kSide}), Doubles(kSide, 1));
    EXPECT_EQ(ValuesOf(program.Run({ones}, {}, kOnGpu).value().output()),
              Doubles(kSide, 2 * kSide));
    EXPECT_NEAR(daemon_->Counter("weight_bytes") - on_host, 4 * kSide * kSide, kSide * kSide)
        << modes;
    ASSERT_TRUE(IsOk(client.Unpublish("m")));
    ASSERT_TRUE(Eventually([&] { return daemon_->Counter("weight_bytes") == 0; })) << modes;
  }
}

TEST_F(OpenClLayerTest, CompilingHoldsUpNobodyElse) {
  SKIP_UNLESS_OK(Start("gpu"));
  const Client waiting = daemon_->Connect();
  const Client other = daemon_->Connect();
  const Tensor x = Filled(other, Dense(kF32, {2}), {1.5, 2.5});
  Suffer("hold");
  PendingRun held = waiting.Operator("sum").Submit({x}, {}, kOnGpu);
  EXPECT_TRUE(IsOk(other.Run("floor", {x}, {}, kOnGpu)));
  EXPECT_EQ(other.Run("sum", {x}).value().device, Device::kCpu);
  EXPECT_EQ(
      other.Run("sum", {x}, {}, {.device = Device::kGpu, .timeout = std::chrono::milliseconds(20)})
          .status()
          .code(),
      StatusCode::kDeadlineExceeded);
  EXPECT_FALSE(held.Ready());
  Suffer("nothing");
  EXPECT_EQ(ValuesOf(held.Wait().value().output()), Doubles{4});

  // Nor does it hold up shutdown.
  Suffer("hold");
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
      graph.Add("sum", {graph.Add("floor", {graph.AddInput()})}, {{"axis", 1}});
  graph.AddOutput(graph.Add("top_k", {sums}, {{"k", 1}}, 2)[0]);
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

}  // namespace
}  // namespace tensord
