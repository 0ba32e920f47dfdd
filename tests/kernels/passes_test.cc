// Folding, fusing and placing, all together.
#include <algorithm>
#include <cmath>

#include "compiler/passes/optimize.h"
#include "harness.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

using enum DType;
using Names = std::vector<std::string>;

// Grows a network from operators that are continuous, so that rounding cannot change much.
class RandomNetwork {
 public:
  RandomNetwork(Random& random, const TensorInfo& input) : random_(random) {
    Remember(graph_.AddInput(), input);
  }

  Graph Grow(int nodes) {
    while (std::ssize(graph_.nodes) < nodes) AddAny();
    graph_.outputs = {graph_.nodes.back().outputs[0]};
    const std::string other = graph_.nodes[random_.Int(0, nodes - 1)].outputs[0];
    if (other != graph_.outputs[0] && random_.Chance(0.3)) graph_.AddOutput(other);
    return graph_;
  }

 private:
  void Remember(const std::string& name, const TensorInfo& info) {
    infos_[name] = info;
    results_.push_back(name);
  }

  std::string Weight(const Shape& shape, double scale, double offset = 0) {
    const TensorInfo info = Dense(kF32, shape);
    std::vector<float> values(info.num_elements());
    for (float& value : values) value = offset + scale * random_.Int(-100, 100) / 100;
    const std::string name = graph_.AddConstant(shape, values);
    infos_[name] = info;
    return name;
  }

  // Does nothing if two values, or the halves of one, do not fit. Any other refusal is a failure.
  void Try(const std::string& op, const Names& inputs, const Attributes& attributes = {}) {
    std::vector<TensorInfo> infos;
    for (const std::string& name : inputs) infos.push_back(infos_.at(name));
    const StatusOr<std::vector<TensorInfo>> outputs = InferAll(op, attributes, infos);
    const bool may_not_fit = op == "split" || (inputs.size() == 2 && op != "conv");
    if (!outputs.ok() && may_not_fit) return;
    ASSERT_TRUE(IsOk(outputs));
    for (const TensorInfo& output : *outputs) {
      if (output.num_elements() == 0 || output.num_elements() > 20'000) return;
    }
    const Names names = graph_.Add(op, inputs, attributes, static_cast<int>(outputs->size()));
    for (size_t i = 0; i < names.size(); ++i) Remember(names[i], (*outputs)[i]);
  }

  void AddAny() {
    const std::string x = random_.Chance(0.8) ? results_.back() : random_.Pick(results_);
    const std::string y = random_.Pick(results_);
    const Shape shape = infos_[x].shape();
    if (shape.size() != 4)
      return Try("reshape", {x}, {{"shape", Ints{1, shape[0], -1, shape.back()}}});
    const int64_t c = shape[1];
    const int64_t axis = random_.Int(0, 3);
    const auto k = random_.Pick<int64_t>({1, 3, 3});
    const Ints pads(4, k / 2);
    switch (random_.Int(0, 19)) {
      case 0:
      case 1:
      case 2: {
        const auto m = random_.Pick<int64_t>({c, c, 4, 16, 19});
        Names inputs = {x, Weight({m, c, k, k}, 1 / std::sqrt(c * k * k))};
        if (random_.Chance(0.5)) inputs.push_back(Weight({m}, 1));
        return Try("conv", inputs,
                   {{"pads", pads}, {"strides", Ints(2, random_.Pick<int64_t>({1, 1, 2}))}});
      }
      case 3:
        return Try("conv", {x, Weight({c, 1, k, k}, 0.5)}, {{"pads", pads}, {"groups", c}});
      case 4:
        return Try("batch_norm",
                   {x, Weight({c}, 1), Weight({c}, 1), Weight({c}, 1), Weight({c}, 0.5, 1)});
      case 5:
        return Try(random_.Pick<std::string>(
                       {"relu", "sigmoid", "hard_swish", "leaky_relu", "tanh", "gelu"}),
                   {x});
      case 6:
        return Try("clip", {x}, {{"min", random_.Int(-1, 0)}, {"max", random_.Int(1, 6)}});
      case 7:
        return Try(random_.Pick<std::string>({"add", "add", "multiply", "subtract", "maximum"}),
                   {x, y});
      case 8: {
        Names inputs = {x,
                        Weight(random_.Pick<Shape>({{}, {c, 1, 1}, {1, c, 1, 1}, {shape[3]}}), 1)};
        if (random_.Chance(0.5)) std::swap(inputs[0], inputs[1]);
        return Try(random_.Pick<std::string>({"add", "multiply", "subtract"}), inputs);
      }
      case 9:
        return Try("concat", {x, y}, {{"axis", axis}});
      case 10:
        return Try("split", {x}, {{"parts", 2}, {"axis", axis}});
      case 11:
        return Try("transpose", {x},
                   {{"axes", random_.Pick<Ints>({{0, 2, 3, 1}, {0, 3, 1, 2}, {1, 0, 3, 2}})}});
      case 12:
        return Try("slice", {x},
                   {{"starts", -1}, {"ends", -99}, {"axes", axis}, {"steps", -random_.Int(1, 2)}});
      case 13:
        return Try("reshape", {x},
                   {{"shape", random_.Pick<Ints>({{shape[0], c, -1}, {-1, shape[3]}})}});
      case 14:
        return Try(random_.Pick<std::string>({"max_pool", "average_pool"}), {x},
                   {{"kernel", Ints{k, k}}, {"pads", pads}});
      case 15:
        return Try("pad", {x},
                   {{"pads", Ints{0, 0, 1, 0, 0, 0, 1, 2}}, {"value", random_.Int(0, 1)}});
      case 16:
        return Try("matmul", {x, random_.Chance(0.5) ? y : Weight({shape[3], 6}, 0.4)});
      case 17:
        return Try("interpolate", {x},
                   {{"scales", Floats{1, 1, 2, 2}},
                    {"mode", random_.Pick<std::string>({"nearest", "linear"})}});
      case 18:
        return Try("softmax", {x}, {{"axis", axis}});
      default:
        return Try("mean", {x}, {{"axis", axis}, {"keep_dims", true}});
    }
  }

  Random& random_;
  Graph graph_;
  std::map<std::string, TensorInfo> infos_;
  Names results_;
};

class RewriteTest : public BackendTest {};

TEST_P(RewriteTest, RandomNetworksKeepTheirResults) {
  Random random(1);
  for (int i = 0; i < Scaled(300); ++i) {
    const TensorInfo info = Dense(kF32, {random.Int(1, 2), random.Pick<int64_t>({1, 3, 8, 16}),
                                         random.Int(1, 9), random.Int(1, 9)});
    const Graph graph = RandomNetwork(random, info).Grow(static_cast<int>(random.Int(2, 10)));
    const GuardedTensor input = RandomTensor(random, info, Random::Values::kModerate);
    const Backend::GraphResult wanted = Backend("reference").RunGraph(graph, {input}, false);
    const Backend::GraphResult got = backend().RunGraph(graph, {input}, true);
    for (size_t j = 0; j < got.outputs.size(); ++j) {
      const std::vector<double> values = wanted.outputs[j].Values();
      double largest = 1;
      for (const double value : values) largest = std::max(largest, std::abs(value));
      // The bound that whole models are held to.
      ASSERT_TRUE(AreClose(got.outputs[j].Values(), values, 1e-3 * largest, 0))
          << "case " << i << ": " << testing::PrintToString(wanted.ops) << " by " << got.kernels;
    }
  }
}

INSTANTIATE_FOR_BACKENDS(RewriteTest);

class GraphBuilderTest : public testing::Test {
 protected:
  int Add(const char* op, const std::vector<int>& inputs, const Attributes& attributes = {}) {
    return builder_.Add(*FindOperator(op).value(), attributes, inputs).value()[0];
  }
  int Ones(const Shape& shape) {
    return builder_.AddNumbers(kF32, shape, Floats(Dense(kF32, shape).num_elements(), 1)).value();
  }
  // The operators that are left.
  Names Finish(int output) {
    builder_.SetOutputs({output}, {builder_.info(output).Packed()});
    lowered_ = Optimize(builder_);
    Names ops;
    for (const Node& step : lowered_.nodes) ops.push_back(step.op->description.name);
    return ops;
  }

