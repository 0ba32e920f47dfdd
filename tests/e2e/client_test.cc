// The library as users call it, by each way to the daemon.
#include <poll.h>

#include <numeric>
#include <thread>

#include "daemon.h"
#include "tests/support/random.h"

namespace tensord {
namespace {

using enum DType;
using Doubles = std::vector<double>;

class ClientTest : public testing::TestWithParam<std::string> {
 protected:
  static void SetUpTestSuite() { daemon_ = new Daemon(); }
  static void TearDownTestSuite() { delete daemon_; }

  static inline Daemon* daemon_ = nullptr;
  Client client_ = daemon_->Connect(GetParam());
};

TEST_P(ClientTest, RunsOperatorsAndNamesTheKernel) {
  EXPECT_EQ(client_.is_local(), GetParam() != "tcp");
  const Tensor x = Filled(client_, Dense(kF32, {1, 1, 2, 2}), {1.5, -2, 4, 0.5});
  const std::map<std::string, Doubles> wanted = {{"argmax", {2}},
                                                 {"argmin", {1}},
                                                 {"floor", {1, -2, 4, 0}},
                                                 {"max", {4}},
                                                 {"mean", {1}},
                                                 {"min", {-2}},
                                                 {"prod", {-6}},
                                                 {"reorg", {1.5, -2, 4, 0.5}},
                                                 {"sum", {4}},
                                                 {"sum_square", {22.5}}};
  for (const auto& [op, values] : wanted) {
    const RunResult result =
        client_.Run(op, {x}, op == "reorg" ? Attributes{{"stride", 2}} : Attributes()).value();
    EXPECT_EQ(ValuesOf(result.output()), values);
    EXPECT_EQ(result.device, Device::kCpu);
    EXPECT_TRUE(result.kernel.starts_with("avx2/") || result.kernel.starts_with("neon"))
        << result.kernel;
  }
}

TEST_P(ClientTest, LargeTensorsPassTheMessageLimit) {
  const Tensor x = client_.Allocate(kF32, {1'300'003}).value();
  std::iota(x.values<float>().begin(), x.values<float>().end(), 0.5F);
  const Tensor y = client_.Run("floor", {x}).value().output();
  for (int i = 0; i < 1'300'003; i += 997) ASSERT_EQ(y.values<float>()[i], i);
  EXPECT_EQ(y.values<float>().back(), 1'300'002);
}

TEST_P(ClientTest, ViewsPaddingAndInPlace) {
  TensorInfo padded = Dense(kF32, {2, 4});
  ASSERT_TRUE(IsOk(padded.AutoPad()));
  const Tensor x = Filled(client_, padded, {0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5});
  EXPECT_TRUE(x.info().locked());
  const Tensor left = x.View(x.info().Slice(1, 1, -1, -1)).value();
  const Tensor right = x.View(x.info().Slice(1, 2, 4)).value();
  const Program floor = client_.Operator("floor");
  ASSERT_TRUE(IsOk(floor.Run({left}, {right})));
  EXPECT_EQ(ValuesOf(x), (Doubles{0.5, 1.5, 1, 0, 4.5, 5.5, 5, 4}));
  ASSERT_TRUE(IsOk(floor.Run({x}, {x})));
  EXPECT_EQ(ValuesOf(x), (Doubles{0, 1, 1, 0, 4, 5, 5, 4}));
  EXPECT_TRUE(Fails(x.View(Dense(kF32, {1000})), "spans 4000 bytes"));
}

TEST_P(ClientTest, BorrowsAnyPointer) {
  const std::vector<uint8_t> pixels = {1,  2, 3, 10, 20, 30, 99,
                                       99, 4, 5, 6,  40, 50, 60};  // Rows of 8 bytes.
  std::vector<int32_t> sums(12, -1);
  const Tensor image =
      Tensor::Borrow(pixels.data(), TensorInfo::Strided(kU8, {2, 2}, {8, 3}, 0, 3).value());
  const Tensor output =
      Tensor::Borrow(sums.data(), TensorInfo::Strided(kI32, {2}, {24}, 0, 3).value());
  const Program sum = client_.Operator("sum", {{"axis", 1}, {"dtype", "i32"}});
  ASSERT_TRUE(IsOk(sum.Run({image}, {output})));
  EXPECT_EQ(sums, (std::vector{11, 22, 33, -1, -1, -1, 44, 55, 66, -1, -1, -1}));

  const int64_t buffers = daemon_->Counter("buffers");
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(IsOk(sum.Run({image}, {output})));
  EXPECT_LE(daemon_->Counter("buffers"), buffers);
  EXPECT_TRUE(Fails(sum.Run({image}, {Tensor::Borrow(std::as_const(sums).data(), output.info())}),
                    "const pointer"));
  EXPECT_TRUE(
      Fails(sum.Run({Tensor::Borrow(static_cast<void*>(nullptr), image.info())}), "null pointer"));
}

TEST_P(ClientTest, TensorsOutliveTheirClientAndServeAnother) {
  const Tensor x = Filled(daemon_->Connect(), Dense(kI16, {3}), {1, 2, 3});
  EXPECT_EQ(ValuesOf(client_.Run("sum", {x}).value().output()), Doubles{6});
}

TEST_P(ClientTest, ScalarsAndEmptyTensors) {
  EXPECT_EQ(
      ValuesOf(client_.Run("floor", {Filled(client_, TensorInfo(), {-0.5})}).value().output()),
      Doubles{-1});
  EXPECT_EQ(client_.Run("floor", {Tensor()}).value().output().info().ToString(), "f32[0]");
  EXPECT_EQ(ValuesOf(client_.Run("sum", {Tensor()}).value().output()), Doubles{0});
}

TEST_P(ClientTest, ValidatesWithoutRunning) {
  const int64_t runs = daemon_->Counter("runs");
  const Program argmax = client_.Operator("argmax", {{"axis", 0}});
  EXPECT_EQ(argmax.Validate({Dense(kF32, {21, 50'000, 50'000})}).value().at(0),
            Dense(kI32, {50'000, 50'000}));
  EXPECT_TRUE(
      Fails(argmax.Validate({Dense(kF32, {0})}), "argmax: the axis of f32[0] to search is empty"));
  EXPECT_EQ(daemon_->Counter("runs"), runs);
}

TEST_P(ClientTest, BadCallsNameTheCauseAndTheDaemonServesOn) {
  const Tensor x = client_.Allocate(kF32, {2, 3}).value();
  const Program sum = client_.Operator("sum", {{"axis", 0}});
  const auto output = [&](const TensorInfo& info) {
    return Tensors{client_.Allocate(info).value()};
  };
  EXPECT_TRUE(Fails(client_.Run("sum", {x}, {{"axis", 2}}),
                    "sum: axis 2 is out of range for rank 2; it must be from -2 to 1"));
  EXPECT_TRUE(Fails(client_.Run("\xff\n", {x}), "no operator '\\xff\\x0a'"));
  EXPECT_TRUE(Fails(sum.Run({}), "sum: 0 inputs were given; it takes 1"));
  EXPECT_TRUE(Fails(sum.Run({x}, {x, x}), "2 outputs were given"));
  EXPECT_TRUE(Fails(sum.Run(Tensors(20, x), Tensors(20, x)), "20 inputs"));
  EXPECT_TRUE(Fails(sum.Run({x}, output(Dense(kF32, {2}))),
                    "sum: output y: it has the wrong shape: it is f32[2] and must be f32[3]"));
  EXPECT_TRUE(
      Fails(sum.Run({x}, output(Dense(kI32, {3}))), "wrong type: it is i32[3] and must be f32[3]"));
  EXPECT_TRUE(
      Fails(sum.Run({x}, output(TensorInfo::Strided(kF32, {3}, {2}).value())), "overlaps itself"));
  EXPECT_TRUE(Fails(sum.Run({x}, {}, {.device = Device::kGpu}), "there is no OpenCL device",
                    StatusCode::kFailedPrecondition));
  EXPECT_TRUE(IsOk(sum.Run({x})));
}

TEST_P(ClientTest, AProgramRunsOnAnyShapeWithSeveralOutputs) {
  Graph graph;
  const std::string whole = graph.Add("floor", {graph.AddInput(Dense(kF32, {kDynamic, 2}))});
  const std::string sums = graph.Add("sum", {whole}, {{"axis", 0}, {"dtype", "f64"}});
  graph.AddOutput(sums);
  graph.AddOutput(graph.Add("floor", {graph.Add("mean", {sums})}));
  graph.AddOutput(graph.Add("argmax", {graph.AddInput()}));
  const Program program = client_.Prepare(graph).value();
  const Tensor other = Filled(client_, Dense(kU8, {3}), {1, 9, 2});
  // More shapes than the ring has slots.
  for (int rows = 0; rows < 300; ++rows) {
    Doubles values;
    for (int i = 0; i < rows; ++i) values.insert(values.end(), {1.5, 2.5});
    const RunResult result =
        program.Run({Filled(client_, Dense(kF32, {rows, 2}), values), other}).value();
    ASSERT_EQ(ValuesOf(result.outputs[0]), (Doubles{1.0 * rows, 2.0 * rows}));
    ASSERT_EQ(ValuesOf(result.outputs[1]), Doubles{std::floor(1.5 * rows)});
    ASSERT_EQ(ValuesOf(result.outputs[2]), Doubles{1});
  }
  EXPECT_TRUE(
      Fails(program.Run({other, other}), "input 0: it is u8[3]; the program declares f32[?,2]"));
}

TEST_P(ClientTest, AProgramWithMoreTensorsThanARingEntryHolds) {
  Graph graph;
  const std::string x = graph.AddInput();
  for (int i = 0; i < 20; ++i) graph.AddOutput(graph.Add("max", {x}));
  EXPECT_EQ(ValuesOf(client_.Prepare(graph)
                         ->Run({Filled(client_, Dense(kI8, {2}), {3, 5})})
                         .value()
                         .outputs.at(19)),
            Doubles{5});
}

TEST_P(ClientTest, SubmittedRunsCompleteThroughPoll) {
  const Program sum = client_.Operator("sum");
  std::map<int, PendingRun> runs;
  for (int i = 0; i < 20; ++i)
    runs.emplace(i, sum.Submit({Filled(client_, Dense(kI32, {50'000}), Doubles(50'000, i))}));
  while (!runs.empty()) {
    pollfd ready = {.fd = client_.completion_fd(), .events = POLLIN};
    ASSERT_EQ(poll(&ready, 1, 60'000), 1);
    client_.ClearCompletions();
    for (auto run = runs.begin(); run != runs.end();) {
      if (!run->second.Ready()) {
        ++run;
        continue;
      }
      EXPECT_EQ(ValuesOf(run->second.Wait().value().output()), Doubles{50'000.0 * run->first});
      run = runs.erase(run);
    }
  }
}

TEST_P(ClientTest, ACancelledMemberOfAWindowFailsAlone) {
  Graph graph = {.batch_window = std::chrono::milliseconds(800)};
  graph.AddOutput(graph.Add("sum", {graph.AddInput()}));
  std::vector<Program> programs;
  Tensors inputs;
  for (int i = 0; i < 4; ++i) {
    const Client client = daemon_->Connect(GetParam());
    programs.push_back(client.Prepare(graph).value());
    inputs.push_back(Filled(client, Dense(kI32, {2}), {10.0 * i, 1}));
  }
  const auto start = std::chrono::steady_clock::now();
  std::vector<PendingRun> runs;
  for (int i = 0; i < 4; ++i) runs.push_back(programs[i].Submit({inputs[i]}));
  runs[0].Cancel();
  EXPECT_EQ(runs[0].Wait().status().code(), StatusCode::kCancelled);
  for (int i = 1; i < 4; ++i) {
    const RunResult result = runs[i].Wait().value();
    EXPECT_EQ(ValuesOf(result.output()), Doubles{10.0 * i + 1});
  }
  EXPECT_GE(std::chrono::steady_clock::now() - start, graph.batch_window);
}

TEST_P(ClientTest, ThreadsShareAClient) {
  std::vector<std::thread> threads;
  for (int t = 1; t <= 4; ++t) {
    threads.emplace_back([this, t] {
      for (int n = 1; n < 60; ++n) {
        const Tensor x = Filled(client_, Dense(kI32, {n}), Doubles(n, t));
        ASSERT_EQ(ValuesOf(client_.Run("sum", {x}).value().output()), Doubles{1.0 * n * t});
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

INSTANTIATE_TEST_SUITE_P(EveryWay, ClientTest, testing::Values("ring", "grpc", "tcp"),
                         [](const auto& instance) { return instance.param; });

class ExportTest : public ClientTest {};

TEST_P(ExportTest, AnImporterHasTheSameMemoryAndNoOther) {
  const Tensor before = Filled(client_, Dense(kF32, {2}), {9, 9});
  const Tensor x = Filled(client_, Dense(kF32, {3}), {0.5, 1.5, 2.5});
  EXPECT_TRUE(Fails(x.View(x.info().Slice(0, 0, 2)).value().Export(), "part of an array"));
  const Tensor::Place place = x.Export().value();
  const Tensor all = Tensor::Import(place.fd).value();
  EXPECT_EQ(all.info().total_size(), 12);
  const Tensor same = all.View(x.info().PlacedAt(place.offset)).value();
  ASSERT_TRUE(IsOk(client_.Operator("floor").Run({x}, {x})));
  EXPECT_EQ(ValuesOf(same), (Doubles{0, 1, 2}));
  same.values<float>()[0] = 7;
  EXPECT_EQ(ValuesOf(x), (Doubles{7, 1, 2}));
  EXPECT_EQ(ValuesOf(before), (Doubles{9, 9}));
}

INSTANTIATE_TEST_SUITE_P(Local, ExportTest, testing::Values("ring", "grpc"),
                         [](const auto& instance) { return instance.param; });

class StoppingTest : public ClientTest {};

TEST_P(StoppingTest, DeadlinesAndCancellationStopRunningWork) {
  const Program product = client_.Operator("prod");
  const Tensor slow = SlowInput(client_);
  const Tensor output = Filled(client_, Dense(kF16, {}), {7});
  EXPECT_TRUE(Fails(product.Run({slow}, {output}, {.timeout = std::chrono::milliseconds(5)}),
                    "timeout of 5000 us", StatusCode::kDeadlineExceeded));
  PendingRun run = product.Submit({slow}, {output});
  EXPECT_TRUE(IsOk(client_.Run("sum", {Tensor()}))) << "a short run gets past";
  run.Cancel();
  EXPECT_TRUE(Fails(run.Wait(), "cancelled", StatusCode::kCancelled));
  { const PendingRun dropped = product.Submit({slow}, {output}); }
  EXPECT_EQ(daemon_->Counter("runs_in_flight"), 0);
  EXPECT_EQ(ValuesOf(output), Doubles{7});
}

INSTANTIATE_TEST_SUITE_P(Local, StoppingTest, testing::Values("ring", "grpc"),
                         [](const auto& instance) { return instance.param; });

TEST(RepeatabilityTest, SameBitsForAnyThreadCountAndWay) {
  const TensorInfo info = Dense(kF32, {700, 1500});
  const std::vector<std::byte> values = Random(1).Fill(info, Random::Values::kModerate);
  for (const Attributes& attributes : {Attributes(), Attributes{{"axis", 0}}}) {
    std::set<Doubles> results;
    for (const auto& [threads, way] :
         {std::pair("1", "ring"), std::pair("3", "grpc"), std::pair("8", "tcp")}) {
      const Daemon daemon({"--opencl-device", "none", "--threads", threads});
      results.insert(ValuesOf(daemon.Connect(way)
                                  .Run("sum", {Tensor::Borrow(values.data(), info)}, attributes)
                                  .value()
                                  .output()));
    }
    EXPECT_EQ(results.size(), 1);
  }
}

}  // namespace
}  // namespace tensord
