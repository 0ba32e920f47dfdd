// Which patterns between dequantize and quantize become integer operators, and that each stays
// within one level of the pattern as it is written.
#include "gemm_support.h"

namespace tensord {
namespace {

using enum DType;
using Names = std::vector<std::string>;

// A graph of one image of u8, [1, 8, 6, 6].
struct Net {
  std::string Scalar(double value) {
    return graph.AddConstant({}, std::vector{static_cast<float>(value)});
  }
  std::string Level(uint8_t value) { return graph.AddConstant({}, std::vector{value}); }
  std::string Real(const std::string& levels, double scale = 0.02, uint8_t zero = 100) {
    return graph.Add("dequantize", {levels, Scalar(scale), Level(zero)});
  }
  std::string Levels(const std::string& real, double scale = 0.02, uint8_t zero = 100) {
    return graph.Add("quantize", {real, Scalar(scale), Level(zero)});
  }
  // With a scale for each index of `axis`.
  std::string Weights(const Shape& shape, int64_t axis) {
    const TensorInfo info = Dense(kI8, shape);
    std::vector<float> scales(shape[axis]);
    for (float& scale : scales) scale = 1e-5F * static_cast<float>(random.Int(50, 200));
    return graph.Add("dequantize",
                     {graph.AddConstant(info, random.Fill(info, Random::Values::kModerate).data()),
                      graph.AddConstant({shape[axis]}, scales)},
                     {{"axis", axis}});
  }
  std::string Conv(const std::string& real) {
    const std::string bias = graph.AddConstant({8}, std::vector<float>{1, -1, 0.3F, 0, 0, 2, 0, 0});
    return graph.Add("conv", {real, Weights({8, 8, 3, 3}, 0), bias}, {{"pads", Ints(4, 1)}});
  }
  std::string Op(const char* op, const Names& inputs, const Attributes& attributes = {}) {
    return graph.Add(op, inputs, attributes);
  }

