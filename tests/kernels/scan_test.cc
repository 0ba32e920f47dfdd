#include <cmath>

#include "harness.h"

namespace tensord {
namespace {

using enum DType;

class ScanTest : public BackendTest {};

TEST_P(ScanTest, GivesKnownValues) {
  const TensorInfo four = Dense(kF32, {4});
  const TensorInfo square = Dense(kF32, {2, 2});
  const std::vector<double> ramp = {1, 2, 3, 4};
  const double large = 0x1p127;
  ExpectKnownValues({
      {"sums", "cumsum", {}, four, ramp, {1, 3, 6, 10}},
      {"products", "cumprod", {}, four, ramp, {1, 2, 6, 24}},
      {"exclusive", "cumsum", {{"exclusive", true}}, four, ramp, {0, 1, 3, 6}},
      {"reverse", "cumsum", {{"reverse", true}}, four, ramp, {10, 9, 7, 4}},
      {"both", "cumprod", {{"exclusive", true}, {"reverse", true}}, four, ramp, {24, 12, 4, 1}},
      {"down", "cumsum", {{"axis", 0}}, square, ramp, {1, 2, 4, 6}},
      {"no axis", "cumsum", {}, *square.Permute({1, 0}), ramp, {1, 3, 6, 10}},
      {"bytes widen", "cumsum", {}, Dense(kU8, {2}), {255, 255}, {255, 510}},
      {"bytes wrap", "cumsum", {{"dtype", "u8"}}, Dense(kU8, {2}), {255, 255}, {255, 254}},
      {"bools count", "cumsum", {}, Dense(kBool, {3}), {1, 0, 1}, {1, 1, 2}},
      {"terms truncate", "cumsum", {{"dtype", "i32"}}, Dense(kF32, {2}), {1.5, -2.5}, {1, -1}},
      {"special", "cumsum", {}, four, {1, kInf, 1, -kInf}, {1, kInf, kInf, kNan}},
      {"overflow", "cumsum", {}, four, {large, large, -large, -large}, {large, kInf, large, 0}},
      {"underflow", "cumprod", {}, four, {0x1p-100, 0x1p-100, large, 0}, {0x1p-100, 0, 0x1p-73, 0}},
  });
}

TEST_P(ScanTest, ErrorDoesNotGrowWithTheLength) {
  const int64_t length = Scaled(200'000);
  std::vector<double> wanted(length);
  for (int64_t i = 0; i < length; ++i) wanted[i] = static_cast<double>(i + 1) * 0.1F;
  const GuardedTensor tenths(Dense(kF32, {length}), std::vector<double>(length, 0.1));
  EXPECT_TRUE(AreClose(Values("cumsum", {}, tenths), wanted, 0, 2e-7));
}

TEST_P(ScanTest, MatchesTheReference) {
  Random random(1);
  const std::vector<DType> types = {kF32, kF32, kF64, kF16, kBF16, kI8,
                                    kU8,  kU16, kI32, kI64, kU64,  kBool};
  for (int i = 0; i < Scaled(backend().is_opencl() ? 80 : 200); ++i) {
    // The long ones take several passes on the CPU, and several chunks on OpenCL.
    Shape shape = random.AnyShape(2000);
    if (i % 10 == 0) shape = random.Pick<Shape>({{Scaled(700), 130}, {2, Scaled(70'000)}, {3, 0}});
    const DType dtype = random.Pick(types);
    const bool multiplies = random.Chance(0.3);
    Attributes attributes = {{"exclusive", random.Chance(0.3)}, {"reverse", random.Chance(0.3)}};
    if (!shape.empty() && random.Chance(0.8))
      attributes["axis"] = random.Int(-std::ssize(shape), -1);
    if (random.Chance(0.2)) attributes["dtype"] = random.Pick<std::string>({"i16", "u32", "f64"});
    const GuardedTensor x =
        RandomTensor(random, Dense(dtype, shape, random.Pick<int64_t>({1, 1, 1, 3})),
                     multiplies ? Random::Values::kNearOne : Random::Values::kModerate);
    const Comparison result = RunBoth(random, multiplies ? "cumprod" : "cumsum", attributes, x);
    if (IsFloat(result.info.dtype())) {
      // Totals have about 48 bits on OpenCL, so a result may round the other way.
      ASSERT_TRUE(
          AreClose(result, 1e-7, std::ldexp(1, -std::min(FractionBits(result.info.dtype()), 36))));
    } else {
      ASSERT_TRUE(result.got == result.wanted) << result.trace;
    }
  }
}

INSTANTIATE_FOR_BACKENDS(ScanTest);

TEST(ScanShapeTest, GivesNumPysTypes) {
  for (const auto& [from, to] : {std::pair{kF16, kF16}, {kBool, kI64}, {kI8, kI64}, {kU32, kU64}})
    EXPECT_EQ(Infer("cumsum", {}, Dense(from, {2, 3})).value(), Dense(to, {6}));
  EXPECT_TRUE(Fails(Infer("cumsum", {{"axis", 2}}, Dense(kF32, {2, 3})), "axis 2 is out of range"));
}

}  // namespace
}  // namespace tensord
