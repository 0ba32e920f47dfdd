#include "harness.h"

namespace tensord {
namespace {

using enum DType;

class InterpolateTest : public BackendTest {};

TEST_P(InterpolateTest, FollowsTheDefinition) {
  const TensorInfo four = Dense(kF32, {4});
  const std::vector<double> ramp = {0, 8, 16, 24};
  const auto linear = [](const char* coordinates, const char* by, const Attribute& amount) {
    return Attributes{{"mode", "linear"}, {"coordinates", coordinates}, {by, amount}};
  };
  const auto nearest = [](const char* coordinates, const char* rounding, int64_t size) {
    return Attributes{{"coordinates", coordinates}, {"rounding", rounding}, {"sizes", size}};
  };
  const char* op = "interpolate";
  ExpectKnownValues({
      {"half", op, linear("half_pixel", "scales", 2), four, ramp, {0, 2, 6, 10, 14, 18, 22, 24}},
      {"asymmetric",
       op,
       linear("asymmetric", "sizes", 8),
       four,
       ramp,
       {0, 4, 8, 12, 16, 20, 24, 24}},
      {"corners", op, linear("align_corners", "sizes", 3), four, ramp, {0, 12, 24}},
      {"one corner", op, linear("align_corners", "sizes", 1), four, ramp, {0}},
      {"one", op, linear("half_pixel", "sizes", 1), four, ramp, {12}},
      {"pytorch's one", op, linear("pytorch_half_pixel", "sizes", 1), four, ramp, {0}},
      {"symmetric", op, linear("half_pixel_symmetric", "scales", 0.375), four, ramp, {12}},
      {"tie down", op, nearest("half_pixel", "round_prefer_floor", 2), four, ramp, {0, 16}},
      {"tie up", op, nearest("half_pixel", "round_prefer_ceil", 2), four, ramp, {8, 24}},
      {"floor", op, nearest("asymmetric", "floor", 6), four, ramp, {0, 0, 8, 16, 16, 24}},
      {"ceil", op, nearest("asymmetric", "ceil", 6), four, ramp, {0, 8, 16, 16, 24, 24}},
      {"tf", op, nearest("tf_half_pixel_for_nn", "floor", 3), four, ramp, {0, 16, 24}},
      {"an extent that is whole only in f32",
       op,
       {{"coordinates", "asymmetric"}, {"rounding", "floor"}, {"scales", Floats{0.7F}}},
       Dense(kF32, {10}),
       {0, 1, 2, 3, 4, 5, 6, 7, 8, 9},
       {0, 1, 2, 4, 5, 7, 8}},
      {"positions that are whole only in f32",
       op,
       {{"coordinates", "asymmetric"}, {"rounding", "floor"}, {"scales", Floats{1.0F / 3}}},
       Dense(kF32, {9}),
       {0, 1, 2, 3, 4, 5, 6, 7, 8},
       {0, 3, 6}},
      {"the same shape", op, linear("half_pixel", "scales", 1.1), four, ramp, ramp},
      {"a tap with no weight",
       op,
       linear("asymmetric", "scales", 2),
       Dense(kF32, {3}),
       {1, kInf, kNan},
       {1, kInf, kInf, kNan, kNan, kNan}},
      {"bytes", op, linear("half_pixel", "sizes", 4), Dense(kU8, {2}), {0, 255}, {0, 64, 191, 255}},
      {"aspect",
       op,
       {{"sizes", Ints{1, 3}}, {"aspect", "not_larger"}},
       Dense(kF32, {2, 4}),
       {1, 2, 3, 4, 5, 6, 7, 8},
       {1, 3}},
  });
}

TEST_P(InterpolateTest, MatchesTheReference) {
  Random random(1);
  std::vector<DType> types = {kF32};
  if (GetParam() != "opencl_staged") types = {kF32, kF32, kF32, kF16, kU8};
  if (!backend().is_opencl()) types.insert(types.end(), {kBF16, kI8, kF64});
  for (int i = 0; i < Scaled(250); ++i) {
    const DType dtype = random.Pick(types);
    Shape shape = {random.Int(1, 2), random.Int(1, 4), random.Int(1, 9),
                   random.Pick<int64_t>({0, 1, 2, 3, 7, 19, 48, 67})};
    if (backend().is_opencl()) shape[3] %= 12;
    if (!backend().is_opencl() && random.Chance(0.1)) shape = {1, 2, 2, random.Int(1020, 1035)};
    if (!backend().is_opencl() && random.Chance(0.03)) shape = {1, 1, 2, 8200};
    const auto axes = random.Pick<Ints>({{2, 3}, {1, 2}, {1, 2}, {-1}, {0}, {3, 1, 2}});
    Floats scales;
    for (size_t a = 0; a < axes.size(); ++a)
      scales.push_back(random.Pick<double>({0.3, 0.5, 0.8, 1, 1.7, 2, 2, 3}));
    const bool linear = random.Chance(0.6);
    const Attributes attributes = {
        {"axes", axes},
        {"scales", scales},
        {"mode", linear ? "linear" : "nearest"},
        {"coordinates", random.Pick<std::string>({"half_pixel", "align_corners", "asymmetric"})}};
    const TensorInfo info = Dense(dtype, shape, random.Pick<int64_t>({1, 1, 1, 3}));
    const Comparison result = RunBoth(
        random, "interpolate", attributes,
        RandomTensor(random, info, linear ? Random::Values::kSpecial : Random::Values::kAnyBits));
    // One step of the type, at the magnitude of the terms.
    const double step = IsFloat(dtype) ? std::max(std::ldexp(2, -FractionBits(dtype)), 1e-6) : 0;
    if (linear) {
      ASSERT_TRUE(AreClose(result, IsFloat(dtype) ? 4 * step : 1, step));
    } else {
      ASSERT_TRUE(result.got == result.wanted) << result.trace;
    }
  }
}

INSTANTIATE_FOR_BACKENDS(InterpolateTest);

TEST(InterpolateShapeTest, RefusalsNameTheCause) {
  const TensorInfo square = Dense(kF32, {2, 2});
  const struct {
    Attributes attributes;
    TensorInfo input;
    const char* says;
  } cases[] = {
      {{{"sizes", Ints{}}}, square, "neither sizes nor scales"},
      {{{"sizes", Ints{1, 1}}, {"scales", Floats{1, 1}}}, square, "both sizes and scales"},
      {{{"sizes", 3}}, square, "sizes has 1 values; it must have one for each of 2 axes"},
      {{{"sizes", Ints{1, 1}}, {"axes", Ints{1, -1}}}, square, "axis 1 is given twice"},
      {{{"sizes", Ints{1, -1}}}, square, "a size is -1"},
      {{{"sizes", Ints{1, INT64_MAX}}}, square, "from 1 to 2^24"},
      {{{"sizes", Ints{1, INT64_MAX}}, {"aspect", "not_smaller"}}, square, "to keep an aspect"},
      {{{"scales", Floats{1, kNan}}}, square, "a scale is nan"},
      {{{"sizes", 2}}, Dense(kF32, {0}), "goes from 0 to 2"},
      {{{"sizes", 3}, {"mode", "linear"}}, Dense(kBool, {2}), "has type bool"},
      {{{"sizes", Ints(4, 3)}, {"mode", "linear"}}, Dense(kF32, {2, 2, 2, 2}), "4 axes change"},
  };
  for (const auto& c : cases)
    EXPECT_TRUE(Fails(Infer("interpolate", c.attributes, c.input), c.says));
}

}  // namespace
}  // namespace tensord
