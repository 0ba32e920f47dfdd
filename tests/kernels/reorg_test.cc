#include "harness.h"

namespace tensord {
namespace {

using enum DType;

class ReorgTest : public BackendTest {};

TEST_P(ReorgTest, MatchesTheReference) {
  Random random(1);
  for (int i = 0; i < Scaled(300); ++i) {
    const auto stride = random.Pick<int64_t>({1, 2, 2, 2, 3, 4, 5, 17});
    const auto depth = random.Pick<int64_t>({0, 1, 1, 2, 3, 4, 17, stride < 5 ? 64 : 2});
    const int64_t height = stride * random.Int(1, 3);
    const int64_t width = stride * random.Pick<int64_t>({1, 7, 8, 33, stride < 5 ? 70 : 2});
    const bool nhwc = random.Chance(0.5);
    Shape shape = nhwc ? Shape{height, width, depth} : Shape{depth, height, width};
    if (random.Chance(0.8)) shape.insert(shape.begin(), random.Int(1, 2));
    const auto dtype = random.Pick<DType>({kU8, kU8, kF16, kF32, kI64, kComplex64});
    TensorInfo info = Dense(dtype, shape, random.Pick<int64_t>({1, 1, 1, 2, 3}));
    info.set_layout(nhwc ? Layout::kNhwc : Layout::kNchw);
    const Comparison result = RunBoth(random, "reorg", {{"stride", stride}},
                                      RandomTensor(random, info, Random::Values::kAnyBits));
    ASSERT_TRUE(result.got == result.wanted) << result.trace;
  }
}

TEST_P(ReorgTest, OrdersChannelsAsSpaceToDepth) {
  const std::vector<double> wanted = {0, 4, 1, 5, 2, 6, 3, 7};
  EXPECT_TRUE(SameValues(
      Values("reorg", {{"stride", 2}}, {Dense(kF32, {1, 2, 2, 2}), {0, 1, 2, 3, 4, 5, 6, 7}}),
      wanted));
  EXPECT_TRUE(SameValues(
      Values("reorg", {{"stride", 2}, {"layout", "nhwc"}}, {Dense(kF32, {1, 2, 2, 2}), wanted}),
      wanted));
}

INSTANTIATE_FOR_BACKENDS(ReorgTest);

}  // namespace
}  // namespace tensord
