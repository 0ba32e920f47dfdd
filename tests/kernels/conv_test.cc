#include "gemm_support.h"

namespace tensord {
namespace {

using enum DType;

struct Known {
  const char* name;
  const char* op;
  Attributes attributes;
  std::vector<std::pair<Shape, std::vector<double>>> inputs;
  std::vector<double> wanted;
};

std::vector<Known> KnownCases() {
  const std::pair<Shape, std::vector<double>> line = {{1, 1, 4}, {1, 2, 3, 4}};
  const std::pair<Shape, std::vector<double>> taps = {{1, 1, 2}, {10, 1}};
  const std::pair<Shape, std::vector<double>> special = {{1, 1, 4}, {kNan, kInf, -kInf, -2}};
  const std::pair<Shape, std::vector<double>> one = {{1, 1, 1}, {1}};
  return {
      {"Plain", "conv", {}, {line, taps}, {12, 23, 34}},
      {"Pads", "conv", {{"pads", Ints{1, 2}}}, {line, taps}, {1, 12, 23, 34, 40, 0}},
      {"SameUpper", "conv", {{"padding", "same_upper"}}, {line, taps}, {12, 23, 34, 40}},
      {"SameLower", "conv", {{"padding", "same_lower"}}, {line, taps}, {1, 12, 23, 34}},
      {"Stride", "conv", {{"strides", 2}}, {line, taps}, {12, 34}},
      {"Dilation", "conv", {{"dilations", 2}}, {line, taps}, {13, 24}},
      {"Square",
       "conv",
       {},
       {{{1, 1, 2, 3}, {1, 2, 3, 4, 5, 6}}, {{1, 1, 2, 2}, {1000, 100, 10, 1}}},
       {1245, 2356}},
      {"Groups",
       "conv",
       {{"groups", 2}},
       {{{1, 4, 1}, {1, 2, 3, 4}}, {{2, 2, 1}, {10, 1, 100, 1}}},
       {12, 304}},
      {"Epilogue",
       "conv",
       {{"activation", "clip"}, {"min", 0}, {"max", 20}},
       {line, taps, {{1}, {-20}}, {{1, 1, 3}, {1, 2, 30}}},
       {0, 5, 20}},
      {"NoChannels", "conv", {}, {{{1, 0, 2}, {}}, {{1, 0, 1}, {}}, {{1}, {7}}}, {7, 7}},
      {"ReluKeepsNan", "conv", {{"activation", "relu"}}, {special, one}, {kNan, kInf, 0, 0}},
      {"LeakyRelu",
       "conv",
       {{"activation", "leaky_relu"}, {"alpha", 0.5}},
       {special, one},
       {kNan, kInf, -kInf, -1}},
      {"Sigmoid", "conv", {{"activation", "sigmoid"}}, {special, one}, {kNan, 1, 0, 0.11920292}},
      {"InfiniteWeightOverPadding",
       "conv",
       {{"pads", Ints{1, 0}}},
       {line, {{1, 1, 2}, {kInf, 1}}},
       {1, kInf, kInf, kInf}},
      {"Transposed", "conv_transpose", {}, {line, taps}, {10, 21, 32, 43, 4}},
      {"TransposedStride",
       "conv_transpose",
       {{"strides", 3}, {"pads", Ints{1, 0}}, {"output_padding", 1}},
       {line, taps},
       {1, 0, 20, 2, 0, 30, 3, 0, 40, 4, 0}},
      {"TransposedShape", "conv_transpose", {{"output_shape", 4}}, {line, taps}, {21, 32, 43, 4}},
      {"TransposedSame",
       "conv_transpose",
       {{"padding", "same_upper"}},
       {line, taps},
       {10, 21, 32, 43}},
      {"TransposedChannels",
       "conv_transpose",
       {},
       {{{1, 2, 1}, {1, 2}}, {{2, 3, 1}, {10, 20, 30, 1, 2, 3}}},
       {12, 24, 36}},
  };
}

class ConvTest : public BackendTest {
 protected:
  void CheckRandomCase(Random& random, bool transposed) {
    const int axes = random.Chance(0.2) ? 1 : 2;
    const bool depthwise = random.Chance(0.3);
    const auto groups = depthwise ? random.Pick<int64_t>({2, 8, 11, 16, 37})
                                  : random.Pick<int64_t>({1, 1, 1, 2, 3});
    const auto in = depthwise ? 1 : random.Pick<int64_t>({1, 3, 4, 8, 13});
    const auto out = depthwise ? 1 : random.Pick<int64_t>({1, 5, 8, 16, 19, 24});
    Shape x = {random.Pick<int64_t>({0, 1, 1, 1, 1, 1, 2, 2}), groups * in};
    Shape weights = transposed ? Shape{groups * in, out} : Shape{groups * out, in};
    const bool pointwise = random.Chance(0.15);
    const auto pick = [&](const Ints& choices) {
      return pointwise ? choices[0] : random.Pick(choices);
    };
    Ints strides;
    Ints dilations;
    Ints pads;
    Ints extras;
    for (int i = 0; i < axes; ++i) {
      x.push_back(random.Int(1, i == axes - 1 ? 14 : 5));
      weights.push_back(pick({1, 2, 3, 3, 3, 5}));
      strides.push_back(pick({1, 1, 2, 2, 3, 4}));
      dilations.push_back(pick({1, 1, 1, 2, 3}));
      pads.insert(pads.end(), {pick({0, 1, 1, 2, 6}), pick({0, 1, 1, 2})});
      extras.push_back(pick({0, 0, 1}));
    }
    Attributes attributes = AnyActivation(random);
    attributes.insert({{"groups", groups}, {"strides", strides}, {"dilations", dilations}});
    attributes["pads"] = pads;
    if (transposed) attributes["output_padding"] = extras;
    if (random.Chance(0.2))
      attributes["padding"] = random.Pick<std::string>({"same_upper", "same_lower"});

    const char* op = transposed ? "conv_transpose" : "conv";
    const DType dtype = backend().is_opencl() && GetParam() != "opencl"
                            ? kF32
                            : random.Pick<DType>({kF32, kF32, kF32, kF32, kF32, kF16, kBF16});
    const auto outputs = InferAll(op, attributes, {Dense(dtype, x), Dense(dtype, weights)});
    if (!outputs.ok()) return;  // The kernel or the pads are too large for the image.
    GuardedTensors inputs = {AnyOperand(random, dtype, x), AnyOperand(random, dtype, weights)};
    const int64_t addends = random.Int(0, 2);
    if (addends > 0) inputs.push_back(AnyOperand(random, dtype, {groups * out}));
    if (addends > 1)
      inputs.push_back(AnyOperand(random, dtype, AnyBroadcast(random, outputs->front().shape())));
    ASSERT_TRUE(IsCloseSum(RunBothAll(random, op, attributes, inputs)[0], 9 * in));
    ++checked_;
  }

