// Programs with constants, and published models, as clients see them.
#include <sys/resource.h>

#include <csignal>
#include <numeric>
#include <thread>

#include "client/rpc.h"
#include "core/files.h"
#include "daemon.h"

namespace tensord {
namespace {

using namespace std::chrono_literals;
using enum DType;
using Doubles = std::vector<double>;

constexpr int64_t kSide = 1200;  // The weights are larger than a message.
constexpr int64_t kWeightBytes = kSide * kSide * 4;

// y = x @ (diagonal * identity), for any number of rows.
Graph Scaling(float diagonal) {
  std::vector<float> weights(kSide * kSide);
  for (int64_t i = 0; i < kSide; ++i) weights[i * kSide + i] = diagonal;
  Graph graph;
  const std::string x = graph.AddInput(Dense(kF32, {kDynamic, kSide}));
  graph.AddOutput(graph.Add("matmul", {x, graph.AddConstant({kSide, kSide}, weights)}));
  return graph;
}

ModelDescription Named(const std::string& name) {
  return {name, {{"x", kF32, Shape{kDynamic, kSide}, {"rows", ""}}}, {{"y", kF32}}, {"a note"}};
}

Graph Calling(const std::string& name) {
  Graph graph;
  graph.AddOutput(graph.Add("model:" + name, {graph.AddInput()}));
  return graph;
}

// What the program makes of ones.
double Factor(const Client& client, const Program& program, int64_t rows = 1) {
  const Tensor ones = Filled(client, Dense(kF32, {rows, kSide}), Doubles(rows * kSide, 1));
  return ValuesOf(program.Run({ones}).value().output()).back();
}

class WeightsTest : public testing::TestWithParam<std::string> {
 protected:
  Daemon daemon_;
  const Client client_ = daemon_.Connect(GetParam(), 60s);
};

TEST_P(WeightsTest, AreHeldOnceByContent) {
  EXPECT_EQ(Factor(client_, client_.Prepare(Scaling(2)).value()), 2);
  const int64_t held = daemon_.Counter("weight_bytes");
  EXPECT_GE(held, kWeightBytes);

  Graph longer = Scaling(2);
  longer.outputs = {longer.Add("sum", longer.outputs, {{"axis", 1}})};
  const Client other = daemon_.Connect();
  EXPECT_EQ(Factor(other, other.Prepare(longer).value()), 2 * kSide);
  EXPECT_LT(daemon_.Counter("weight_bytes") - held, kWeightBytes / 100);

  EXPECT_EQ(Factor(client_, client_.Prepare(Scaling(3)).value()), 3);
  EXPECT_GE(daemon_.Counter("weight_bytes") - held, kWeightBytes);
}

TEST_P(WeightsTest, StayInMemoryIfNoFileMayBeSoLarge) {
  const Program program = client_.Prepare(Scaling(2)).value();
  const rlimit limit = {1 << 20, 1 << 20};
  ASSERT_EQ(prlimit(daemon_.pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  EXPECT_EQ(Factor(client_, program), 2);
  EXPECT_EQ(daemon_.Counter("paged_weight_bytes"), 0);
}

TEST_P(WeightsTest, AreOutOfTheClientsReach) {
  const Graph graph = Scaling(2);
  const Program program = client_.Prepare(graph).value();
  std::fill_n(const_cast<std::byte*>(graph.constants[0].data.get()), kWeightBytes, std::byte{0});
  EXPECT_EQ(Factor(client_, program), 2);
}

TEST_P(WeightsTest, AreSentAgainAfterARestart) {
  const Program program = client_.Prepare(Scaling(2)).value();
  EXPECT_EQ(Factor(client_, program), 2);
  daemon_.Stop(SIGKILL);
  ASSERT_TRUE(daemon_.Start());
  EXPECT_EQ(Factor(client_, program, 3), 2);
}

TEST_P(WeightsTest, ShapeArithmeticFoldsForEachShape) {
  Graph graph;
  const std::string x = graph.AddInput();
  const std::string rows = graph.Add("shape", {x}, {{"end", 1}});
  const std::string shape = graph.Add("concat", {graph.AddConstant<int64_t>({1}, {-1}), rows});
  graph.AddOutput(graph.Add("reshape", {x}));
  graph.nodes.back().computed = {{"shape", shape}};
  graph.AddOutput(shape);
  const Program program = client_.Prepare(graph).value();
  for (const int64_t count : {2, 5}) {
    const Tensor input = client_.Allocate(kU8, {count, 3, 4}).value();
    const RunResult result = program.Run({input}).value();
    EXPECT_EQ(result.outputs[0].info().shape(), (Shape{12, count}));
    EXPECT_EQ(ValuesOf(result.outputs[1]), (Doubles{-1, static_cast<double>(count)}));
  }

  graph.nodes.back().computed = {{"shape", x}};
  const Tensor extents = client_.Allocate(kI64, {2}).value();
  std::ranges::copy(Ints{2, 1}, extents.data<int64_t>());
  EXPECT_EQ(client_.Prepare(graph)->Run({extents}).value().outputs[0].info().shape(),
            (Shape{2, 1}));
}

TEST_P(WeightsTest, APublishedModelRunsByNameAndAsAStep) {
  EXPECT_TRUE(Fails(client_.Prepare(Calling("twice")), "no model is published as 'twice'",
                    StatusCode::kNotFound));
  ASSERT_TRUE(IsOk(daemon_.Connect().Publish(Scaling(2), Named("twice"))));

  const ModelDescription listed = client_.ListModels().value().at(0);
  EXPECT_EQ(listed.name, "twice");
  EXPECT_EQ(listed.weight_bytes, kWeightBytes);
  EXPECT_EQ(listed.inputs.at(0).shape, (Shape{kDynamic, kSide}));
  EXPECT_EQ(listed.inputs.at(0).extent_names, (Strings{"rows", ""}));
  EXPECT_EQ(listed.outputs.at(0).shape, std::nullopt);
  EXPECT_EQ(listed.notes, Strings{"a note"});

  EXPECT_EQ(Factor(client_, client_.Operator("model:twice")), 2);
  EXPECT_EQ(Factor(client_, client_.Prepare(Calling("twice")).value()), 2);
  EXPECT_EQ(daemon_.Counter("plans"), 1) << "both ways are one program, so they batch together";

  Graph graph = Calling("twice");
  graph.outputs = {graph.Add("model:twice", graph.outputs)};
  EXPECT_EQ(Factor(client_, client_.Prepare(graph).value()), 4);

  graph.outputs = {graph.Add("model:twice", {graph.Add("sum", graph.outputs)})};
  const Tensor row = client_.Allocate(kF32, {1, kSide}).value();
  EXPECT_TRUE(
      Fails(client_.Prepare(graph)->Run({row}), "it is f32[]; the model declares f32[?,1200]"));
}

TEST_P(WeightsTest, RunningClientsFollowANameAndLetTheOldModelGo) {
  const Client publisher = daemon_.Connect();
  ASSERT_TRUE(IsOk(publisher.Publish(Scaling(2), Named("m"))));
  const Program programs[] = {client_.Operator("model:m"), client_.Prepare(Calling("m")).value()};
  for (const Program& program : programs) EXPECT_EQ(Factor(client_, program), 2);

  ASSERT_TRUE(IsOk(publisher.Publish(Scaling(3), Named("m"))));
  const Tensor ones = Filled(client_, Dense(kF32, {1, kSide}), Doubles(kSide, 1));
  for (const Program& program : programs) {
    PendingRun run = program.Submit({ones});
    ASSERT_TRUE(run.WaitFor(60s));
    EXPECT_EQ(ValuesOf(run.Wait().value().output()).back(), 3);
    EXPECT_EQ(Factor(client_, program, 2), 3);
  }

  ASSERT_TRUE(IsOk(publisher.Unpublish("m")));
  EXPECT_TRUE(Eventually([&] { return daemon_.Counter("weight_bytes") == 0; }));
  for (const Program& program : programs)
    EXPECT_TRUE(Fails(program.Run({ones}), "no model is published", StatusCode::kNotFound));
}

TEST_P(WeightsTest, AnOperatorMayHaveMoreOutputsThanARingEntry) {
  Doubles values(20);
  std::iota(values.begin(), values.end(), 0);
  const RunResult result =
      client_.Run("split", {Filled(client_, Dense(kF32, {20}), values)}, {{"parts", 20}}).value();
  ASSERT_EQ(result.outputs.size(), 20);
  EXPECT_EQ(ValuesOf(result.outputs[19]), Doubles{19});
}

INSTANTIATE_TEST_SUITE_P(EveryWay, WeightsTest, testing::Values("ring", "grpc", "tcp"),
                         [](const auto& instance) { return instance.param; });

TEST(PublishTest, ReplacingAndWithdrawingFreeTheWeights) {
  Daemon daemon;
  const Client client = daemon.Connect("grpc");
  EXPECT_TRUE(Fails(daemon.Connect("tcp").Publish(Scaling(2), Named("m")), "for local callers",
                    StatusCode::kPermissionDenied));
  for (const float factor : {2, 3}) {
    ASSERT_TRUE(IsOk(client.Publish(Scaling(factor), Named("m"))));
    EXPECT_LT(daemon.Counter("weight_bytes"), 2 * kWeightBytes);
    Graph wrapper = Calling("m");
    wrapper.outputs = {wrapper.Add("negative", wrapper.outputs)};
    EXPECT_EQ(Factor(client, client.Prepare(wrapper).value()), -factor);
  }
  EXPECT_TRUE(Fails(daemon.Connect("tcp").Unpublish("m"), "for local callers",
                    StatusCode::kPermissionDenied));
  ASSERT_TRUE(IsOk(client.Unpublish("m")));
  EXPECT_TRUE(client.ListModels().value().empty());
  EXPECT_TRUE(Eventually([&] { return daemon.Counter("weight_bytes") == 0; }));
  EXPECT_TRUE(Fails(client.Unpublish("m"), "no model", StatusCode::kNotFound));
}

TEST(WeightQuotaTest, ModelsThatFitOnceTheyArePackedAllStay) {
  Daemon daemon({"--opencl-device=none", "--max-weight-bytes-per-user=18M"});
  const Client client = daemon.Connect();
  const Program programs[] = {client.Prepare(Scaling(0)).value(),
                              client.Prepare(Scaling(1)).value()};
  for (int i = 0; i < 8; ++i) EXPECT_EQ(Factor(client, programs[i % 2], 8 + i / 4), i % 2);
  EXPECT_GT(daemon.Counter("paged_weight_bytes"), 0);
  EXPECT_EQ(daemon.Counter("weight_evictions"), 0);
  EXPECT_EQ(daemon.log().find("max-weight-bytes"), std::string::npos) << daemon.log();
}

TEST(WeightQuotaTest, ModelsThatDoNotFitTakeTurnsAndTheDaemonSaysSo) {
  for (const char* way : {"tcp", "ring"}) {
    Daemon daemon({"--opencl-device=none", "--max-weight-bytes-per-user=13M"});
    const Client client = daemon.Connect(way, 0s);
    std::vector<std::jthread> callers;
    for (int i = 0; i < 5; ++i) {
      callers.emplace_back([&, i] {
        const Program program = client.Prepare(Scaling(i)).value();
        for (int call = 0; call < 6; ++call) EXPECT_EQ(Factor(client, program, 8), i) << way;
      });
    }
    callers.clear();
    std::vector<Program> programs;
    for (int i = 0; i < 3; ++i) programs.push_back(client.Prepare(Scaling(i)).value());
    for (int i = 0; i < 6; ++i) EXPECT_EQ(Factor(client, programs[i % 3], 8), i % 3) << way;
    EXPECT_LE(daemon.Counter("weight_bytes"), 13 << 20);

    const std::string says = "max-weight-bytes-per-user is 13631488";
    EXPECT_NE(daemon.log().find(says), std::string::npos) << daemon.log();
    for (const Strings& command : {Strings{"doctor"}, {"top", "--json", "--interval=0.01"}}) {
      Strings arguments = {BesideTests("../bin/tensorctl"), "--target", daemon.target()};
      arguments.insert(arguments.end(), command.begin(), command.end());
      Process(arguments, {}, daemon.folder() / "said").End(0);
      EXPECT_NE(ReadFile(daemon.folder() / "said").value().find(says), std::string::npos);
    }
  }
}

TEST(WeightQuotaTest, ARealtimeModelIsTheLastToGo) {
  Daemon daemon({"--opencl-device=none", "--max-weight-bytes-per-user=18M"});
  const Client client = daemon.Connect();
  const Program camera = client.Prepare(Scaling(9)).value();
  const Tensor frame = Filled(client, Dense(kF32, {8, kSide}), Doubles(8 * kSide, 1));
  ASSERT_TRUE(IsOk(camera.Run({frame}, {}, {.priority = Priority::kRealtime})));
  for (int i = 0; i < 6; ++i) EXPECT_EQ(Factor(client, client.Prepare(Scaling(i)).value(), 8), i);
  const int64_t evictions = daemon.Counter("weight_evictions");
  EXPECT_GT(evictions, 0);
  const int64_t plans = daemon.Counter("plans");
  EXPECT_EQ(Factor(client, camera, 8), 9);
  EXPECT_EQ(daemon.Counter("weight_evictions"), evictions);
  EXPECT_EQ(daemon.Counter("plans"), plans);
}

TEST(WeightQuotaTest, LoadsThatEachFitAloneWaitForEachOther) {
  Daemon daemon({"--opencl-device=none", "--max-weight-bytes=14M"});
  std::vector<std::jthread> callers;
  for (int i = 0; i < 12; ++i) {
    callers.emplace_back([&, i] {
      Graph graph = Scaling(i);
      const std::vector<float> halves(kSide * kSide, static_cast<float>(i) + 0.5F);
      graph.outputs = {
          graph.Add("matmul", {graph.outputs[0], graph.AddConstant({kSide, kSide}, halves)})};
      const Client client = daemon.Connect();
      const StatusOr<Program> program = client.Prepare(graph);
      ASSERT_TRUE(IsOk(program));
      EXPECT_EQ(Factor(client, *program, 8), i * (i + 0.5) * kSide);
    });
  }
}

TEST(WeightQuotaTest, AModelThatHadNoRoomIsPackedWhenThereIs) {
  Daemon daemon({"--opencl-device=none", "--max-weight-bytes=6M"});
  const Client client = daemon.Connect();
  const auto shortage = [&] {
    return internal::Rpc({.socket = daemon.socket()}).Info()->weight_shortage();
  };
  for (int i = 0; i < 3; ++i)
    ASSERT_TRUE(IsOk(client.Publish(Scaling(i), Named(std::to_string(i)))));
  const Program program = client.Operator("model:1");
  EXPECT_EQ(Factor(client, program, 8), 1);
  EXPECT_NE(shortage(), "");
  ASSERT_TRUE(IsOk(client.Unpublish("0")) && IsOk(client.Unpublish("2")));
  EXPECT_EQ(Factor(client, program, 8), 1);
  EXPECT_EQ(shortage(), "");
  EXPECT_GE(daemon.Counter("weight_bytes"), kWeightBytes);
}

TEST(WeightQuotaTest, OneModelUnderManyNamesCannotFillTheDisk) {
  Daemon daemon({"--opencl-device=none", "--max-weight-bytes=6M"});
  const Client client = daemon.Connect();
  for (int i = 0; i < 3; ++i)
    ASSERT_TRUE(IsOk(client.Publish(Scaling(2), Named(std::to_string(i)))));
  EXPECT_TRUE(Fails(client.Publish(Scaling(2), Named("more")), "stored models may take 3 times",
                    StatusCode::kResourceExhausted));
}

TEST(WeightQuotaTest, PackingDoesNotTakeARealtimeModelsRoom) {
  Daemon daemon({"--opencl-device=none", "--max-weight-bytes=9M"});
  const Client client = daemon.Connect();
  const Program camera = client.Prepare(Scaling(9)).value();
  const Program other = client.Prepare(Scaling(2)).value();
  const Tensor frame = Filled(client, Dense(kF32, {8, kSide}), Doubles(8 * kSide, 1));
  ASSERT_TRUE(IsOk(camera.Run({frame}, {}, {.priority = Priority::kRealtime})));
  for (const int rows : {8, 9}) EXPECT_EQ(Factor(client, other, rows), 2);
  EXPECT_EQ(daemon.Counter("weight_evictions"), 0);
}

TEST(WeightQuotaTest, ASecondCopyNeedsNoRoom) {
  Daemon daemon({"--opencl-device=none", "--max-weight-bytes=6M"});
  ASSERT_TRUE(IsOk(daemon.Connect().Publish(Scaling(2), Named("m"))));
  const Client client = daemon.Connect();
  EXPECT_EQ(Factor(client, client.Prepare(Scaling(2)).value()), 2);
}

TEST(WeightQuotaTest, PublishedModelsStayAndRunWithNoRoomToPack) {
  Daemon daemon({"--opencl-device=none", "--max-weight-bytes=6M"});
  const Client client = daemon.Connect();
  // One is in memory, and two are in files.
  for (int i = 0; i < 3; ++i)
    ASSERT_TRUE(IsOk(client.Publish(Scaling(i), Named(std::to_string(i)))));
  EXPECT_TRUE(Fails(client.Prepare(Scaling(3)), "the setting max-weight-bytes is 6291456",
                    StatusCode::kResourceExhausted));
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(Factor(client, client.Operator("model:" + std::to_string(i)), 8), i);
  EXPECT_NE(daemon.log().find("no room for its packed weights"), std::string::npos);
}

}  // namespace

}  // namespace tensord