  Random random{1};
  Graph graph = {};
  std::string input = graph.AddInput();
  std::string x = Real(input);
};

struct Pattern {
  const char* name;
  std::string (*build)(Net& n);
  Names ops;
  double tolerance = 1;
};

std::vector<Pattern> Patterns() {
  return {
      {"Conv", [](Net& n) { return n.Levels(n.Conv(n.x), 0.03, 7); }, {"quantized_conv"}},
      {"ConvAndClip",
       [](Net& n) {
         return n.Levels(n.Op("clip", {n.Conv(n.x)}, {{"min", -0.5}, {"max", 1}}));
       },
       {"quantized_conv"}},
      {"ConvToFloat", [](Net& n) { return n.Conv(n.x); }, {"quantized_conv"}, 1e-5},
      {"ConvAndSilu",
       [](Net& n) {
         const std::string y = n.Real(n.Levels(n.Conv(n.x)));
         const std::string gate =
             n.Real(n.Levels(n.Op("sigmoid", {y}), 1.0 / 256, 0), 1.0 / 256, 0);
         return n.Levels(n.Op("multiply", {y, gate}), 0.03, 20);
       },
       {"quantized_conv"}},
      {"Residual",
       [](Net& n) {
         const std::string sum = n.Op("add", {n.Real(n.Levels(n.Conv(n.x))), n.x});
         return n.Levels(n.Op("relu", {sum}), 0.03, 20);
       },
       {"quantized_conv", "quantized_add"}},
      {"Gate",
       [](Net& n) {
         const std::string top = n.Op("global_max_pool", {n.x});
         return n.Levels(n.Op("multiply", {n.x, top}), 0.07);
       },
       {"global_max_pool", "quantized_multiply"}},
      {"TransposedWeights",
       [](Net& n) {
         const std::string weights = n.Op("transpose", {n.Weights({5, 288}, 0)});
         return n.Levels(n.Op("matmul", {n.Op("flatten", {n.x}), weights}), 0.05);
       },
       {"quantized_matmul"}},
      {"Attention",
       [](Net& n) {
         const std::string keys = n.Op("transpose", {n.x}, {{"axes", Ints{0, 1, 3, 2}}});
         return n.Levels(n.Op("matmul", {n.x, keys}), 0.3);
       },
       {"quantized_matmul"}},
      {"PadAndMaxPool",
       [](Net& n) {
         const std::string padded = n.Op("pad", {n.x}, {{"pads", Ints{0, 0, 1, 1, 0, 0, 1, 1}}});
         return n.Levels(n.Op("max_pool", {padded}, {{"kernel", Ints{2, 2}}}));
       },
       {"pad", "max_pool"},
       0},
      {"AveragePool",
       [](Net& n) {
         return n.Levels(n.Op("average_pool", {n.x}, {{"kernel", Ints{3, 2}}}), 0.011);
       },
       {"quantized_conv"}},
      {"PaddedAveragePool",
       [](Net& n) {
         return n.Levels(
             n.Op("average_pool", {n.x}, {{"kernel", Ints{3, 3}}, {"pads", Ints(4, 1)}}));
       },
       {"quantized_conv", "chain"}},
      {"GlobalAveragePool",
       [](Net& n) { return n.Levels(n.Op("global_average_pool", {n.x}), 0.007); },
       {"sum", "chain"}},
      {"Concat",
       [](Net& n) {
         return n.Levels(n.Op("concat", {n.x, n.Real(n.input, 0.011, 3)}, {{"axis", 1}}));
       },
       {"lookup", "concat"},
       0},
      {"LinearResize",
       [](Net& n) {
         return n.Levels(
             n.Op("interpolate", {n.x}, {{"scales", Floats{1, 1, 2, 2}}, {"mode", "linear"}}));
       },
       {"interpolate"}},
      {"ThereAndBack", [](Net& n) { return n.Levels(n.x); }, {"copy"}, 0},
      // Weights alone are widened once.
      {"FloatInput", [](Net& n) { return n.Conv(n.Op("sin", {n.x})); }, {"chain", "conv"}, 1e-4},
      {"Softmax",
       [](Net& n) { return n.Levels(n.Op("softmax", {n.x}), 1.0 / 256, 0); },
       {"dequantize", "softmax", "quantize"}},
  };
}

class QuantizationFusionTest : public BackendTest {};

TEST_P(QuantizationFusionTest, KeepsValuesInEightBits) {
  for (const Pattern& pattern : Patterns()) {
    Net net;
    net.graph.AddOutput(pattern.build(net));
    const GuardedTensor x = Filled(net.random, Dense(kU8, {1, 8, 6, 6}));
    const Backend::GraphResult fused = backend().RunGraph(net.graph, {x}, true);
    EXPECT_EQ(fused.ops, pattern.ops) << pattern.name;
    const Floats wanted = Backend("reference").RunGraph(net.graph, {x}, false).outputs[0].Values();
    EXPECT_NE(std::ranges::min(wanted), std::ranges::max(wanted)) << pattern.name;
    EXPECT_TRUE(AreClose(fused.outputs[0].Values(), wanted, pattern.tolerance, 0)) << pattern.name;
  }
}

TEST_P(QuantizationFusionTest, AFrameReachesTheFirstLayerWithNoFloats) {
  Net net;
  const std::string image = net.Op("preprocess", {net.input},
                                   {{"format", "nv12"},
                                    {"width", 16},
                                    {"height", 12},
                                    {"mean", Floats{0.4, 0.5, 0.6}},
                                    {"deviation", Floats{0.2, 0.25, 0.3}}});
  const std::string levels = net.Levels(image);
  net.graph.outputs = {
      levels, net.Levels(net.Op("conv", {net.Real(levels), net.Weights({4, 3, 3, 3}, 0)}))};
  const GuardedTensor frame = Filled(net.random, Dense(kU8, {36, 32}));
  const Backend::GraphResult fused = backend().RunGraph(net.graph, {frame}, true);
  EXPECT_EQ(fused.ops, (Names{"preprocess", "lookup", "quantized_conv"}));
  const Backend::GraphResult plain = backend().RunGraph(net.graph, {frame}, false);
  for (int i = 0; i < 2; ++i)
    EXPECT_TRUE(AreClose(fused.outputs[i].Values(), plain.outputs[i].Values(), 1, 0));
}

INSTANTIATE_TEST_SUITE_P(, QuantizationFusionTest, testing::Values("simd", "opencl"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace tensord
