#include <algorithm>
#include <cmath>

#include "harness.h"

namespace tensord {
namespace {

using enum DType;

class AttentionTest : public BackendTest {
 protected:
  // One query, whose scores for the two keys differ by ln 3. The values are 0 and 4.
  std::vector<double> Attend(const Attributes& attributes, const GuardedTensors& more) const {
    GuardedTensors inputs = {{Dense(kF32, {1, 1}), std::vector{1.0}},
                             {Dense(kF32, {2, 1}), {0, std::log(3.0)}},
                             {Dense(kF32, {2, 1}), {0, 4}}};
    inputs.insert(inputs.end(), more.begin(), more.end());
    return backend().RunAll("attention", attributes, inputs)[0].Values();
  }
};

TEST_P(AttentionTest, GivesKnownValues) {
  const GuardedTensor first(Dense(kBool, {2}), {1, 0});
  const GuardedTensor neither(Dense(kBool, {2}), {0, 0});
  const auto is = [](const std::vector<double>& got, double wanted) {
    return AreClose(got, {wanted}, 1e-5, 0);
  };
  EXPECT_TRUE(is(Attend({}, {}), 3));
  EXPECT_TRUE(is(Attend({{"scale", 2.0}}, {}), 3.6));
  EXPECT_TRUE(is(Attend({}, {first}), 0));
  EXPECT_TRUE(is(Attend({{"inverted_mask", true}}, {first}), 4));
  EXPECT_TRUE(is(Attend({}, {{Dense(kF32, {2}), {std::log(3.0), 0}}}), 2));
  EXPECT_TRUE(is(Attend({}, {neither}), kNan));
  EXPECT_TRUE(is(Attend({{"zero_nan", true}}, {neither}), 0));
  EXPECT_TRUE(is(Attend({{"fill", -1e9}}, {neither}), 2));
  EXPECT_TRUE(is(Attend({{"scale", 1000.0}}, {}), 4));
}

TEST_P(AttentionTest, MatchesTheReference) {
  Random random(1);
  for (int i = 0; i < Scaled(backend().is_opencl() ? 30 : 120); ++i) {
    const int64_t queries = random.Pick<int64_t>({1, 2, 7, 16, 33});
    const int64_t keys = random.Pick<int64_t>({1, 3, 16, 17, 70, i % 10 == 0 ? 600 : 40});
    const int64_t depth = random.Pick<int64_t>({1, 5, 15, 32, 64});
    const Shape heads = random.Pick<Shape>({{}, {3}, {2, 2}});
    const auto operand = [&](DType dtype, int64_t rows, int64_t columns) {
      Shape shape = heads;
      for (int64_t& extent : shape) extent = random.Chance(0.2) ? 1 : extent;
      shape.insert(shape.end(), {rows, columns});
      return RandomTensor(random, Dense(dtype, shape), Random::Values::kModerate);
    };
    const bool is_transposed = random.Chance(0.5);
    GuardedTensors inputs = {
        operand(kF32, queries, depth),
        is_transposed ? operand(kF32, depth, keys) : operand(kF32, keys, depth),
        operand(kF32, keys, random.Pick<int64_t>({1, 9, 32, depth}))};
    if (random.Chance(0.4))
      inputs.push_back(operand(kBool, random.Chance(0.5) ? 1 : queries, keys));
    if (random.Chance(0.4)) inputs.push_back(operand(kF32, queries, random.Chance(0.2) ? 1 : keys));
    double greatest = 1;
    for (const double value : inputs[0].Values()) greatest = std::max(greatest, std::abs(value));
    double most = 1;
    for (const double value : inputs[2].Values()) most = std::max(most, std::abs(value));
    const Attributes attributes = {{"transposed_keys", is_transposed},
                                   {"zero_nan", random.Chance(0.5)},
                                   {"scale", 1 / greatest / most / std::sqrt(depth)}};
    ASSERT_TRUE(AreClose(RunBothAll(random, "attention", attributes, inputs)[0], 1e-4 * most, 0));
  }
}

INSTANTIATE_FOR_BACKENDS(AttentionTest);

TEST(AttentionShapeTest, NamesTheOperandThatDoesNotFit) {
  const TensorInfo q = Dense(kF32, {2, 5, 8});
  EXPECT_EQ(InferAll("attention", {}, {q, Dense(kF32, {7, 8}), Dense(kF32, {7, 3})}).value()[0],
            Dense(kF32, {2, 5, 3}));
  EXPECT_TRUE(
      Fails(InferAll("attention", {}, {q, Dense(kF32, {7, 9}), Dense(kF32, {7, 3})}), "input k"));
}

}  // namespace
}  // namespace tensord
