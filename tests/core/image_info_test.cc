#include "core/image_info.h"

#include "tests/support/support.h"

namespace tensord {
namespace {

TEST(ImageInfoTest, EachFormat) {
  using enum ImageFormat;
  const std::pair<ImageFormat, const char*> cases[] = {{kU8, "u8[4,6] "},
                                                       {kS16, "i16[4,6] "},
                                                       {kU16, "u16[4,6] "},
                                                       {kS32, "i32[4,6] "},
                                                       {kU32, "u32[4,6] "},
                                                       {kBF16, "bf16[4,6] "},
                                                       {kF16, "f16[4,6] "},
                                                       {kF32, "f32[4,6] "},
                                                       {kUV88, "u8[4,6]x2 "},
                                                       {kRGB888, "u8[4,6]x3 "},
                                                       {kRGBA8888, "u8[4,6]x4 "},
                                                       {kYUYV422, "u8[4,6]x2 "},
                                                       {kUYVY422, "u8[4,6]x2 "},
                                                       {kNV12, "u8[4,6] u8[2,3]x2 "},
                                                       {kNV21, "u8[4,6] u8[2,3]x2 "},
                                                       {kIYUV, "u8[4,6] u8[2,3] u8[2,3] "},
                                                       {kYUV444, "u8[4,6] u8[4,6] u8[4,6] "}};
  for (const auto& [format, wanted] : cases) {
    std::string planes;
    for (const TensorInfo& plane : ImagePlanes(format, {6, 4}).value())
      planes += plane.ToString() + " ";
    EXPECT_EQ(planes, wanted);
  }
  EXPECT_EQ(ImageInfo(kRGB888, {6, 4})->strides(), (std::vector<int64_t>{18, 3}));
  EXPECT_EQ(ImagePlanes(kNV12, {5, 3}).value()[1].shape(), (Shape{2, 3}));
  EXPECT_TRUE(Fails(ImageInfo(kNV12, {6, 4}), "2 planes"));
  EXPECT_TRUE(Fails(ImageInfo(kYUYV422, {5, 4}), "width is 5"));
  EXPECT_TRUE(Fails(ImageInfo(kU8, {-1, 4}), "-1x4"));
}

TEST(ImageInfoTest, Hog) {
  HogDescriptor hog = {.cell = {8, 8}, .block = {16, 16}, .block_stride = {8, 8}, .bins = 9};
  EXPECT_EQ(HogInfo(hog, {64, 128})->ToString(), "f32[15,7]x36");
  EXPECT_TRUE(Fails(HogInfo(hog, {8, 128}), "at least one 16x16 block"));
  hog.cell.width = 5;
  EXPECT_TRUE(Fails(HogInfo(hog, {64, 128}), "whole number of 5x8 cells"));
  hog.cell.width = 0;
  EXPECT_TRUE(Fails(HogInfo(hog, {64, 128}), "at least 1"));
}

}  // namespace
}  // namespace tensord
