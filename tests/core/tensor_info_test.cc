#include "core/tensor_info.h"

#include "tests/support/support.h"

namespace tensord {
namespace {

using enum DType;
using Numbers = std::vector<int64_t>;

TEST(TensorInfoTest, DenseIsRowMajor) {
  const TensorInfo info = Dense(kI16, {2, 3, 5}, 3);
  EXPECT_EQ(info.strides(), (Numbers{90, 30, 6}));
  EXPECT_EQ(info.total_size(), 180);
  EXPECT_EQ(info.OffsetOf(Numbers{1, 2, 4}).value(), 174);
  EXPECT_TRUE(Fails(info.OffsetOf(Numbers{1, 3, 0}), "[1,3,0] is outside shape [2,3,5]",
                    StatusCode::kOutOfRange));
  EXPECT_TRUE(info.is_dense());
  EXPECT_EQ(info.ToString(), "i16[2,3,5]x3");
  EXPECT_EQ(Dense(kF32, {}), TensorInfo());
  EXPECT_EQ(Dense(kF32, {4, 0}).total_size(), 0);
}

TEST(TensorInfoTest, RefusesWhatIsUnsound) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_TRUE(Fails(TensorInfo::Dense(kF32, Shape(9, 1)), "rank is 9"));
  EXPECT_TRUE(Fails(TensorInfo::Dense(kF32, {3, -2}), "dimension 1 is -2"));
  EXPECT_TRUE(Fails(TensorInfo::Dense(kF32, {3}, 0), "channels is 0"));
  EXPECT_TRUE(Fails(TensorInfo::Dense(static_cast<DType>(99), {3}), "type 99"));
  EXPECT_TRUE(Fails(TensorInfo::Dense(kF32, {kHuge, kHuge}), "overflows"));
  EXPECT_TRUE(Fails(TensorInfo::Dense(kF32, {kHuge, 0, kHuge}), "overflows"));
  EXPECT_TRUE(Fails(TensorInfo::Dense(kF32, {1}, INT64_MAX), "overflows"));
  EXPECT_TRUE(Fails(TensorInfo::Strided(kF32, {kHuge}, {kHuge}), "overflows"));
  EXPECT_TRUE(Fails(TensorInfo::Strided(kF32, {1}, {INT64_MIN}), "overflows"));
  EXPECT_TRUE(Fails(TensorInfo::Strided(kF32, {1}, {4}, INT64_MAX), "overflows"));
  EXPECT_TRUE(Fails(TensorInfo::Strided(kF32, {3}, {-4}, 4), "reaches byte -4"));
  EXPECT_TRUE(Fails(TensorInfo::Strided(kF32, {3}, {}), "has 0 strides"));
}

TEST(TensorInfoTest, AutomaticPadding) {
  TensorInfo info = Dense(kF32, {2, 3, 5});
  ASSERT_TRUE(IsOk(info.AutoPad()));
  EXPECT_EQ(info.strides(), (Numbers{1980, 180, 4}));
  EXPECT_EQ(info.offset(), 736);
  EXPECT_EQ(info.total_size(), 3960);
  EXPECT_FALSE(info.is_dense());

  TensorInfo row = Dense(kU8, {5});
  ASSERT_TRUE(IsOk(row.AutoPad()));
  EXPECT_EQ(row.padding(), (Padding{.right = 36, .left = 4}));
  EXPECT_EQ(row.total_size(), 45);
}

TEST(TensorInfoTest, PaddingExtendsAndResets) {
  TensorInfo info = Dense(kU8, {2, 3});
  ASSERT_TRUE(IsOk(info.ExtendPadding({.top = 1, .right = 5})));
  ASSERT_TRUE(IsOk(info.ExtendPadding({.right = 2, .left = 2})));
  EXPECT_EQ(info.padding(), (Padding{.top = 1, .right = 5, .left = 2}));
  EXPECT_EQ(info.offset(), 12);
  const TensorInfo before = info;
  EXPECT_TRUE(Fails(info.ExtendPadding({.top = -1}), "padding is -1"));
  EXPECT_TRUE(Fails(info.ExtendPadding({.top = INT64_MAX}), "overflows"));
  EXPECT_EQ(info, before);
  ASSERT_TRUE(IsOk(info.ResetPadding()));
  EXPECT_EQ(info, Dense(kU8, {2, 3}));
}

TEST(TensorInfoTest, LockForbidsResizing) {
  TensorInfo info = Dense(kU8, {2, 3});
  info.Lock();
  for (const Status& status :
       {info.AutoPad(), info.ResetPadding(), info.Resize({6}), info.MarkDynamic(0)}) {
    EXPECT_TRUE(Fails(status, "has memory attached", StatusCode::kFailedPrecondition));
  }
  EXPECT_TRUE(info.Slice(0, 0, 1)->locked());
  EXPECT_FALSE(info.Packed().locked());
}

TEST(TensorInfoTest, DynamicUntilBound) {
  TensorInfo info = Dense(kF32, {1, 3});
  ASSERT_TRUE(IsOk(info.MarkDynamic(0)));
  EXPECT_EQ(info, Dense(kF32, {kDynamic, 3}));
  EXPECT_EQ(info.total_size(), 0);
  EXPECT_TRUE(Fails(info.Permute({1, 0}), "f32[?,3] has a dynamic dimension"));
  EXPECT_TRUE(Fails(info.Bind({5, 4}), "must match [?,3]"));
  ASSERT_TRUE(IsOk(info.Bind({5, 3})));
  EXPECT_EQ(info, Dense(kF32, {5, 3}));
}

TEST(TensorInfoTest, ViewsNameTheSameBytes) {
  TensorInfo info = Dense(kF32, {2, 4, 6, 8});
  ASSERT_TRUE(IsOk(info.AutoPad()));
  const auto at = [](const TensorInfo& tensor, const Numbers& coordinate) {
    return tensor.OffsetOf(coordinate).value();
  };

  const TensorInfo crop = info.Crop({{1, 1, 2, 3}, {1, 2, 2, 4}}).value();
  EXPECT_EQ(crop.shape(), (Shape{1, 2, 2, 4}));
  EXPECT_EQ(at(crop, {0, 1, 1, 2}), at(info, {1, 2, 3, 5}));
  EXPECT_EQ(crop.total_size(), info.total_size());

  const TensorInfo reversed = info.Slice(-1, 7, -1, -3).value();
  EXPECT_EQ(reversed.shape()[3], 3);
  EXPECT_EQ(at(reversed, {0, 0, 1, 2}), at(info, {0, 0, 1, 1}));

  const TensorInfo nhwc = info.Permute({0, 2, 3, 1}).value();
  EXPECT_EQ(nhwc.layout(), Layout::kNhwc);
  EXPECT_EQ(at(nhwc, {1, 5, 7, 3}), at(info, {1, 3, 5, 7}));

  EXPECT_TRUE(Fails(info.Crop({{0, 0, 0, 1}, {1, 1, 1, 8}}), "does not lie within"));
  EXPECT_TRUE(Fails(info.Slice(0, 0, 3), "0:3:1 does not lie within"));
  EXPECT_TRUE(Fails(info.Slice(0, 0, 0, 0), "does not lie within"));
  EXPECT_TRUE(Fails(info.Slice(4, 0, 1), "axis 4"));
  EXPECT_TRUE(Fails(info.Permute({0, 1, 1, 2}), "each axis"));
}

TEST(TensorInfoTest, ViewsCarryValidRegionAndChannelScales) {
  TensorInfo info = Dense(kI8, {4, 10});
  EXPECT_EQ(info.valid_region(), (Region{{0, 0}, {4, 10}}));
  EXPECT_TRUE(Fails(info.SetValidRegion({{0, 5}, {4, 6}}), "does not lie within"));
  ASSERT_TRUE(IsOk(info.SetValidRegion({{1, 3}, {2, 5}})));
  ASSERT_TRUE(IsOk(info.SetQuantization(Quantization{{1, 2, 3, 4}, {5, 6, 7, 8}, 0})));

  EXPECT_EQ(info.Slice(1, 0, 10, 2)->valid_region(), (Region{{1, 2}, {2, 2}}));
  EXPECT_EQ(info.Slice(1, 9, -1, -1)->valid_region(), (Region{{1, 2}, {2, 5}}));
  const TensorInfo view = info.Slice(0, 2, 4)->Permute({1, 0}).value();
  EXPECT_EQ(view.valid_region(), (Region{{3, 0}, {5, 1}}));
  EXPECT_EQ(view.quantization(), (Quantization{{3, 4}, {7, 8}, 1}));
}

TEST(TensorInfoTest, QuantizationIsChecked) {
  EXPECT_TRUE(Fails(Dense(kF32, {2}).SetQuantization(Quantization::PerTensor(1, 0)),
                    "integer type, not f32"));
  EXPECT_TRUE(Fails(Dense(kU8, {2}).SetQuantization(Quantization::PerTensor(0, 0)), "scale is 0"));
  EXPECT_TRUE(
      Fails(Dense(kU8, {2}).SetQuantization(Quantization::PerTensor(1, 256)), "from 0 to 255"));
  EXPECT_TRUE(
      Fails(Dense(kI8, {2}).SetQuantization(Quantization::PerTensor(1, -129)), "from -128 to 127"));
  EXPECT_TRUE(Fails(Dense(kU8, {2}).SetQuantization(Quantization{{1}, {0}, 0}), "needs 2 of each"));
}

}  // namespace
}  // namespace tensord