  GraphBuilder builder_{IsaSet::Detect()};
  LoweredGraph lowered_;
};

TEST_F(GraphBuilderTest, NothingIsConvertedBetweenConvolutions) {
  int x = builder_.AddInput(Dense(kF32, {1, 8, 6, 6}));
  x = Add("conv", {x, Ones({16, 8, 1, 1})});
  const int half = Add("slice", {x}, {{"starts", 8}, {"ends", 16}, {"axes", 1}});
  const int pooled = Add("max_pool", {half}, {{"kernel", Ints{3, 3}}, {"pads", Ints{1, 1, 1, 1}}});
  x = Add("tanh", {Add("concat", {x, pooled}, {{"axis", 1}})});
  EXPECT_EQ(Finish(Add("conv", {x, Ones({4, 24, 1, 1})})),
            (Names{"conv", "max_pool", "concat", "tanh", "conv"}));
  for (size_t i = 1; i < lowered_.nodes.size(); ++i) {
    const NodeContext step(lowered_, lowered_.nodes[i], lowered_.values);
    EXPECT_EQ(step.context().inputs[0].strides()[1], 4) << "step " << i;
  }
}

TEST_F(GraphBuilderTest, ConstantsFoldAndUnusedStepsGo) {
  const int x = builder_.AddInput(Dense(kF32, {3}));
  Add("sum", {Add("exp", {x})});
  const int three = Add("sum", {Add("transpose", {Ones({3, 2})})}, {{"axis", 1}});
  EXPECT_EQ(builder_.Numbers(three, 2), (Floats{3, 3}));
  EXPECT_EQ(Finish(Add("concat", {x, three})), Names{"concat"});
}

TEST_F(GraphBuilderTest, FoldingNeverMakesMuchFromLittle) {
  const int large = Add("expand", {Ones({1})}, {{"shape", 1 << 28}});
  EXPECT_EQ(builder_.constant(large), nullptr);
  int costly = Ones({400, 400});
  for (int i = 0; i < 1000; ++i) costly = Add("matmul", {costly, costly});
  EXPECT_EQ(builder_.constant(costly), nullptr);
}

TEST(WeightStoreTest, MakesAThingOnceWhileItIsHeldAndCountsIt) {
  WeightStore store;
  const auto leases = std::make_shared<int>();
  const Weights weights(&store, [&](int64_t /*bytes*/, Weights::Need /*need*/) {
    return std::shared_ptr<void>(leases);
  });
  int made = 0;
  const auto derive = [&](const char* key) {
    return weights.Derive(key, 1, [&made](std::byte* /*bytes*/) { ++made; }).value();
  };
  ConstantPtr held = derive("a");
  EXPECT_EQ(derive("a"), held);
  EXPECT_NE(derive("b"), held);
  EXPECT_EQ(made, 2);
  EXPECT_EQ(leases.use_count(), 2);
  held.reset();
  EXPECT_EQ(leases.use_count(), 1);
  derive("a");
  EXPECT_EQ(made, 3);
}

}  // namespace

}  // namespace tensord
