#include "harness.h"

namespace tensord {
namespace {

using enum DType;

class PoolTest : public BackendTest {
 protected:
  // Sums in f32, and then one rounding to the type.
  static double Tolerance(DType dtype) { return dtype == kF32 ? 1e-5 : 0x1p-7; }

  static GuardedTensor ChannelsLast(const TensorInfo& info) {
    Ints there = {0};
    Ints back = {0, info.rank() - 1};
    for (int i = 2; i < info.rank(); ++i) there.push_back(i), back.push_back(i - 1);
    there.push_back(1);
    return GuardedTensor(*info.Permute(there)->Packed().Permute(back));
  }

  void Check(Random& random, bool is_max, const TensorInfo& info, const Attributes& attributes) {
    const char* op = is_max ? "max_pool" : "average_pool";
    const StatusOr<TensorInfo> result = Infer(op, attributes, info);
    if (!result.ok()) return;
    const auto values =
        random.Pick<Random::Values>({Random::Values::kModerate, Random::Values::kSpecial});
    const double tolerance = is_max ? 0 : Tolerance(info.dtype());
    const GuardedTensor input = RandomTensor(random, info, values);
    const Comparison any = RunBoth(random, op, attributes, input);
    EXPECT_TRUE(AreClose(any, tolerance, tolerance));

    const GuardedTensor from = ChannelsLast(info);
    const GuardedTensor to = random.Chance(0.8) ? ChannelsLast(*result) : GuardedTensor(*result);
    from.Write(input.Read());
    ASSERT_TRUE(IsOk(backend().Run(op, attributes, from, to)));
    EXPECT_TRUE(AreClose(to.Values(), ToDoubles(info.dtype(), any.wanted), tolerance, tolerance))
        << "channels-last " << any.trace;
    ++checked_;
  }

