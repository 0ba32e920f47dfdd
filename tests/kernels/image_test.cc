#include "backends/cpu/executable.h"
#include "harness.h"

namespace tensord {
namespace {

using enum DType;

const std::vector<std::string> kFormats = {"rgb",  "bgr",  "rgba", "bgra", "grey",
                                           "nv12", "nv21", "iyuv", "yuyv", "uyvy"};

GuardedTensor Bytes(const Shape& shape, const std::vector<double>& values) {
  return {Dense(kU8, shape), values};
}

// Noise, in any of the forms that the format may have. Width and height must be even.
GuardedTensors RandomFrame(Random& random, const std::string& format, int64_t h, int64_t w) {
  const int64_t images = random.Chance(0.15) ? 2 : 1;
  GuardedTensors planes;
  const auto add = [&](int64_t rows, int64_t columns, int64_t channels) {
    TensorInfo info = Dense(kU8, {rows, columns, channels});
    if (random.Chance(0.4)) info = Dense(kU8, {rows, columns}, channels);
    if (channels == 2 && random.Chance(0.3)) info = Dense(kU8, {rows, 2 * columns});
    if (images > 1) info = Dense(kU8, {images, rows, columns, channels});
    planes.push_back(RandomTensor(random, info, Random::Values::kAnyBits));
  };
  if (format == "yuyv" || format == "uyvy") {
    add(h, w, 2);
  } else if (!format.starts_with("nv") && format != "iyuv") {
    add(h, w, format == "grey" ? 1 : std::ssize(format));
  } else if (random.Chance(0.5)) {
    add(h / 2 * 3, w, 1);
  } else {
    add(h, w, 1);
    add(h / 2, w / 2, format == "iyuv" ? 1 : 2);
    if (format == "iyuv") add(h / 2, w / 2, 1);
  }
  return planes;
}

Attributes AnyEncoding(Random& random, const std::string& format) {
  return {{"format", format},
          {"matrix", random.Pick<std::string>({"bt601", "bt709"})},
          {"range", random.Pick<std::string>({"limited", "full"})}};
}

class ImageTest : public BackendTest {
 protected:
  // On either side of the CPU's vectors and lines.
  int64_t AnyWidth(Random& random) const {
    if (backend().is_opencl()) return 2 * random.Int(1, 10);
    return random.Pick<int64_t>(
        {2, 6, 16, 30, 32, 34, 66, 100, 130, random.Chance(0.3) ? 1030 : 48});
  }

