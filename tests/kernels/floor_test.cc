#include <cmath>

#include "harness.h"

namespace tensord {
namespace {

using enum DType;

class FloorTest : public BackendTest {
 protected:
  static std::vector<double> Floors(std::vector<double> values) {
    for (double& x : values) x = std::floor(x);
    return values;
  }
};

TEST_P(FloorTest, IsExactInAnyLayoutAndInPlace) {
  for (const DType dtype : {kF32, kF16, kBF16, kF64}) {
    Random random(static_cast<int>(dtype));
    for (int i = 0; i < Scaled(60); ++i) {
      const TensorInfo info = Dense(dtype, random.AnyShape(Scaled(i % 20 == 0 ? 300'000 : 10'000)),
                                    random.Pick<int64_t>({1, 1, 3}));
      const auto values = random.Pick<Random::Values>(
          {Random::Values::kAnyBits, Random::Values::kModerate, Random::Values::kSpecial});
      const GuardedTensor input = RandomTensor(random, info, values);
      const Comparison result = RunBoth(random, "floor", {}, input);
      ASSERT_TRUE(SameValues(ToDoubles(dtype, result.got), Floors(input.Values()))) << result.trace;

      const GuardedTensor both(random.AnyLayout(info, false));
      both.Write(input.Read());
      ASSERT_TRUE(IsOk(backend().Run("floor", {}, both, both)));
      ASSERT_TRUE(SameValues(both.Values(), Floors(input.Values())))
          << "in place: " << result.trace;
      ASSERT_TRUE(both.PaddingIsIntact());
    }
  }
}

TEST_P(FloorTest, IsExactForEverySixteenBitValue) {
  const GuardedTensor bits(Dense(kU16, {65536}));
  for (int i = 0; i < 65536; ++i) reinterpret_cast<uint16_t*>(bits.host().data())[i] = i;
  for (const DType dtype : {kF16, kBF16}) {
    const GuardedTensor input(Dense(dtype, {65536}));
    input.Write(bits.Read());
    EXPECT_TRUE(SameValues(Values("floor", {}, input), Floors(input.Values()))) << DTypeName(dtype);
  }
}

TEST_P(FloorTest, DoesNotGoByWayOfAnInteger) {
  for (const int count : {5, 67}) {  // In the tail alone, then in the vector body too.
    std::vector<double> values;
    for (int i = 0; i < count; ++i)
      values.push_back(std::vector{3e9, -kInf, kNan, -0.0, -0x1p-149}[i % 5]);
    EXPECT_TRUE(SameValues(Values("floor", {}, {Dense(kF32, {count}), values}), Floors(values)));
    const std::vector<double> halves(count, 40000);
    EXPECT_TRUE(SameValues(Values("floor", {}, {Dense(kF16, {count}), halves}), halves));
  }
}

TEST_P(FloorTest, OutputsLargerThanACacheAreWhole) {
  Random random(5);
  for (const DType dtype : {DType::kF32, DType::kF16}) {
    const GuardedTensor input(Dense(dtype, {Scaled(11 << 20) / SizeOf(dtype) + 3}));
    input.Write(random.Fill(input.info(), Random::Values::kModerate));
    EXPECT_TRUE(backend().Run("floor", {}, input).Read() ==
                Backend("reference").Run("floor", {}, input).Read());
  }
}

INSTANTIATE_FOR_BACKENDS(FloorTest);

}  // namespace
}  // namespace tensord
