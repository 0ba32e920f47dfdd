#include <cmath>

#include "harness.h"

namespace tensord {
namespace {

using enum DType;

class NormalizeTest : public BackendTest {
 protected:
  DType AnyType() {
    if (GetParam() == "opencl_staged") return kF32;
    return random_.Pick<DType>({kF32, kF32, kF32, kF16, backend().is_opencl() ? kF32 : kBF16});
  }
  Shape AnyShape(size_t least_rank) {
    Shape shape = random_.AnyShape(random_.Chance(0.1) ? Scaled(40000) : 3000);
    while (shape.size() < least_rank) shape.insert(shape.begin(), 1);
    if (random_.Chance(0.02)) shape[random_.Int(0, std::ssize(shape) - 1)] = 0;
    return shape;
  }
  GuardedTensor Fill(DType dtype, const Shape& shape,
                     Random::Values values = Random::Values::kModerate) {
    return RandomTensor(random_, Dense(dtype, shape), values);
  }
  // Arithmetic is in f32, with one rounding to the type. `absolute` allows for cancellation.
  void Check(const std::string& op, const Attributes& attributes, const GuardedTensors& inputs,
             double absolute) {
    const double relative = inputs[0].info().dtype() == kF32 ? 2e-5 : 0x1p-7;
    EXPECT_TRUE(AreClose(RunBothAll(random_, op, attributes, inputs)[0], absolute, relative));
  }