  std::vector<double> Run(const char* op, const Attributes& attributes,
                          const GuardedTensors& inputs) const {
    return backend().RunAll(op, attributes, inputs)[0].Values();
  }
};

TEST_P(ImageTest, ConvertsTheColourBars) {
  const struct {
    const char* matrix;
    const char* range;
    std::vector<double> yuv;  // Red, green and blue, as the standards give them.
  } cases[] = {
      {"bt601", "limited", {81, 90, 240, 145, 54, 34, 41, 240, 110}},
      {"bt709", "limited", {63, 102, 240, 173, 42, 26, 32, 240, 118}},
      {"bt601", "full", {76, 85, 255, 150, 44, 21, 29, 255, 107}},
      {"bt709", "full", {54, 99, 255, 182, 30, 12, 18, 255, 116}},
  };
  for (const auto& [matrix, range, yuv] : cases) {
    std::vector<double> yuyv;
    std::vector<double> rgb(18);
    for (int i = 0; i < 3; ++i) {
      yuyv.insert(yuyv.end(), {yuv[3 * i], yuv[3 * i + 1], yuv[3 * i], yuv[3 * i + 2]});
      rgb[7 * i] = rgb[7 * i + 3] = 255;
    }
    Attributes how = {{"format", "yuyv"}, {"to", "rgb"}, {"matrix", matrix}, {"range", range}};
    EXPECT_TRUE(AreClose(Run("convert_color", how, {Bytes({1, 6, 2}, yuyv)}), rgb, 2, 0));
    std::swap(how["format"], how["to"]);
    EXPECT_TRUE(AreClose(Run("convert_color", how, {Bytes({1, 6, 3}, rgb)}), yuyv, 1, 0));
  }
}

TEST_P(ImageTest, LaysOutEachFormat) {
  const auto convert = [&](const char* format, const char* to, const GuardedTensors& planes) {
    return Run("convert_color", {{"format", format}, {"to", to}}, planes);
  };
  const GuardedTensors planes = {Bytes({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}), Bytes({1, 2}, {10, 11}),
                                 Bytes({1, 2}, {20, 21})};
  using Wanted = std::vector<double>;
  EXPECT_EQ(convert("iyuv", "iyuv", planes), (Wanted{1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 20, 21}));
  EXPECT_EQ(convert("iyuv", "nv12", planes), (Wanted{1, 2, 3, 4, 5, 6, 7, 8, 10, 20, 11, 21}));
  EXPECT_EQ(convert("iyuv", "nv21", planes), (Wanted{1, 2, 3, 4, 5, 6, 7, 8, 20, 10, 21, 11}));
  EXPECT_EQ(convert("iyuv", "uyvy", planes),
            (Wanted{10, 1, 20, 2, 11, 3, 21, 4, 10, 5, 20, 6, 11, 7, 21, 8}));
  EXPECT_EQ(convert("iyuv", "grey", planes), (Wanted{1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ(convert("bgr", "rgba", {Bytes({1, 1, 3}, {1, 2, 3})}), (Wanted{3, 2, 1, 255}));
  EXPECT_EQ(convert("rgba", "bgra", {Bytes({1, 1, 4}, {1, 2, 3, 4})}), (Wanted{3, 2, 1, 4}));
  EXPECT_EQ(convert("bgr", "grey", {Bytes({1, 1, 3}, {0, 0, 100})}), (Wanted{30}));
  EXPECT_EQ(convert("nv12", "bgr", {Bytes({1, 3}, {0, 16, 235}), Bytes({1, 4}, Wanted(4, 128))}),
            (Wanted{0, 0, 0, 0, 0, 0, 255, 255, 255}));
  EXPECT_EQ(convert("nv12", "rgb", {Bytes({0, 4}, {})}), Wanted());
}

TEST_P(ImageTest, ResizesByTheDefinition) {
  const auto size = [](int width, int height, const char* mode) {
    return Attributes{{"width", width}, {"height", height}, {"mode", mode}};
  };
  const TensorInfo three = Dense(kU8, {1, 3});
  const std::vector<double> ramp = {0, 60, 120};
  ExpectKnownValues({
      {"bilinear", "resize", size(6, 1, "bilinear"), three, ramp, {0, 15, 45, 75, 105, 120}},
      {"nearest", "resize", size(2, 2, "nearest"), three, ramp, {0, 60, 0, 60}},
      {"area", "resize", size(2, 1, "area"), three, ramp, {20, 100}},
      {"growing area", "resize", size(4, 1, "area"), three, ramp, {0, 40, 80, 120}},
      {"floats",
       "resize",
       size(1, 2, "bilinear"),
       Dense(kF32, {2, 2}),
       {1, 2, 3, kInf},
       {1.5, kInf}},
      {"bars below", "letterbox", size(3, 2, "area"), three, ramp, {0, 60, 120, 114, 114, 114}},
      {"bars beside",
       "letterbox",
       size(6, 1, "bilinear"),
       three,
       ramp,
       {114, 0, 60, 120, 114, 114}},
      {"crop", "crop", {{"left", 1}, {"width", 2}, {"height", 1}}, three, ramp, {60, 120}},
      {"empty crop", "crop", {{"left", 3}, {"width", 0}, {"height", 1}}, three, ramp, {}},
  });
}

TEST_P(ImageTest, NormalisesInTheOutputsOrder) {
  const Attributes how = {{"order", "bgr"},   {"mean", Floats{0, 0.5, 1}},
                          {"deviation", 0.5}, {"fit", "crop"},
                          {"width", 2},       {"height", 1}};
  const GuardedTensor image = Bytes({1, 4, 3}, {9, 9, 9, 0, 0, 255, 255, 255, 51, 9, 9, 9});
  EXPECT_TRUE(AreClose(Run("preprocess", how, {image}), {2, 0.4, -1, 1, -2, 0}, 1e-6, 0));
}

// Here and below, fixed point may round the other way, once in each of the steps.
TEST_P(ImageTest, ConversionMatchesTheReference) {
  Random random(1);
  for (int i = 0; i < Scaled(300); ++i) {
    const std::string format = random.Pick(kFormats);
    Attributes how = AnyEncoding(random, format);
    how["to"] = random.Pick(kFormats);
    const GuardedTensors frame =
        RandomFrame(random, format, 2 * random.Int(1, 4), AnyWidth(random));
    ASSERT_TRUE(AreClose(RunBothAll(random, "convert_color", how, frame)[0], 1, 0));
  }
}

TEST_P(ImageTest, ResizingMatchesTheReference) {
  Random random(2);
  for (int i = 0; i < Scaled(400); ++i) {
    const DType dtype = random.Chance(0.6) ? kU8 : kF32;
    Shape shape = {random.Int(1, 24), AnyWidth(random) - random.Int(0, 1), random.Int(1, 4)};
    if (random.Chance(0.2)) shape.insert(shape.begin(), random.Int(0, 2));
    const auto mode = random.Pick<std::string>({"nearest", "bilinear", "area"});
    const Attributes how = {{"width", AnyWidth(random) + random.Int(1, 2)},
                            {"height", random.Int(1, 12)},
                            {"mode", mode}};
    const Comparison result =
        RunBoth(random, random.Chance(0.5) ? "resize" : "letterbox", how,
                RandomTensor(random, Dense(dtype, shape), Random::Values::kSpecial));
    ASSERT_TRUE(AreClose(result, dtype == kF32 ? 1e-5 : mode == "nearest" ? 0 : 1, 0));
  }
}

TEST_P(ImageTest, PreprocessMatchesTheReference) {
  Random random(3);
  for (int i = 0; i < Scaled(300); ++i) {
    const std::string format = random.Pick(kFormats);
    const int64_t height = 2 * random.Int(1, 12);
    const int64_t width = AnyWidth(random);
    Attributes how = AnyEncoding(random, format);
    how.insert({{"width", AnyWidth(random) - random.Int(0, 1)},
                {"height", random.Int(1, 12)},
                {"order", random.Pick<std::string>({"rgb", "bgr", "grey"})},
                {"fit", random.Pick<std::string>({"stretch", "letterbox", "crop"})},
                {"layout", random.Pick<std::string>({"nchw", "nhwc"})},
                {"deviation", 1.0 / 255}});
    if (how["order"] != Attribute("grey")) how["mean"] = Floats{0.1, 0.5, 0.9};
    if (random.Chance(0.3)) how["region"] = Ints{1, 1, width - 1, height - 1};
    const GuardedTensors frame = RandomFrame(random, format, height, width);
    ASSERT_TRUE(AreClose(RunBothAll(random, "preprocess", how, frame)[0], 2.001, 0));
  }
}

// Noise is full of colours that saturate, and of edges in chroma.
TEST_P(ImageTest, PreprocessGivesWhatTheStepsGive) {
  Random random(4);
  for (const std::string& format : kFormats) {
    const GuardedTensors frame = RandomFrame(random, format, 8, 46);
    GuardedTensors image =
        backend().RunAll("convert_color", {{"format", format}, {"to", "bgr"}}, frame);
    image =
        backend().RunAll("crop", {{"left", 3}, {"top", 1}, {"width", 41}, {"height", 7}}, image);
    const Attributes how = {
        {"format", format}, {"order", "bgr"},        {"region", Ints{3, 1, 41, 7}},
        {"width", 33},      {"height", 8},           {"fit", "letterbox"},
        {"layout", "nhwc"}, {"deviation", 1.0 / 255}};
    EXPECT_TRUE(AreClose(Run("preprocess", how, frame),
                         Run("letterbox", {{"width", 33}, {"height", 8}}, image), 1e-4, 0))
        << format;
  }
}

INSTANTIATE_FOR_BACKENDS(ImageTest);

TEST(ImagePlanTest, TablesCountAgainstTheQuota) {
  SKIP_UNLESS_OK(Backend("simd").Available());
  const LoweredGraph lowered =
      OneNode("resize", {{"width", 9}, {"height", 9}}, Dense(kU8, {4, 4}), Dense(kU8, {9, 9}));
  const Weights spent(nullptr, [](int64_t, Weights::Need) {
    return Status(StatusCode::kResourceExhausted, "spent");
  });
  EXPECT_TRUE(CpuExecutable(lowered, IsaSet::Detect()).kernels()[0].ends_with("/lines"));
  EXPECT_EQ(CpuExecutable(lowered, IsaSet::Detect(), spent).kernels()[0], "scalar/image");
}

TEST(ImageShapeTest, RefusalsNameTheCause) {
  const TensorInfo rgb = Dense(kU8, {4, 6, 3});
  const TensorInfo luma = Dense(kU8, {4, 6});
  const Attributes nv12 = {{"format", "nv12"}, {"to", "rgb"}};
  const Attributes one = {{"width", 1}, {"height", 1}};
  const struct {
    const char* op;
    Attributes attributes;
    std::vector<TensorInfo> inputs;
    const char* says;
  } cases[] = {
      {"convert_color", nv12, {luma}, "must be [H*3/2,W]"},
      {"convert_color", nv12, {rgb}, "has 3 channels; in nv12 it must have 1"},
      {"convert_color", nv12, {luma, luma}, "for the luma u8[4,6] it must be [2,3,2]"},
      {"convert_color", nv12, {luma, luma, luma}, "nv12 takes 1 or 2"},
      {"convert_color", nv12, {luma, Dense(kF32, {2, 3, 2})}, "it must be u8"},
      {"convert_color", {{"format", "grey"}, {"to", "nv12"}}, {Dense(kU8, {3, 2})}, "even width"},
      {"convert_color", {{"format", "yuyv"}, {"to", "rgb"}}, {Dense(kU8, {2, 3, 2})}, "width is 3"},
      {"resize", one, {Dense(kU8, {3, 9, 9})}, "1 to 4 channels"},
      {"resize", one, {Dense(kU8, {0, 9})}, "must have pixels"},
      {"resize", one, {Dense(kU8, {1, 20000})}, "at most 16384"},
      {"resize", {{"width", INT64_MAX}, {"height", 1}}, {rgb}, "from 1 to 16384"},
      {"resize", {{"width", 1}, {"height", 1}, {"mode", "area"}}, {Dense(kU8, {1, 600})}, "512"},
      {"letterbox", {{"width", 1}, {"height", 1}, {"fill", 256}}, {rgb}, "fill is 256"},
      {"crop", {{"left", INT64_MAX}, {"width", 2}, {"height", 1}}, {rgb}, "within the 6x4 image"},
      {"preprocess", {{"region", Ints{0, 0, 1}}}, {rgb}, "the region is [0,0,1]"},
      {"preprocess", {{"mean", Floats{0, 0}}}, {rgb}, "mean has 2 values"},
      {"preprocess", {{"deviation", 0}}, {rgb}, "deviation 0"},
      {"preprocess", {}, {Dense(kU8, {4, 6, 2})}, "format must be given"},
  };
  for (const auto& c : cases) EXPECT_TRUE(Fails(InferAll(c.op, c.attributes, c.inputs), c.says));
}

}  // namespace
}  // namespace tensord