  int checked_ = 0;
};

TEST_P(PoolTest, GivesKnownValues) {
  const TensorInfo row = Dense(kF32, {1, 1, 5});
  const TensorInfo square = Dense(kF32, {1, 1, 2, 2});
  const std::vector<double> five = {2, 4, 6, 8, 12};
  const auto with = [](int64_t kernel, int64_t stride, Attributes more = {}) {
    more.insert({{"kernel", kernel}, {"strides", stride}});
    return more;
  };
  const Ints ones = {1, 1};
  ExpectKnownValues({
      {"Max", "max_pool", with(2, 2), row, five, {4, 8}},
      {"Ceil", "average_pool", with(2, 2, {{"ceil_mode", true}}), row, five, {3, 7, 12}},
      {"CeilDropsAWindowInThePad",
       "max_pool",
       with(2, 2, {{"ceil_mode", true}, {"pads", ones}}),
       row,
       five,
       {2, 6, 12}},
      {"PadsAreNotCounted", "average_pool", with(2, 2, {{"pads", ones}}), row, five, {2, 5, 10}},
      {"PadsCountButNotOverhang",
       "average_pool",
       with(4, 4, {{"pads", Ints{0, 1}}, {"count_pads", true}, {"ceil_mode", true}}),
       row,
       five,
       {5, 6}},
      {"SameUpper", "max_pool", with(2, 2, {{"padding", "same_upper"}}), row, five, {4, 8, 12}},
      {"SameLower", "max_pool", with(2, 2, {{"padding", "same_lower"}}), row, five, {2, 6, 12}},
      {"Dilated", "average_pool", with(2, 1, {{"dilations", 3}}), row, five, {5, 8}},
      {"NanWins",
       "max_pool",
       with(2, 1),
       row,
       {1, kNan, -kInf, -kInf, kInf},
       {kNan, kNan, -kInf, kInf}},
      {"OnlyPads", "max_pool", with(1, 9, {{"pads", ones}}), row, five, {-kInf}},
      {"Bytes",
       "max_pool",
       with(2, 2, {{"pads", Ints{3, 0}}}),
       Dense(kI8, {1, 1, 3}),
       {-9, -7, -8},
       {-128, -9, -7}},
      {"Plane", "max_pool", {{"kernel", Ints{2, 1}}}, square, {1, 4, 3, 2}, {3, 4}},
      {"GlobalMax", "global_max_pool", {}, square, {1, 4, 3, 2}, {4}},
      {"GlobalAverage", "global_average_pool", {}, Dense(kF32, {1, 2, 2}), {1, 4, 3, 5}, {2.5, 4}},
  });
}

TEST_P(PoolTest, MatchesTheReference) {
  Random random(1);
  for (int i = 0; i < Scaled(300); ++i) {
    const bool is_max = random.Chance(0.5);
    std::vector<DType> types = {kF32, kF32, kF16, is_max ? kI8 : kF32};
    if (!backend().is_opencl()) types.insert(types.end(), {kBF16, is_max ? kU8 : kF32});
    if (GetParam() == "opencl_staged") types = {kF32};
    const auto spatial = random.Pick<int>({1, 2, 2, 2, 3});
    Shape shape = {random.Int(1, 2), random.Pick<int64_t>({0, 1, 1, 3, 4, 7, 8, 20, 35, 68})};
    Ints kernel, strides, dilations, pads;
    for (int d = 1; d <= spatial; ++d) {
      shape.push_back(d == spatial && shape[1] < 9 ? random.Int(0, 80) : random.Int(1, 8));
      kernel.push_back(random.Int(1, d == spatial ? 5 : 3));
      strides.push_back(random.Pick<int64_t>({1, 1, 2, 2, 3, 5}));
      dilations.push_back(random.Pick<int64_t>({1, 1, 1, 2, 3}));
      pads.insert(pads.end(), {random.Int(0, 2), random.Int(0, 2)});
    }
    Attributes attributes = {{"kernel", kernel},
                             {"strides", strides},
                             {"dilations", dilations},
                             {"ceil_mode", random.Chance(0.5)}};
    if (random.Chance(0.8)) {
      attributes["pads"] = pads;
    } else {
      attributes["padding"] = random.Pick<std::string>({"same_upper", "same_lower"});
    }
    if (!is_max) attributes["count_pads"] = random.Chance(0.5);
    Check(random, is_max, Dense(random.Pick(types), shape), attributes);
  }
  EXPECT_GT(checked_, Scaled(300) / 3);
}

TEST_P(PoolTest, TakesRowsAndWindowsLargerThanItsBuffer) {
  if (backend().is_opencl()) return;  // It has no buffer.
  Random random(2);
  for (const bool is_max : {true, false}) {
    Check(random, is_max, Dense(kF32, {1, 2, 9000}),
          {{"kernel", 3}, {"strides", 2}, {"pads", Ints{1, 1}}});
    Check(random, is_max, Dense(kF32, {1, 520, 3, 20}),
          {{"kernel", Ints{3, 3}}, {"pads", Ints(4, 1)}});
    Check(random, is_max, Dense(kF32, {1, 9, 4200}), {{"kernel", 4000}, {"strides", 100}});
    Check(random, is_max, Dense(kF32, {1, 2, 4200}), {{"kernel", 4199}});
  }
  EXPECT_EQ(checked_, 8);
}

TEST_P(PoolTest, NoAverageOverflows) {
  for (const auto& [dtype, large] : {std::pair{kF16, 0x1p15}, {kBF16, 0x1p127}, {kF32, 0x1p127}}) {
    if (GetParam() == "opencl_staged" && dtype != kF32) continue;
    for (const int64_t channels : {1, 16}) {
      const GuardedTensor x(Dense(dtype, {1, channels, 4, 4}),
                            std::vector<double>(16 * channels, large));
      EXPECT_EQ(Values("average_pool", {{"kernel", Ints{2, 2}}}, x),
                std::vector<double>(9 * channels, large));
    }
  }
}

INSTANTIATE_FOR_BACKENDS(PoolTest);

TEST(PoolRulesTest, RefusalsNameTheCause) {
  struct Case {
    Attributes attributes;
    const char* says;
    TensorInfo input = Dense(kF32, {1, 1, 4});
  };
  const Case cases[] = {
      {{{"kernel", Ints{2, 2}}}, "kernel has 2 values; for f32[1,1,4] it must have 1"},
      {{{"kernel", 0}}, "kernel holds 0"},
      {{{"kernel", 2}, {"strides", INT64_MAX}}, "from 1 to 2^20"},
      {{{"kernel", 2}, {"pads", Ints{-1, 0}}}, "pads holds -1"},
      {{{"kernel", 2}, {"pads", Ints{1, 0}}, {"padding", "same_upper"}}, "must be left out"},
      {{{"kernel", 3}, {"dilations", 2}}, "spans 5; it must fit the padded extent, 4"},
      {{{"kernel", Ints{999, 999}}}, "covers 998001", Dense(kF32, {1, 1, 999, 999})},
      {{{"kernel", 1}}, "1 to 3 spatial axes", Dense(kF32, {4, 4})},
      {{{"kernel", 1}}, "of single values", Dense(kU8, {1, 4, 4}, 3)},
  };
  for (const Case& c : cases) EXPECT_TRUE(Fails(Infer("max_pool", c.attributes, c.input), c.says));
  EXPECT_TRUE(Fails(Infer("global_average_pool", {}, Dense(kF32, {4})), "spatial axes"));
}

}  // namespace
}  // namespace tensord
