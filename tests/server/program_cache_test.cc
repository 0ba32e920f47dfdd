#include "server/program/program_cache.h"

#include "compiler/arena.h"
#include "core/errors.h"
#include "tests/support/support.h"

namespace tensord {
namespace {

using enum DType;

// No two of its steps fuse.
Graph Chain(int steps, std::optional<TensorInfo> input = std::nullopt) {
  Graph graph;
  std::string value = graph.AddInput(std::move(input));
  for (int i = 0; i < steps; ++i) value = graph.Add("sum", {value}, {{"axis", Ints{}}});
  graph.AddOutput(value);
  return graph;
}

class ProgramCacheTest : public testing::Test {
 protected:
  StatusOr<std::shared_ptr<const Plan>> PlanFor(const Graph& graph, const TensorInfo& input,
                                                const std::vector<TensorInfo>& outputs = {}) {
    return program_cache_.PlanFor(1, program_cache_.Prepare(1, graph).value(), {&input, 1},
                                  outputs);
  }
  int64_t Count(const std::string& name) {
    std::map<std::string, int64_t> counters;
    program_cache_.AddCounters(counters);
    return counters.at(name);
  }

  ProgramCache program_cache_{IsaSet::Detect(), {200, 200, 300}};
};

TEST_F(ProgramCacheTest, EqualProgramsAreHeldOnceWhateverTheirNames) {
  const Graph first = {{{"a"}}, {{"sum", {"a"}, {"b"}, {{"axis", 0}}}}, {"b"}};
  const Graph second = {
      {{"x"}}, {{"sum", {"x"}, {"y"}, {{"axis", Ints{0}}, {"keep_dims", false}}}}, {"y"}};
  const std::string name = program_cache_.Prepare(1, first).value()->name;
  EXPECT_TRUE(Fails(program_cache_.Find(2, name), "prepare it again", StatusCode::kNotFound));
  EXPECT_EQ(program_cache_.Prepare(2, second).value()->name, name);
  EXPECT_EQ(program_cache_.Find(1, name).value(), program_cache_.Find(2, name).value());
  EXPECT_EQ(Count("programs"), 1);

  Graph third = first;
  third.nodes[0].attributes["axis"] = 1;
  EXPECT_NE(program_cache_.Prepare(1, third).value()->name, name);
}

TEST_F(ProgramCacheTest, PlansAreCachedForEachShapeAndBounded) {
  const Graph graph = Chain(2, Dense(kF32, {kDynamic, 4}));
  const auto plan = PlanFor(graph, Dense(kF32, {3, 4})).value();
  EXPECT_EQ(PlanFor(graph, Dense(kF32, {3, 4}).PlacedAt(64).value(), {Dense(kF32, {3, 4})}).value(),
            plan);
  EXPECT_NE(PlanFor(graph, Dense(kF32, {5, 4})).value(), plan);
  EXPECT_TRUE(Fails(PlanFor(graph, Dense(kF32, {3, 5})),
                    "input 0: it is f32[3,5]; the program declares f32[?,4]"));
  EXPECT_TRUE(Fails(PlanFor(graph, Dense(kF32, {3, 4}), {Dense(kF32, {4, 3})}),
                    "output 0: it has the wrong shape"));
  for (int i = 1; i < 100; ++i) {
    ASSERT_TRUE(IsOk(PlanFor(graph, Dense(kF32, {i, 4}))));
    ASSERT_TRUE(IsOk(program_cache_.Prepare(1, Chain(i))));
  }
  EXPECT_LT(Count("plans"), 20);
  EXPECT_LT(Count("programs"), 20);
}

TEST_F(ProgramCacheTest, OneUsersProgramsDoNotPushOutAModestUsers) {
  const std::string modest = program_cache_.Prepare(1, Chain(1)).value()->name;
  for (int i = 2; i < 100; ++i) ASSERT_TRUE(IsOk(program_cache_.Prepare(2 + i % 3, Chain(i))));
  EXPECT_TRUE(IsOk(program_cache_.Find(1, modest)));
  EXPECT_LE(Count("program_nodes"), 300);
  EXPECT_TRUE(Fails(program_cache_.Prepare(1, Chain(200)), "max-program-nodes-per-user is 200",
                    StatusCode::kResourceExhausted));
}

TEST_F(ProgramCacheTest, TemporariesShareAnArenaByLifetime) {
  const auto plan = PlanFor(Chain(50), Dense(kF32, {1024})).value();
  EXPECT_EQ(plan->execution.partitions.size(), 1);
  EXPECT_EQ(plan->execution.arena_bytes, 2 * 4096 + ArenaLayout::kAlignment);
  EXPECT_EQ(plan->execution.partitions[0]->stage_windows, std::vector<int64_t>{1})
      << "small steps share a window";
}

TEST_F(ProgramCacheTest, AProgramIsCutWhereTheGpuCannotGoOn) {
  Graph graph;
  const std::string sums =
      graph.Add("sum", {graph.Add("floor", {graph.AddInput()})}, {{"axis", 0}});
  graph.AddOutput(graph.Add("floor", {graph.Add("top_k", {sums}, {{"k", 1}}, 2)[0]}));
  const auto plan = PlanFor(graph, Dense(kF32, {8, 8})).value();
  ASSERT_EQ(plan->execution.partitions.size(), 3);
  EXPECT_TRUE(IsOk(plan->execution.partitions[0]->gpu_support));
  EXPECT_TRUE(Fails(plan->execution.partitions[1]->gpu_support, "top_k: it runs only on the CPU",
                    StatusCode::kUnimplemented));
}

TEST(ProgramCachePlansTest, AProgramIsCutAnewForADeviceWithoutLong) {
  GpuLimits gpu;
  ProgramCache cache(IsaSet::Detect(), {}, {}, [&] { return gpu; });
  Graph graph;
  graph.AddOutput(graph.Add("sum", {graph.Add("floor", {graph.AddInput()})}));
  const auto program = cache.Prepare(1, graph).value();
  const TensorInfo input = Dense(kF32, {8});
  EXPECT_EQ(cache.PlanFor(1, program, {&input, 1}, {}).value()->execution.partitions.size(), 1);
  gpu.has_long = false;
  const auto plan = cache.PlanFor(1, program, {&input, 1}, {}).value();
  ASSERT_EQ(plan->execution.partitions.size(), 2);
  EXPECT_TRUE(IsOk(plan->execution.partitions[0]->gpu_support));
  EXPECT_TRUE(Fails(plan->execution.partitions[1]->gpu_support, "64-bit integers",
                    StatusCode::kUnimplemented));
}

TEST(ProgramCachePlansTest, WithoutAGpuAProgramStaysWhole) {
  ProgramCache cache(IsaSet::Detect(), {}, {}, [] { return std::nullopt; });
  Graph graph;
  graph.AddOutput(graph.Add("top_k", {graph.Add("floor", {graph.AddInput()})}, {{"k", 1}}, 2)[0]);
  const TensorInfo input = Dense(kF32, {8});
  const auto plan = cache.PlanFor(1, cache.Prepare(1, graph).value(), {&input, 1}, {}).value();
  ASSERT_EQ(plan->execution.partitions.size(), 1);
  EXPECT_TRUE(Fails(plan->execution.partitions[0]->gpu_support, "no OpenCL device",
                    StatusCode::kFailedPrecondition));
}

TEST_F(ProgramCacheTest, ANodeKeepsItsNameThroughThePasses) {
  Graph graph;
  const std::string x = graph.AddInput();
  const std::string fused = graph.Add("abs", {graph.Add("add", {x, x})});
  graph.AddOutput(graph.Add("top_k", {fused}, {{"k", 3}}, 2)[0]);
  for (Graph::Node& node : graph.nodes) node.name = "/head/" + node.op;
  const auto plan = PlanFor(graph, Dense(kF32, {8})).value();
  ASSERT_EQ(plan->execution.partitions[0]->graph.nodes.size(), 1);
  EXPECT_EQ(plan->execution.partitions[0]->graph.nodes[0].name, "node /head/abs");
  EXPECT_TRUE(Fails(plan->execution.partitions[1]->gpu_support, "node /head/top_k: top_k: it runs",
                    StatusCode::kUnimplemented));
  EXPECT_TRUE(Fails(PlanFor(graph, Dense(kF32, {})), "node /head/top_k: top_k: "));
}

TEST_F(ProgramCacheTest, ConstantsArePartOfAProgramsName) {
  const auto name_with = [&](const Shape& shape, const std::vector<int32_t>& values) {
    Graph graph;
    graph.AddOutput(graph.Add("add", {graph.AddInput(), graph.AddConstant(shape, values)}));
    return program_cache_.Prepare(1, graph).value()->name;
  };
  EXPECT_EQ(name_with({2}, {1, 2}), name_with({2}, {1, 2}));
  EXPECT_NE(name_with({2}, {1, 2}), name_with({2}, {1, 3}));
  EXPECT_NE(name_with({2}, {1, 2}), name_with({2, 1}, {1, 2}));
}

TEST_F(ProgramCacheTest, AModelsNameBelongsToItsPublisherAndRoot) {
  const auto publish = [&](uint64_t user, const std::string& name, uint64_t preparer) {
    return program_cache_.Publish(
        user, {.name = name,
               .inputs = {{"x"}},
               .outputs = {{"y"}},
               .program = program_cache_.Prepare(preparer, Chain(preparer + 1)).value()->name});
  };
  ASSERT_TRUE(IsOk(publish(1, "net", 1)));
  EXPECT_TRUE(Fails(publish(2, "net", 2), "published by uid 1", StatusCode::kPermissionDenied));
  EXPECT_TRUE(
      Fails(program_cache_.Publish(2, {.name = "net"}), "uid 1", StatusCode::kPermissionDenied));
  EXPECT_TRUE(Fails(publish(2, "theft", 1), "no prepared program", StatusCode::kNotFound));
  EXPECT_TRUE(Fails(publish(1, "a/b\n", 1), "the name is 'a/b\\x0a'"));
  EXPECT_TRUE(IsOk(publish(0, "net", 0)));

  ModelDescription wrong = program_cache_.models().List().at(0);
  wrong.outputs[0].count_output = 1;
  EXPECT_TRUE(Fails(program_cache_.Publish(0, wrong), "they must be the program's 1 and 1"));
  Status status;
  for (int i = 0; status.ok(); ++i) status = publish(1, std::to_string(i), 1);
  EXPECT_TRUE(Fails(status, "max-program-nodes-per-user", StatusCode::kResourceExhausted));
}

TEST(ProgramCacheWeightsTest, TheHeaviestUserMakesRoom) {
  ProgramCache program_cache({}, {.weights_for_user = 90'000, .weights_in_all = 100'000});
  const auto prepare = [&](uint64_t user, uint8_t value) {
    Graph graph;
    graph.AddOutput(graph.Add(
        "add", {graph.AddInput(), graph.AddConstant({20'000}, std::vector(20'000, value))}));
    return program_cache.Prepare(user, graph).value()->name;
  };
  const std::string modest = prepare(1, 0);
  for (uint8_t value = 1; value < 20; ++value) prepare(2, value);
  prepare(3, 20);
  EXPECT_TRUE(IsOk(program_cache.Find(1, modest)));
}

TEST(ProgramCacheWeightsTest, WhoeverStillPublishesWeightsPaysForThem) {
  ProgramCache program_cache({}, {.weights_for_user = 30'000, .weights_in_all = 100'000});
  const auto publish = [&](uint64_t user, const std::string& name, const Graph& graph) -> Status {
    TD_ASSIGN_OR_RETURN(const ProgramPtr program, program_cache.Prepare(user, graph));
    return program_cache.Publish(
        user, {.name = name, .inputs = {{"x"}}, .outputs = {{"y"}}, .program = program->name});
  };
  const auto heavy = [](uint8_t value) {
    Graph graph;
    graph.AddOutput(graph.Add(
        "add", {graph.AddInput(), graph.AddConstant({20'000}, std::vector(20'000, value))}));
    return graph;
  };
  const Graph alias = {{{"x"}}, {{"model:a", {"x"}, {"y"}}}, {"y"}};
  ASSERT_TRUE(IsOk(publish(1, "a", heavy(0))));
  const TensorInfo input = Dense(kU8, {1});
  const auto plan = [&] {
    return program_cache.PlanFor(1, program_cache.models().Find("a").value(), {&input, 1}, {})
        .value();
  };
  const std::weak_ptr<const Plan> first = plan();
  ASSERT_TRUE(IsOk(publish(2, "b", alias)));
  ASSERT_TRUE(IsOk(program_cache.Publish(2, {.name = "b"})));
  EXPECT_EQ(first.lock(), plan()) << "withdrawing a second name leaves the model's plans";

  ASSERT_TRUE(IsOk(publish(2, "b", alias)));
  ASSERT_TRUE(IsOk(program_cache.Publish(1, {.name = "a"})));
  EXPECT_TRUE(IsOk(publish(1, "a", heavy(1))));
  EXPECT_TRUE(Fails(publish(2, "c", heavy(2)), "max-weight-bytes-per-user",
                    StatusCode::kResourceExhausted));
}

TEST(ProgramCachePlansTest, PassesAreBoundedAndWeighed) {
  SKIP_UNLESS_OK(IsaSet::Detect().Has(kSimdIsa)
                     ? Status()
                     : Status(StatusCode::kUnavailable, "the scalar nms has one pass"));
  ProgramCache program_cache(IsaSet::Detect(), {});
  const auto plan = [&](int nodes) {
    Graph graph = {{{"boxes"}, {"scores"}}};
    for (int i = 0; i < nodes; ++i) {
      const std::string name = std::to_string(i);
      graph.nodes.push_back(
          {"nms", {"boxes", "scores"}, {name, "n" + name}, {{"max_per_class", 4000}}});
      graph.AddOutput(name);
    }
    const TensorInfo inputs[] = {Dense(kF32, {1, 1 << 19, 4}), Dense(kF32, {1, 1, 1 << 19})};
    return program_cache.PlanFor(1, program_cache.Prepare(1, graph).value(), inputs, {});
  };
  EXPECT_GT(plan(1).value()->weight, 100);
  EXPECT_TRUE(Fails(plan(200), "over 65536 passes", StatusCode::kResourceExhausted));
}

TEST(ProgramCachePlansTest, ShapesFoldEvenWhenTheBudgetIsSpent) {
  ProgramCache program_cache(IsaSet::Detect(), {});
  Graph graph;
  const std::string x = graph.AddInput();
  const std::string one = graph.AddConstant<uint8_t>({1}, {1});
  for (int64_t size = 1 << 20; size > 0; size /= 2) {
    for (int i = 0; i < (size == 1 << 20 ? 64 : 3); ++i)
      graph.Add("tile", {one}, {{"repeats", size}});
  }
  graph.AddOutput(graph.Add("shape", {x}));
  const TensorInfo input = Dense(kF32, {2});
  EXPECT_TRUE(
      IsOk(program_cache.PlanFor(1, program_cache.Prepare(1, graph).value(), {&input, 1}, {})));
}

TEST_F(ProgramCacheTest, RefusalsNameTheCause) {
  const Graph::Node node = {"floor", {"x"}, {"y"}};
  const std::pair<Graph, const char*> cases[] = {
      {{{{"x"}}, {}, {"x"}}, "needs a node"},
      {{{{"x"}}, {node}, {}}, "no outputs"},
      {{{{"w"}}, {node}, {"y"}}, "node 0: there is no value 'x'"},
      {{{{"x"}}, {node, node}, {"y"}}, "node 1: the value 'y' is defined twice"},
      {{{{"x"}}, {{"floor", {"y"}, {"y"}}}, {"y"}}, "there is no value 'y'"},
      {{{{"x"}}, {{"floor", {"x", "x"}, {"y"}}}, {"y"}}, "floor: 2 inputs were given; it takes 1"},
      {{{{"x"}}, {node}, {"x"}}, "the output 'x' is an input"},
      {{{{"x"}}, {node}, {"y", "y"}}, "listed twice"},
      {{{{"x", Dense(kI8, {2})}}, {{"softmax", {"x"}, {"y"}}}, {"y"}},
       "node 0: softmax: input x has type i8"},
      {{{{"x"}}, {node}, {"y"}, std::chrono::seconds(2)}, "batch window is 2000000 us"},
      {{{{"x"}}, {{"floor", {"x"}, {"y"}, {}, {{"axis", "x"}}}}, {"y"}},
       "'axis' cannot be computed"},
      {{{{"x"}}, {{"split", {"x"}, {"y"}, {{"parts", 2}}}}, {"y"}},
       "split has 1 outputs; it needs 2"},
      {{{{"x"}}, {node}, {"y"}, {}, {{"w", Dense(kF32, {kDynamic})}}},
       "constant 'w': f32[?] has a dyn"},
      {Chain(CheckedProgram::kMaxNodes + 1), "may have 16384"},
  };
  for (const auto& [graph, says] : cases)
    EXPECT_TRUE(Fails(program_cache_.Prepare(1, graph), says));
  EXPECT_TRUE(Fails(PlanFor(Chain(1), TensorInfo::Strided(kF32, {int64_t{1} << 40}, {0}).value()),
                    "a broadcast may describe"));
}

}  // namespace
}  // namespace tensord
