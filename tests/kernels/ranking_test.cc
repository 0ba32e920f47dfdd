// top_k and nms, which run only on the CPU.
#include "harness.h"

namespace tensord {
namespace {

using enum DType;

class RankingTest : public BackendTest {
 protected:
  // Small boxes with whole corners, so that many overlap, and some by just the threshold.
  GuardedTensor Boxes(DType dtype, int64_t batch, int64_t count, bool centers, int64_t field) {
    GuardedTensor boxes =
        RandomTensor(random_, Dense(dtype, {batch, count, 4}), Random::Values::kSpecial);
    if (random_.Chance(0.1)) return boxes;
    std::vector<double> values;
    for (int64_t i = 0; i < batch * count; ++i) {
      const int64_t x = random_.Int(0, field);
      const int64_t y = random_.Int(0, field);
      for (const int64_t value :
           {x, y, random_.Int(-1, 6) + (centers ? 0 : x), random_.Int(-1, 6) + (centers ? 0 : y)})
        values.push_back(static_cast<double>(value));
    }
    boxes.Write(FromDoubles(dtype, values));
    return boxes;
  }

  Random random_{1};
};

TEST_P(RankingTest, TopKPutsNanHighestAndBreaksTiesByIndex) {
  const GuardedTensor x(Dense(kF32, {7}), {-0.0, 3, kNan, 0, -kInf, 3, kInf});
  const GuardedTensors largest = backend().RunAll("top_k", {{"k", 5}}, {x});
  EXPECT_TRUE(SameValues(largest[0].Values(), {kNan, kInf, 3, 3, -0.0}));
  EXPECT_TRUE(SameValues(largest[1].Values(), {2, 6, 1, 5, 0}));
  const GuardedTensors least = backend().RunAll("top_k", {{"k", 4}, {"largest", false}}, {x});
  EXPECT_TRUE(SameValues(least[1].Values(), {4, 0, 3, 1}));
  const GuardedTensor matrix(Dense(kI8, {2, 2}), {-1, 5, 1, -5});
  EXPECT_TRUE(SameValues(Values("top_k", {{"k", 1}, {"axis", 0}}, matrix), {1, 5}));
}

TEST_P(RankingTest, TopKMatchesTheReference) {
  for (int i = 0; i < Scaled(300); ++i) {
    Shape shape = random_.AnyShape(3000);
    if (shape.empty()) shape = {0};
    int64_t axis = random_.Int(0, std::ssize(shape) - 1);
    if (i % 25 == 0)
      shape = {random_.Int(1, 2), random_.Pick<int64_t>({4096, 20000, 70001})}, axis = 1;
    const int64_t k =
        random_.Pick<int64_t>({1, 5, random_.Int(0, 1024), random_.Int(0, shape[axis])});
    const DType dtype = random_.Chance(0.5) ? kF32 : kAllDTypes[random_.Int(0, 11)];
    const auto values = random_.Chance(0.5) ? Random::Values::kAnyBits : Random::Values::kSpecial;
    ExpectExact(random_, "top_k",
                {{"k", std::min(k, shape[axis])}, {"axis", axis}, {"largest", random_.Chance(0.5)}},
                {RandomTensor(random_, Dense(dtype, shape), values)});
  }
}

TEST_P(RankingTest, TopKSurvivesRowsInWhichEveryTermIsABest) {
  std::vector<double> rising(40000);
  for (size_t i = 0; i < rising.size(); ++i) rising[i] = static_cast<double>(i);
  for (const int64_t k : {1, 1024, 1025, 2047, 40000})
    ExpectExact(random_, "top_k", {{"k", k}}, {GuardedTensor(Dense(kF32, {40000}), rising)});
}

TEST_P(RankingTest, NmsGivesKnownRows) {
  // The second is the first with its corners swapped; the third overlaps them by exactly a half.
  const GuardedTensor boxes(Dense(kF32, {1, 4, 4}),
                            {0, 0, 2, 2, 2, 2, 0, 0, 0, 0, 2, 1, 5, 5, 6, 6});
  const GuardedTensor scores(Dense(kF32, {1, 2, 4}), {0.5, 0.75, 0.25, 0.25, 1, 1, kNan, 0.5});
  const auto expect = [&](const Attributes& attributes, double count,
                          const std::vector<double>& rows) {
    const GuardedTensors got = backend().RunAll("nms", attributes, {boxes, scores});
    EXPECT_TRUE(SameValues(got[0].Values(), rows));
    EXPECT_TRUE(SameValues(got[1].Values(), {count}));
  };
  expect({{"max_per_class", 3}}, 5, {0, 0, 1, 0, 0, 2, 0, 0, 3, 0, 1, 0, 0, 1, 3, -1, -1, -1});
  expect({{"max_per_class", 2}, {"iou_threshold", 0.4}}, 4, {0, 0, 1, 0, 0, 3, 0, 1, 0, 0, 1, 3});
  expect({{"max_per_class", 1}, {"score_threshold", 0.75}}, 1, {0, 1, 0, -1, -1, -1});
  expect({{"max_per_class", INT64_MAX}, {"max_total", 3}}, 3, {0, 1, 0, 0, 0, 1, 0, 1, 3});
  expect({{"max_per_class", 2}, {"centers", true}}, 4, {0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 1, 1});
  expect({{"max_per_class", 0}}, 0, {});
}

TEST_P(RankingTest, NmsMatchesTheReference) {
  for (int i = 0; i < Scaled(150); ++i) {
    const int64_t batch = random_.Int(1, 2);
    const auto classes = random_.Pick<int64_t>({0, 1, 1, 3, 9, 40});
    const auto count = random_.Pick<int64_t>({0, 1, 7, 33, 100, classes < 4 ? 4500 : 300});
    const DType dtype = random_.Chance(0.8) ? kF32 : kF16;
    const bool centers = random_.Chance(0.5);
    Attributes attributes = {{"max_per_class", random_.Pick<int64_t>({1, 9, 100, INT64_MAX})},
                             {"iou_threshold", random_.Pick<double>({0, 0.25, 0.45, 0.5})},
                             {"centers", centers}};
    if (random_.Chance(0.7)) attributes["score_threshold"] = random_.Int(0, 3);
    if (random_.Chance(0.4)) attributes["max_total"] = random_.Pick<int64_t>({1, 20, 5000});
    const auto values = random_.Chance(0.5) ? Random::Values::kModerate : Random::Values::kSpecial;
    GuardedTensor scores = RandomTensor(random_, Dense(dtype, {batch, classes, count}), values);
    if (random_.Chance(0.3)) {
      const GuardedTensor by_box(*Dense(dtype, {batch, count, classes}).Permute({0, 2, 1}));
      by_box.Write(scores.Read());
      scores = by_box;
    }
    ExpectExact(random_, "nms", attributes, {Boxes(dtype, batch, count, centers, 12), scores});
  }
}

TEST_P(RankingTest, NmsFinishesWhenItKeepsEveryBox) {
  const GuardedTensors inputs = {
      Boxes(kF32, 1, 5000, false, 1000),
      RandomTensor(random_, Dense(kF32, {1, 1, 5000}), Random::Values::kModerate)};
  const Attributes attributes = {
      {"max_per_class", 5000}, {"iou_threshold", 1}, {"max_total", 6000}};
  const std::vector<Comparison> results = RunBothAll(random_, "nms", attributes, inputs);
  EXPECT_TRUE(results[0].got == results[0].wanted);
  EXPECT_TRUE(SameValues(ToDoubles(kI64, results[1].got), {5000}));
}

INSTANTIATE_TEST_SUITE_P(, RankingTest, testing::Values("reference", "simd"),
                         [](const auto& instance) { return instance.param; });

TEST(RankingRulesTest, RefusalsNameTheCause) {
  EXPECT_TRUE(Fails(Infer("top_k", {{"k", 4}}, Dense(kF32, {3})), "k is 4; it must be from 0 to"));
  EXPECT_TRUE(Fails(Infer("top_k", {{"k", 1}}, Dense(kU8, {3}, 3)), "single values"));
  const auto infer = [](Attributes attributes, const Shape& boxes, const Shape& scores) {
    attributes.emplace("max_per_class", INT64_MAX);
    return InferAll("nms", attributes, {Dense(kF32, boxes), Dense(kF32, scores)});
  };
  EXPECT_TRUE(Fails(infer({}, {1, 5, 3}, {1, 1, 5}), "it must be [B,N,4]"));
  EXPECT_TRUE(Fails(infer({}, {1, 5, 4}, {1, 5, 1}), "it must be [1,C,5]"));
  EXPECT_TRUE(Fails(infer({}, {1, 5, 4}, {1, 1 << 20, 5}), "at most 2^17"));
  EXPECT_TRUE(Fails(infer({}, {1, 1 << 17, 4}, {1, 1, 1 << 17}), "lower max_per_class"));
  EXPECT_TRUE(Fails(infer({{"iou_threshold", kNan}}, {1, 5, 4}, {1, 1, 5}), "from 0 to 1"));
  EXPECT_TRUE(Fails(infer({{"max_total", -1}}, {1, 5, 4}, {1, 1, 5}), "max_total is -1"));
}

}  // namespace
}  // namespace tensord
