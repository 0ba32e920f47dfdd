#include <functional>

#include "absl/strings/str_join.h"
#include "gemm_support.h"

namespace tensord {
namespace {

using enum DType;

// A graph with one input, which gives each step random constants.
class Network {
 public:
  Network(DType dtype, const Shape& shape)
      : random_(1), dtype_(dtype), input_(Filled(random_, Dense(dtype, shape))) {}

  std::string Constant(const Shape& shape) {
    const TensorInfo info = Dense(dtype_, shape);
    return graph.AddConstant(info, random_.Fill(info, Random::Values::kModerate).data());
  }
  std::string Conv(const std::string& from, const Attributes& attributes = {}) {
    return graph.Add("conv", {from, Constant({4, 4, 1, 1})}, attributes);
  }
  std::string BatchNorm(const std::string& from, int64_t channels) {
    const Shape shape = {channels};
    const std::string variance = graph.Add("exp", {Constant(shape)});
    return graph.Add("batch_norm",
                     {from, Constant(shape), Constant(shape), Constant(shape), variance});
  }
  std::string With(const char* op, const std::string& from, const Shape& shape) {
    return graph.Add(op, {from, Constant(shape)});
  }

  // Checks the result against the graph as written, and returns the steps that ran.
  std::vector<std::string> Run() const {
    const auto plain = Backend("reference").RunGraph(graph, {input_}, false);
    const auto fused = Backend("reference").RunGraph(graph, {input_}, true);
    for (size_t i = 0; i < plain.outputs.size(); ++i) {
      // The two round at different steps.
      const std::vector<double> wanted = plain.outputs[i].Values();
      const double largest = std::abs(std::ranges::max(wanted, {}, [](double v) { return v * v; }));
      EXPECT_TRUE(AreClose(fused.outputs[i].Values(), wanted,
                           std::ldexp(largest, 4 - FractionBits(dtype_)), 0));
    }
    return fused.ops;
  }

  Graph graph;
  const std::string x = graph.AddInput();

 private:
  Random random_;
  DType dtype_;
  GuardedTensor input_;
};

struct Case {
  const char* name;
  const char* op;
  bool fuses;  // Whether `op` is the only step left.
  std::function<std::string(Network&)> build;
  DType dtype = kF32;
};

std::string ResidualBlock(Network& n) {
  return n.graph.Add("relu", {n.graph.Add("add", {n.x, n.BatchNorm(n.Conv(n.x), 4)})});
}

std::string Padded(Network& n, const Attributes& attributes) {
  return n.graph.Add("conv", {n.graph.Add("pad", {n.x}, attributes), n.Constant({2, 4, 3, 3})},
                     {{"pads", Ints{0, 1, 1, 0}}});
}

std::vector<Case> Cases() {
  return {
      {"ResidualBlock", "conv", true, ResidualBlock},
      {"BFloat16ResidualBlock", "conv", true, ResidualBlock, kBF16},
      {"HalfWeightsAreNotScaled", "conv", false, ResidualBlock, kF16},
      {"ResidualWithoutBias", "conv", true,
       [](Network& n) {
         return n.graph.Add("add", {n.Conv(n.x), n.x});
       }},
      {"Arithmetic", "conv", true,
       [](Network& n) {
         const std::string shifted = n.With("subtract", n.Conv(n.x), {1, 4, 1, 1});
         return n.With("add", n.With("multiply", n.With("divide", shifted, {}), {4, 1, 1}), {1});
       }},
      {"GroupedTranspose", "conv_transpose", true,
       [](Network& n) {
         const std::string weights = n.Constant({4, 3, 2, 2});
         return n.BatchNorm(n.graph.Add("conv_transpose", {n.x, weights}, {{"groups", 2}}), 6);
       }},
      {"Linear", "matmul", true,
       [](Network& n) {
         const std::string scaled = n.With("multiply", n.With("matmul", n.x, {4, 4}), {4});
         return n.graph.Add("add", {n.With("add", scaled, {4}), n.x});
       }},
      {"Pad", "conv", true,
       [](Network& n) {
         return Padded(n, {{"pads", Ints{0, 0, 1, 2, 0, 0, 3, 0}}});
       }},
      {"PadOfOneAxis", "conv", true,
       [](Network& n) {
         return Padded(n, {{"pads", Ints{1, 2}}, {"axes", -1}});
       }},
      {"PadWithOnes", "conv", false,
       [](Network& n) {
         return Padded(n, {{"pads", Ints{1, 2}}, {"axes", -1}, {"value", 1}});
       }},
      {"PadOfTheBatch", "conv", false,
       [](Network& n) {
         return Padded(n, {{"pads", Ints{1, 0}}, {"axes", 0}});
       }},
      {"ScaleAlongRows", "conv", false,
       [](Network& n) { return n.With("multiply", n.Conv(n.x), {4}); }},
      {"ScaleAfterResidual", "conv", false,
       [](Network& n) {
         return n.BatchNorm(n.graph.Add("add", {n.Conv(n.x), n.x}), 4);
       }},
      {"BiasAfterActivation", "conv", false,
       [](Network& n) {
         return n.With("add", n.Conv(n.x, {{"activation", "relu"}}), {4, 1, 1});
       }},
      {"ConstantMinusProduct", "conv", false,
       [](Network& n) {
         return n.graph.Add("subtract", {n.Constant({}), n.Conv(n.x)});
       }},
      {"AdditionThatBroadcasts", "conv", false,
       [](Network& n) {
         return n.With("add", n.Conv(n.x), {2, 4, 1, 1});
       }},
      {"NormOfAnotherAxis", "matmul", false,
       [](Network& n) {
         return n.BatchNorm(n.With("matmul", n.x, {4, 4}), 4);
       }},
      {"TwoReaders", "conv", false,
       [](Network& n) {
         const std::string sums = n.Conv(n.x);
         n.graph.AddOutput(sums);
         return n.graph.Add("relu", {sums});
       }},
  };
}

TEST(EpiloguesTest, FusesWhatItMayAndNoMore) {
  for (const Case& c : Cases()) {
    SCOPED_TRACE(c.name);
    Network network(c.dtype, {1, 4, 4, 4});
    network.graph.AddOutput(c.build(network));
    const std::vector<std::string> ops = network.Run();
    EXPECT_EQ(std::ranges::count(ops, c.op), 1);
    EXPECT_EQ(ops.size() == 1, c.fuses) << absl::StrJoin(ops, " ");
  }
}

TEST(EpiloguesTest, TakesEachActivation) {
  const std::pair<const char*, Attributes> activations[] = {
      {"relu", {}}, {"clip", {{"max", 2}}}, {"leaky_relu", {{"alpha", 0.3}}},
      {"silu", {}}, {"hard_swish", {}},     {"sigmoid", {}},
      {"gelu", {}}};
  for (const auto& [name, attributes] : activations) {
    Network network(kF32, {1, 4, 4, 4});
    network.graph.AddOutput(network.graph.Add(name, {network.Conv(network.x)}, attributes));
    EXPECT_EQ(network.Run(), std::vector<std::string>{"conv"}) << name;
  }
}

}  // namespace
}  // namespace tensord