  Random random_{1};
};

TEST_P(NormalizeTest, GivesKnownValues) {
  struct Case {
    const char* op;
    Attributes attributes;
    Shape shape;
    std::vector<std::vector<double>> inputs;
    std::vector<double> wanted;
  };
  const double three = std::log(3.0);
  const Attributes exact = {{"epsilon", 0}};
  const Case cases[] = {
      {"softmax", {}, {2, 2}, {{0, three, 1e4, 1e4}}, {0.25, 0.75, 0.5, 0.5}},
      {"softmax", {{"axis", 0}}, {2, 2}, {{0, -kInf, three, -1e30}}, {0.25, 0, 0.75, 1}},
      {"softmax", {}, {3, 2}, {{kNan, 0, kInf, 0, -kInf, -kInf}}, std::vector<double>(6, kNan)},
      {"log_softmax",
       {},
       {2, 3},
       {{5, 5, 5, -200, 0, -kInf}},
       {-three, -three, -three, -200, 0, -kInf}},
      {"layer_norm", exact, {2, 2}, {{1, 3, 1e6, 1e6 - 8}, {2, 3}, {0, 1}}, {-2, 4, 2, -2}},
      {"layer_norm", {{"axis", 0}, {"epsilon", 3}}, {2, 2}, {{1, 3, 1, 3}}, {-0.5, 0.5, -0.5, 0.5}},
      {"layer_norm", {{"rms", true}, {"epsilon", 0}}, {2}, {{1, 7}, {5, 10}}, {1, 14}},
      {"instance_norm", exact, {1, 2, 2}, {{1, 3, 8, 0}, {2, 3}, {0, 1}}, {-2, 2, 4, -2}},
      {"batch_norm",
       {{"epsilon", 1}},
       {1, 2, 2},
       {{1, 3, 8, 2}, {2, 3}, {0, 1}, {1, 5}, {3, 8}},
       {0, 2, 4, -2}},
  };
  for (const Case& c : cases) {
    GuardedTensors inputs;
    for (const std::vector<double>& values : c.inputs)
      inputs.emplace_back(Dense(kF32, inputs.empty() ? c.shape : Shape{2}), values);
    EXPECT_TRUE(
        AreClose(backend().RunAll(c.op, c.attributes, inputs)[0].Values(), c.wanted, 0, 2e-6))
        << c.op;
  }
}

TEST_P(NormalizeTest, SoftmaxMatchesTheReference) {
  for (int i = 0; i < Scaled(250); ++i) {
    const Shape shape = AnyShape(1);
    const auto values = random_.Chance(0.3) ? Random::Values::kSpecial : Random::Values::kModerate;
    const bool logarithm = random_.Chance(0.3);
    Check(logarithm ? "log_softmax" : "softmax", {{"axis", random_.Int(-std::ssize(shape), -1)}},
          {Fill(AnyType(), shape, values)}, logarithm ? 1e-5 : 1e-7);
  }
}

TEST_P(NormalizeTest, LayerNormMatchesTheReference) {
  for (int i = 0; i < Scaled(200); ++i) {
    const Shape shape = AnyShape(1);
    const int64_t axis = -random_.Int(1, std::ssize(shape));
    GuardedTensors inputs = {Fill(AnyType(), shape)};
    for (int64_t n = random_.Int(0, 2); n > 0; --n) {
      Shape terms(shape.end() + (random_.Chance(0.8) ? axis : random_.Int(axis, 0)), shape.end());
      if (!terms.empty() && random_.Chance(0.1)) terms.back() = 1;
      inputs.push_back(Fill(AnyType(), terms));
    }
    Check("layer_norm", {{"axis", axis}, {"rms", random_.Chance(0.3)}, {"epsilon", 0.1}}, inputs,
          2e-4);
  }
}

TEST_P(NormalizeTest, ChannelNormsMatchTheReference) {
  for (int i = 0; i < Scaled(120); ++i) {
    const Shape shape = AnyShape(2);
    GuardedTensors inputs = {Fill(AnyType(), shape), Fill(AnyType(), {shape[1]}),
                             Fill(AnyType(), {shape[1]})};
    Check("instance_norm", {{"epsilon", 0.1}}, inputs, 2e-4);
    inputs.push_back(Fill(AnyType(), {shape[1]}));
    inputs.push_back(Fill(AnyType(), {shape[1]}, Random::Values::kNearOne));
    Check("batch_norm", {}, inputs, 2e-5);
  }
}

TEST_P(NormalizeTest, MergesTheChunksOfLongGroups) {
  const int64_t length = backend().is_opencl() ? Scaled(70001) : 20001;
  for (const int64_t groups : {1, 3, 17}) {
    for (const int64_t axis : {0, 1}) {
      Shape shape = {groups, groups};
      shape[axis] = length / (groups > 3 ? 8 : 1);
      // Whole chunks may be masked.
      const GuardedTensor masked(Dense(kF32, shape));
      std::vector<double> values = Fill(kF32, shape).Values();
      std::fill_n(values.begin(), values.size() * 3 / 5, -kInf);
      masked.Write(FromDoubles(kF32, values));
      Check("softmax", {{"axis", axis}}, {masked}, 0);
    }
    // Channels-last, and far from zero: the variance must not come from a difference of squares.
    const GuardedTensor image(*Dense(kF32, {1, length / groups, groups}).Permute({0, 2, 1}));
    std::vector<double> values = Fill(kF32, image.info().shape()).Values();
    for (size_t i = 0; i < values.size(); ++i) values[i] += 1000 + static_cast<double>(i) / 1000;
    image.Write(FromDoubles(kF32, values));
    Check("instance_norm", {}, {image, Fill(kF32, {groups}), Fill(kF32, {groups})}, 1e-3);
  }
}

TEST_P(NormalizeTest, SoftmaxOfManyF16DoesNotOverflow) {
  const GuardedTensor zeros(Dense(kF16, {70'000}), std::vector<double>(70'000));
  EXPECT_NEAR(Values("softmax", {}, zeros).back(), 1 / 70'000.0, 0x1p-25);
  EXPECT_NEAR(Values("log_softmax", {}, zeros).back(), -std::log(70'000), 0x1p-8);
}

TEST_P(NormalizeTest, NoMomentOverflows) {
  const std::pair<DType, double> extremes[] = {
      {kF16, 6e4}, {kBF16, 3e38}, {kF32, 1e20}, {kF32, 3e38}};
  for (const auto& [dtype, large] : extremes) {
    if (GetParam() == "opencl_staged" && dtype != kF32) continue;
    for (const int64_t length : {3, 50, 70'001}) {
      // One group is constant, one far from its own mean, and one ordinary.
      const GuardedTensor x(Dense(dtype, {1, 3, length > 50 ? Scaled(length) : length}));
      std::vector<double> values = Fill(dtype, x.info().shape()).Values();
      const size_t terms = values.size() / 3;
      for (size_t i = 0; i < 2 * terms; ++i) values[i] = i < terms || i % 3 == 0 ? large : -large;
      x.Write(FromDoubles(dtype, values));
      Check("layer_norm", {}, {x}, 1e-4);
      Check("layer_norm", {{"rms", true}}, {x}, 1e-4);
      Check("instance_norm", {}, {x, Fill(kF32, {3}), Fill(kF32, {3})}, 1e-4);
    }
  }
}

INSTANTIATE_FOR_BACKENDS(NormalizeTest);

TEST(NormalizeRulesTest, RefusalsNameTheCause) {
  const TensorInfo x = Dense(kF32, {2, 3});
  const TensorInfo two = Dense(kF32, {2});
  EXPECT_TRUE(Fails(InferAll("softmax", {{"axis", 2}}, {x}), "axis 2 is out of range"));
  EXPECT_TRUE(Fails(InferAll("softmax", {}, {Dense(kF32, {2}, 3)}), "single values"));
  EXPECT_TRUE(Fails(InferAll("layer_norm", {}, {x, two}), "must broadcast to [3]"));
  EXPECT_TRUE(Fails(InferAll("layer_norm", {}, {x, x}), "must broadcast to [3]"));
  EXPECT_TRUE(Fails(InferAll("layer_norm", {}, {x, Dense(kI32, {3})}), "scale is i32[3]"));
  EXPECT_TRUE(Fails(InferAll("layer_norm", {{"epsilon", kNan}}, {x}), "epsilon is nan"));
  EXPECT_TRUE(Fails(InferAll("instance_norm", {}, {two, two, two}), "[N, C, ...]"));
  EXPECT_TRUE(Fails(InferAll("batch_norm", {}, {x, two, two, two, two}), "it must be [3]"));
}

}  // namespace
}  // namespace tensord