  int checked_ = 0;
};

TEST_P(ConvTest, GivesKnownValues) {
  for (const Known& known : KnownCases()) {
    GuardedTensors inputs;
    for (const auto& [shape, values] : known.inputs)
      inputs.emplace_back(Dense(kF32, shape), values);
    const GuardedTensors outputs = backend().RunAll(known.op, known.attributes, inputs);
    EXPECT_TRUE(AreClose(outputs[0].Values(), known.wanted, 0, 1e-6)) << known.name;
  }
}

TEST_P(ConvTest, MatchesTheReference) {
  Random random(1);
  const int64_t count = Scaled(backend().is_opencl() ? 60 : 600);
  for (int i = 0; i < count && !HasFailure(); ++i) CheckRandomCase(random, false);
  EXPECT_GE(checked_, count / 3) << "the shape rule refused the rest";
}

TEST_P(ConvTest, TransposedMatchesTheReference) {
  Random random(2);
  const int64_t count = Scaled(backend().is_opencl() ? 40 : 300);
  for (int i = 0; i < count && !HasFailure(); ++i) CheckRandomCase(random, true);
  EXPECT_GE(checked_, count / 3) << "the shape rule refused the rest";
}

// Shapes that reach the kernels for blocks, for depthwise layers, for phases and for long sums.
TEST_P(ConvTest, OnlyTheOutputsThatSeeASpecialValueHaveOne) {
  const struct {
    const char* op;
    int64_t groups;
    Shape x;
    Shape weights;
  } layers[] = {{"conv", 1, {1, 8, 7, 6}, {35, 8, 3, 3}},
                {"conv", 1, {1, 64, 4, 4}, {8, 64, 3, 3}},
                {"conv", 2, {2, 6, 4, 5}, {10, 3, 3, 3}},
                {"conv", 9, {1, 9, 5, 6}, {9, 1, 3, 3}},
                {"conv_transpose", 1, {1, 4, 4, 5}, {4, 6, 4, 4}},
                {"conv_transpose", 9, {1, 9, 4, 5}, {9, 1, 4, 4}}};
  Random random(3);
  for (const auto& layer : layers) {
    Attributes attributes = {{"pads", Ints(4, 1)}, {"groups", layer.groups}};
    if (layer.weights[2] == 4) attributes["strides"] = Ints{2, 2};
    for (const int flawed : {0, 1}) {
      for (const double special : {kNan, kInf}) {
        GuardedTensors inputs = {Filled(random, Dense(kF32, layer.x)),
                                 Filled(random, Dense(kF32, layer.weights))};
        std::vector<double> values = inputs[flawed].Values();
        values[flawed == 0 ? values.size() / 2 : 0] = values.back() = special;
        inputs[flawed].Write(FromDoubles(kF32, values));
        if (random.Chance(0.5)) inputs[1] = inputs[1].AsConstant();
        EXPECT_TRUE(
            IsCloseSum(RunBothAll(random, layer.op, attributes, inputs)[0], 9 * layer.x[1]));
      }
    }
  }
}

INSTANTIATE_FOR_BACKENDS(ConvTest);

TEST(ConvShapeTest, RefusesBadCalls) {
  struct Refusal {
    const char* op;
    Attributes attributes;
    std::vector<Shape> shapes;
    const char* says;
  };
  const Shape x = {1, 4, 5, 5};
  const Shape w = {4, 4, 3, 3};
  const int64_t huge = int64_t{1} << 62;
  const Refusal refusals[] = {
      {"conv", {}, {{4, 5}, {4, 4}}, "it must be [N, C, W] or [N, C, H, W]"},
      {"conv", {}, {x, {4, 4, 3}}, "it must have the rank of x, 4"},
      {"conv", {}, {x, {4, 3, 3, 3}}, "axis 1 must be 4"},
      {"conv", {}, {x, {4, 4, 7, 3}}, "the kernel spans 7"},
      {"conv", {}, {x, {4, 4, 0, 3}}, "the kernel has 0 taps"},
      {"conv", {}, {x, w, {5}}, "it must be [4]"},
      {"conv", {}, {x, w, {4}, x}, "must broadcast to the output's, [1,4,3,3]"},
      {"conv", {}, {{1, 1 << 20, 3, 3}, {1, 1 << 20, 3, 3}}, "the most is 4194304 products"},
      {"conv", {{"groups", 3}}, {x, w}, "groups is 3"},
      {"conv", {{"groups", 0}}, {x, w}, "groups is 0"},
      {"conv", {{"strides", 2}}, {x, w}, "strides has 1 numbers; it must have 2"},
      {"conv", {{"strides", Ints{0, 1}}}, {x, w}, "strides is [0,1]"},
      {"conv", {{"pads", Ints{0, 0, -1, 0}}}, {x, w}, "pads is [0,0,-1,0]"},
      {"conv", {{"dilations", Ints{1, huge}}}, {x, w}, "each must be from 1 to"},
      {"conv", {{"activation", "clip"}, {"min", 2}, {"max", 1}}, {x, w}, "min must be at most max"},
      {"conv_transpose", {}, {x, {3, 4, 3, 3}}, "axis 0 must be 4"},
      {"conv_transpose", {{"pads", Ints{4, 0, 4, 0}}}, {x, w}, "the pads remove 8"},
      {"conv_transpose", {{"strides", Ints{1, 1 << 27}}}, {x, w}, "it may span at most"},
  };
  for (const Refusal& refusal : refusals) {
    std::vector<TensorInfo> inputs;
    for (const Shape& shape : refusal.shapes) inputs.push_back(Dense(kF32, shape));
    EXPECT_TRUE(Fails(InferAll(refusal.op, refusal.attributes, inputs), refusal.says));
  }
  EXPECT_TRUE(Fails(InferAll("conv", {}, {Dense(kF32, x), Dense(kF16, w)}), "has type f16"));
  EXPECT_TRUE(Fails(InferAll("conv", {}, {Dense(kF32, x, 3), Dense(kF32, w)}), "3 channels"));
}

}  // namespace
}  // namespace tensord
