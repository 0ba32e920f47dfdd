#include "harness.h"

namespace tensord {
namespace {

TensorInfo Pair(DType dtype) { return TensorInfo::Dense(dtype, {2}).value(); }

TEST(ScalarLikeTest, TakesTheTypeOfItsInput) {
  const struct {
    DType dtype;
    Attributes attributes;
    double wanted;
  } cases[] = {
      {DType::kF32, {{"value", 0.1}}, 0.1F},
      {DType::kF64, {{"value", -kInf}}, -kInf},
      {DType::kF16, {{"value", 1e6}}, kInf},
      {DType::kBF16, {{"integer", 257}}, 256},
      {DType::kI8, {{"integer", -128}}, -128},
      {DType::kU8, {{"integer", 255}}, 255},
      {DType::kI64, {{"integer", int64_t{1} << 40}}, 0x1p40},
      {DType::kU64, {{"digits", "9223372036854775808"}}, 0x1p63},
      {DType::kF32, {{"digits", "-36893488147419103232"}}, -0x1p65},
  };
  for (const auto& [dtype, attributes, wanted] : cases) {
    const GuardedTensor made =
        Backend("reference").Run("scalar_like", attributes, GuardedTensor(Pair(dtype)));
    EXPECT_EQ(made.info().ToString(), std::string(DTypeName(dtype)) + "[]");
    EXPECT_EQ(made.Values(), std::vector{wanted}) << DTypeName(dtype);
  }
}

TEST(ScalarLikeTest, TakesAnotherTypeWhereNumPyDoes) {
  EXPECT_EQ(Infer("scalar_like", {{"value", 2.0}}, Pair(DType::kU8))->dtype(), DType::kF64);
  EXPECT_EQ(Infer("scalar_like", {{"integer", 1}}, Pair(DType::kBool))->dtype(), DType::kI64);
  EXPECT_EQ(
      Infer("scalar_like", {{"integer", 256}, {"overflow", "widen"}}, Pair(DType::kU8))->dtype(),
      DType::kI64);
}

TEST(ScalarLikeTest, RefusesWhatTheTypeCannotHold) {
  const struct {
    DType dtype;
    Attributes attributes;
    const char* says;
  } cases[] = {
      {DType::kU8, {{"integer", 256}}, "256 does not fit"},
      {DType::kU64, {{"integer", -1}}, "-1 does not fit"},
      {DType::kI64, {{"digits", "9223372036854775808"}}, "808 does not fit"},
      {DType::kF32, {{"digits", "1.5"}}, "must be a whole number"},
      {DType::kF32, {}, "just one"},
      {DType::kF32, {{"value", 1.0}, {"integer", 1}}, "just one"},
  };
  for (const auto& [dtype, attributes, says] : cases)
    EXPECT_TRUE(Fails(Infer("scalar_like", attributes, Pair(dtype)), says));
}

}  // namespace
}  // namespace tensord
