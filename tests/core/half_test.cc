#include "core/half.h"

#include <cmath>

#include "gtest/gtest.h"

namespace tensord {
namespace {

template <typename Half>
void CheckEveryValue(uint16_t infinity) {
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    const double value = static_cast<float>(Half{bits});
    ASSERT_EQ(Half::From(value).bits, bits);
    ASSERT_EQ(Half::From(-value).bits, bits | 0x8000);
    if (bits + 1 == infinity) break;
    const double middle = (value + static_cast<float>(Half{static_cast<uint16_t>(bits + 1)})) / 2;
    ASSERT_EQ(Half::From(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half::From(std::nextafter(middle, 0)).bits, bits);
  }
  EXPECT_EQ(Half::From(1e300).bits, infinity);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half::From(std::nan("")))));
}

TEST(HalfTest, RoundsToNearestEven) {
  CheckEveryValue<Float16>(0x7c00);
  CheckEveryValue<BFloat16>(0x7f80);
  EXPECT_EQ(static_cast<float>(Float16{0x7bff}), 65504);
  EXPECT_EQ(static_cast<float>(Float16{1}), 0x1p-24);
  EXPECT_EQ(Float16::From(65520).bits, 0x7c00);
}

}  // namespace
}  // namespace tensord
