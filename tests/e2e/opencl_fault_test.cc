// OpenCL drivers that fail.
#include <csignal>
#include <thread>

#include "opencl.h"

namespace tensord {
namespace {

using namespace std::chrono_literals;
using enum DType;
using Doubles = std::vector<double>;

constexpr int64_t kCount = 500'000;

class OpenClFaultTest : public OpenClLayerTest {
 protected:
  static Strings Quick() { return {"--gpu-timeout=60", "--gpu-retry=0.05"}; }
  static Strings Impatient() { return {"--gpu-timeout=4", "--gpu-retry=0.05"}; }
  static Tensor Halves(const Client& client) {
    return Filled(client, Dense(kF32, {kCount}), Doubles(kCount, 1.5));
  }

  // A backlog that one CPU thread cannot keep to itself. Returns how many runs the GPU did.
  static int RunBacklog(const Client& client, const Tensor& x, const std::string& op = "floor") {
    std::vector<PendingRun> runs;
    for (int i = 0; i < 60; ++i) runs.push_back(client.Operator(op).Submit({x}));
    int on_gpu = 0;
    for (PendingRun& run : runs) {
      const RunResult result = run.Wait().value();
      EXPECT_EQ(result.output().values<float>().back(), op == "floor" ? 1 : 1.5);
      on_gpu += result.device == Device::kGpu ? 1 : 0;
    }
    return on_gpu;
  }
  bool Becomes(const std::string& state) const {
    return Eventually([&] { return OpenClOf(*daemon_).state() == state; });
  }
};

TEST_F(OpenClFaultTest, ABuildErrorLeavesAutoOnTheCpuAndIsTriedAgain) {
  SKIP_UNLESS_OK(Start("gpu", Quick()));
  const Client client = daemon_->Connect();
  const Tensor x = Halves(client);
  Suffer("build");
  EXPECT_TRUE(
      Fails(client.Run("max", {x}, {}, kOnGpu), "CL_BUILD_PROGRAM_FAILURE", StatusCode::kInternal));
  EXPECT_EQ(RunBacklog(client, x, "max"), 0);
  Suffer("nothing");
  EXPECT_TRUE(Eventually([&] { return RunBacklog(client, x, "max") > 0; }));
}

TEST_F(OpenClFaultTest, RunningOutOfMemoryFailsOnlyWhatMustBeOnTheGpu) {
  SKIP_UNLESS_OK(Start("gpu hidden_copy", Quick()));
  const Client client = daemon_->Connect();
  const Tensor x = Halves(client);
  Suffer("memory");
  EXPECT_TRUE(Fails(client.Run("floor", {x}, {}, kOnGpu), "CL_MEM_OBJECT_ALLOCATION_FAILURE",
                    StatusCode::kResourceExhausted));
  EXPECT_EQ(RunBacklog(client, x), 0);
  ExpectRightOnGpu(client);
  EXPECT_EQ(daemon_->Counter("opencl_failures"), 0);
}

TEST_F(OpenClFaultTest, TheQuotaOfGpuMemoryNamesItsSetting) {
  SKIP_UNLESS_OK(Start("gpu hidden_copy", {"--max-gpu-bytes-per-user=1M"}));
  const Client client = daemon_->Connect();
  const Tensor x = Halves(client);
  EXPECT_TRUE(Fails(client.Run("floor", {x}, {}, kOnGpu), "max-gpu-bytes-per-user is 1048576",
                    StatusCode::kResourceExhausted));
  EXPECT_EQ(RunBacklog(client, x), 0);
  ExpectRightOnGpu(client);
  EXPECT_EQ(daemon_->Counter("gpu_bytes"), 0);
}

TEST_F(OpenClFaultTest, RunsThatMustBeOnTheGpuWaitForItsMemory) {
  SKIP_UNLESS_OK(Start("gpu hidden_copy", {"--max-gpu-bytes-per-user=9M"}));
  const Client client = daemon_->Connect();
  const Tensor x = Halves(client);
  std::vector<PendingRun> runs;
  for (int i = 0; i < 60; ++i) {
    const RunOptions options = {.device = Device::kGpu, .priority = static_cast<Priority>(i % 3)};
    runs.push_back(client.Operator("floor").Submit({x}, {}, options));
  }
  for (PendingRun& run : runs) EXPECT_EQ(run.Wait().value().output().values<float>().back(), 1);
  EXPECT_EQ(daemon_->Counter("gpu_bytes"), 0);
}

TEST_F(OpenClFaultTest, ACommandThatFailsAfterItWasEnqueuedIsAnError) {
  const std::pair<const char*, const char*> cases[] = {{"gpu", "late_launch"},
                                                       {"gpu hidden_copy", "late_launch"},
                                                       {"gpu hidden_copy", "late_transfer"}};
  for (const auto& [modes, fault] : cases) {
    SCOPED_TRACE(std::string(modes) + ", " + fault);
    SKIP_UNLESS_OK(Start(modes, Quick()));
    const Client client = daemon_->Connect();
    // This leaves sevens in the staging buffers.
    const Tensor earlier = Filled(client, Dense(kF32, {kCount}), Doubles(kCount, 7.5));
    ASSERT_TRUE(IsOk(client.Run("floor", {earlier}, {}, kOnGpu)));
    Suffer(fault);
    const Status status = client.Run("floor", {Halves(client)}, {}, kOnGpu).status();
    EXPECT_NE(status.message().find("CL_OUT_OF_RESOURCES"), std::string::npos) << status.message();
    EXPECT_EQ(RunBacklog(client, Halves(client)), 0);
    Suffer("nothing");
  }
}

TEST_F(OpenClFaultTest, ALostDeviceIsGivenUpAndProbedAgain) {
  for (const char* modes : {"gpu", "gpu hidden_copy"}) {
    SKIP_UNLESS_OK(Start(modes, Quick()));
    const Client client = daemon_->Connect();
    const Tensor x = Halves(client);
    ASSERT_TRUE(IsOk(client.Run("floor", {x}, {}, kOnGpu)));
    Suffer("lost");
    ASSERT_TRUE(Eventually(
        [&] { return RunBacklog(client, x) == 0 && daemon_->Counter("opencl_failures") > 0; }));
    EXPECT_EQ(OpenClOf(*daemon_).state(), "degraded");
    EXPECT_TRUE(Fails(client.Run("floor", {x}, {}, kOnGpu),
                      "degraded: clEnqueueNDRangeKernel failed with CL_OUT_OF_RESOURCES",
                      StatusCode::kFailedPrecondition));
    Suffer("nothing");
    ASSERT_TRUE(Becomes("ready"));
    ExpectRightOnGpu(client);
  }
}

TEST_F(OpenClFaultTest, AFailedRunInPlaceIsReportedAsHalfDone) {
  SKIP_UNLESS_OK(Start("gpu"));
  const Client client = daemon_->Connect();
  const Tensor x = Halves(client);
  ASSERT_TRUE(IsOk(client.Run("floor", {x}, {}, kOnGpu)));
  Suffer("lost");
  EXPECT_TRUE(
      Fails(client.Operator("floor").Run({x}, {x}, kOnGpu), "half happened", StatusCode::kAborted));
}

TEST_F(OpenClFaultTest, AHungLaunchWithStagedOutputsMovesToTheCpu) {
  SKIP_UNLESS_OK(Start("gpu hidden_copy", Impatient()));
  const Client client = daemon_->Connect();
  const Tensor x = Halves(client);
  ASSERT_TRUE(IsOk(client.Run("floor", {x}, {}, kOnGpu)));
  Suffer("hang");
  ASSERT_TRUE(Eventually(
      [&] { return RunBacklog(client, x) == 0 && daemon_->Counter("opencl_failures") > 0; }));
  EXPECT_NE(OpenClOf(*daemon_).reason().find("a launch did not end within 4 s"), std::string::npos);
  Suffer("nothing");
  ASSERT_TRUE(Becomes("ready"));

  // A launch that comes back late writes nothing.
  const Tensor y = client.Allocate(x.info()).value();
  ASSERT_TRUE(IsOk(client.Run("floor", {x}, {}, kOnGpu)));
  Suffer("hang");
  EXPECT_TRUE(Fails(client.Operator("floor").Run({x}, {y}, kOnGpu), "degraded",
                    StatusCode::kFailedPrecondition));
  Suffer("nothing");
  ASSERT_TRUE(Becomes("ready"));
  ExpectRightOnGpu(client);
  EXPECT_EQ(std::ranges::count(y.values<float>(), 0), kCount);
}

TEST_F(OpenClFaultTest, AHungLaunchThatMayWriteClientMemoryIsDataLoss) {
  SKIP_UNLESS_OK(Start("gpu", Impatient()));
  const Client client = daemon_->Connect();
  const Program floor = client.Operator("floor");
  const Tensor x = Halves(client);
  std::optional<Tensor> y = floor.Run({x}, {}, kOnGpu).value().output();
  Suffer("hang");
  EXPECT_TRUE(Fails(floor.Run({x}, {*y}, kOnGpu), "must not be used again", StatusCode::kDataLoss));
  EXPECT_TRUE(Fails(floor.Run({x}, {*y}), "retired", StatusCode::kFailedPrecondition));
  const int64_t buffers = daemon_->Counter("buffers");
  y.reset();
  EXPECT_EQ(floor.Run({x}).value().device, Device::kCpu);
  EXPECT_EQ(daemon_->Counter("buffers"), buffers + 1)
      << "the old one stays mapped, and is not reused";
  EXPECT_EQ(daemon_->Stop(SIGTERM), 0) << "nor does it hold up shutdown";
}

TEST_F(OpenClFaultTest, AKilledClientsBatchIsRightForTheOthers) {
  SKIP_UNLESS_OK(Start("gpu"));
  const std::string program = switches_ / "floor.txtpb";
  WriteFile(program,
            {R"(inputs {name: "x"} nodes {op: "floor" inputs: "x" outputs: "y"} outputs: "y"
                         batch_window_us: 1000000)"})
      .OrThrow();
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (500000,)}\n";
  WriteFile(switches_ / "x.npy",
            {std::string_view("\x93NUMPY\x01\x00", 8),
             std::string{static_cast<char>(header.size()), 0}, header, std::string(4 * kCount, 0)})
      .OrThrow();
  const Client client = daemon_->Connect();
  const Tensor x = Halves(client);
  Graph graph = {.batch_window = 1s};
  graph.AddOutput(graph.Add("floor", {graph.AddInput()}));
  const Program floor = client.Prepare(graph).value();
  const Strings command = {BesideTests("../bin/tensorctl"),
                           "--target",
                           daemon_->target(),
                           "run",
                           program,
                           switches_ / "x.npy",
                           "--device=gpu",
                           "-o",
                           switches_ / "y.npy"};
  // Compiles. A process that had used more of the GPU than the other would not join its batch.
  ASSERT_EQ(Process(command, {}, switches_ / "log").End(0), 0);

  Suffer("hang");
  Process other(command, {}, switches_ / "log");
  ASSERT_TRUE(Eventually([&] { return daemon_->Counter("runs_in_flight") == 1; }));
  PendingRun run = floor.Submit({x}, {}, kOnGpu);
  std::this_thread::sleep_for(1s);  // The window ends.
  ASSERT_TRUE(Eventually([&] { return daemon_->Counter("gpu_queued") == 0; }));
  other.End(SIGKILL);
  ASSERT_TRUE(Eventually([&] { return daemon_->Counter("sessions") == 1; }));
  Suffer("nothing");
  const RunResult result = run.Wait().value();
  EXPECT_EQ(result.batch_size, 2);
  EXPECT_EQ(std::ranges::count(result.output().values<float>(), 1), kCount);
}

TEST_F(OpenClFaultTest, AfterTheDriverCrashesTheNextDaemonServesOnTheCpu) {
  for (const char* fault : {"crash", "exit", "overflow"}) {
    SKIP_UNLESS_OK(Start("gpu"));
    const Client client = daemon_->Connect("ring", 60s);
    const Tensor x = Halves(client);
    Suffer(fault);
    PendingRun run = client.Operator("floor").Submit({x}, {}, kOnGpu);
    EXPECT_NE(daemon_->Stop(0), 0);
    ASSERT_TRUE(daemon_->Start());
    EXPECT_TRUE(Fails(run.Wait(), "the last daemon crashed with the OpenCL driver loaded",
                      StatusCode::kFailedPrecondition));
    EXPECT_EQ(RunBacklog(client, x), 0);
    EXPECT_NE(daemon_->log().find("serving on the CPU alone"), std::string::npos);

    // A clean stop clears the record, and a signal from outside leaves none.
    Suffer("nothing");
    if (std::string(fault) != "crash") continue;
    for (const int signal : {SIGTERM, SIGKILL, SIGABRT}) {
      daemon_->Stop(signal);
      ASSERT_TRUE(daemon_->Start());
      EXPECT_EQ(OpenClOf(*daemon_).state(), "ready") << signal;
    }
  }
}

}  // namespace

}  // namespace tensord
