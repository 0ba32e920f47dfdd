// Each OpenCL method for products, whichever the machine's device would choose.
#include <cstring>

#include "backends/opencl/run.h"
#include "gemm_support.h"
#include "kernels/base/validation.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

struct ProductCase {
  const char* name;
  const char* op;
  Shape x;
  Shape weights;
  Attributes attributes;
  const char* small;  // The method on a small GPU, and on a large one.
  const char* large;
  bool constant_weights = true;
};

const ProductCase kCases[] = {
    {"ThreeColours",
     "conv",
     {1, 3, 13, 12},
     {36, 3, 3, 3},
     {{"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}},
     "direct",
     "tiled"},
    {"Deep",
     "conv",
     {1, 32, 9, 4},
     {35, 32, 3, 3},
     {{"pads", Ints{1, 1, 1, 1}}},
     "direct+merge",
     "tiled+merge"},
    {"SeveralTiles", "conv", {2, 8, 7, 5}, {70, 8, 1, 1}, {}, "direct", "tiled"},
    {"OneColumnWide",
     "conv",
     {2, 4, 9, 1},
     {8, 4, 3, 1},
     {{"pads", Ints{1, 0, 1, 0}}},
     "direct",
     "direct"},
    {"SinglePixels", "conv", {6, 8, 1, 1}, {12, 8, 1, 1}, {}, "direct", "direct"},
    {"Grouped",
     "conv",
     {1, 12, 7, 6},
     {15, 4, 2, 3},
     {{"groups", 3}, {"dilations", Ints{2, 1}}},
     "direct",
     "direct"},
    {"Depthwise",
     "conv",
     {2, 10, 5, 7},
     {10, 1, 3, 3},
     {{"groups", 10}, {"pads", Ints{1, 0, 2, 1}}},
     "depthwise",
     "depthwise"},
    {"Multiplier", "conv", {1, 3, 5, 5}, {6, 1, 3, 3}, {{"groups", 3}}, "strided", "strided"},
    {"Transposed",
     "conv_transpose",
     {1, 4, 6, 6},
     {4, 33, 3, 2},
     {{"strides", Ints{2, 2}}, {"pads", Ints{1, 0, 0, 0}}},
     "direct",
     "tiled"},
    {"TransposedWithEmptyPhases",
     "conv_transpose",
     {1, 5, 3, 4},
     {5, 6, 3, 1},
     {{"strides", Ints{4, 2}}, {"dilations", Ints{2, 1}}},
     "direct",
     "direct",
     false},
    {"TransposedFarApart",
     "conv_transpose",
     {1, 4, 2, 2},
     {4, 2, 2, 2},
     {{"strides", Ints{9, 9}}},
     "strided",
     "strided"},
    {"Classifier", "matmul", {1, 300}, {300, 21}, {}, "direct+merge", "direct+merge"},
    {"Heads", "matmul", {2, 1, 33, 6}, {2, 6, 34}, {}, "direct", "tiled", false},
    {"WholeQuads", "matmul", {35, 8}, {8, 44}, {}, "direct", "tiled"},
    {"LongVector", "matmul", {17000}, {17000, 2}, {}, "strided+merge", "strided+merge", false},
};

void PrintTo(const ProductCase& c, std::ostream* out) { *out << c.name; }

class GemmOpenClTest : public testing::TestWithParam<ProductCase> {
 protected:
  void SetUp() override { SKIP_UNLESS_OK(Backend("opencl").Available()); }
};

TEST_P(GemmOpenClTest, EachMemberOfABatchMatchesTheReferenceAndALoneRun) {
  const ProductCase& c = GetParam();
  Random random(1);
  const auto any = [&](const Shape& shape) {
    GuardedTensor tensor(Dense(DType::kF32, shape));
    tensor.Write(random.Fill(tensor.info(), Random::Values::kModerate));
    return tensor;
  };
  Attributes attributes = c.attributes;
  attributes["activation"] = std::string("leaky_relu");
  // The first tap falls on any padding, which must take no part.
  std::vector<double> taps = any(c.weights).Values();
  taps[0] = kInf;
  const GuardedTensor weights = GuardedTensor(Dense(DType::kF32, c.weights), taps).AsConstant();
  const TensorInfo x = Dense(DType::kF32, c.x);
  const TensorInfo y = InferAll(c.op, attributes, {x, weights.info()}).value()[0];
  const GuardedTensor bias = any({y.shape()[y.rank() == 4 && c.op[0] == 'c' ? 1 : y.rank() - 1]});

  const Operator* op = FindOperator(c.op).value();
  const Attributes resolved = ResolveAttributes(*op, attributes).value();
  const LoweredGraph lowered =
      c.constant_weights
          ? LoweredGraph{{x, bias.info(), y, y, weights.info()},
                         3,
                         1,
                         {{op, resolved, {0, 4, 1, 2}, {3}}},
                         {weights.constant()}}
          : LoweredGraph{
                {x, bias.info(), y, weights.info(), y}, 4, 1, {{op, resolved, {0, 3, 1, 2}, {4}}}};
  std::vector<GuardedTensors> members(2);
  std::vector<std::vector<HostTensor>> hosts;
  for (GuardedTensors& member : members) {
    member = {any(c.x), bias, any(y.shape())};
    if (!c.constant_weights) member.push_back(weights);
    member.emplace_back(y);
    hosts.emplace_back();
    for (const GuardedTensor& tensor : member) hosts.back().push_back(tensor.host());
  }

  GpuDevice& device = *Backend("opencl").device().value();
  for (const bool large : {false, true}) {
    if (large && device.limits().max_group_size < 128) continue;
    GpuLimits limits = device.limits();
    limits.compute_units = large ? 64 : 2;
    limits.fast_local_bytes = large ? 32 << 10 : 0;
    const auto prepared = GpuExecutable::Prepare(device, lowered, limits, true).value();
    const std::string& kernel = prepared->kernels()[0];
    // A driver that allows only small groups gets other methods.
    if (prepared->launches().back().plan.group_size >= 64) {
      EXPECT_TRUE(kernel.ends_with(large ? c.large : c.small)) << kernel;
    }
    const auto run = [&](size_t count) {
      for (const GuardedTensors& member : members) member.back().Write(member[2].Read());
      GpuRun batch(device, *prepared, {hosts.end() - static_cast<int>(count), hosts.end()});
      while (!batch.Advance(std::chrono::milliseconds(2)).value()) {
      }
      return members.back().back().Read();
    };
    const std::vector<std::byte> alone = run(1);
    EXPECT_TRUE(run(2) == alone) << kernel;
    for (const GuardedTensors& member : members) {
      const GuardedTensors wanted =
          Backend("reference").RunAll(c.op, attributes, {member[0], weights, bias, member[2]});
      // f32 sums of up to 17,000 terms of a few units.
      EXPECT_TRUE(AreClose(member.back().Values(), wanted[0].Values(), 1e-2, 1e-4)) << kernel;
    }
  }
}

bool HasHalf() { return Backend("opencl").device().value()->limits().has_half; }

// Runs the product under precision="f16", as in a network if `x` is a constant.
Comparison RunInHalf(const char* op, Attributes attributes, const GuardedTensors& inputs) {
  attributes["precision"] = "f16";
  const GuardedTensor wanted = Backend("reference").RunAll(op, attributes, inputs)[0];
  const Shape& shape = wanted.info().shape();
  const GuardedTensor y(shape.size() == 4 ? ChannelsLast(shape, wanted.info().dtype())
                                          : wanted.info());
  const std::string kernel = Backend("opencl").RunInto(op, attributes, inputs, {y}).value();
  return {wanted.info(), y.Read(), wanted.Read(), kernel, kernel};
}

TEST_P(GemmOpenClTest, InHalfIsClose) {
  const ProductCase& c = GetParam();
  Random random(2);
  for (const DType dtype : {DType::kF16, DType::kF32}) {
    const GuardedTensor x = Filled(random, Dense(dtype, c.x));
    const GuardedTensor weights = Filled(random, Dense(dtype, c.weights));
    Attributes attributes = c.attributes;
    attributes["activation"] = dtype == DType::kF16 ? "relu" : "gelu";
    for (const GuardedTensor& data : {x, x.AsConstant()}) {
      const Comparison both = RunInHalf(c.op, attributes, {data, weights.AsConstant()});
      const bool is_half = both.kernel.find("_half") != std::string::npos;
      EXPECT_EQ(is_half, HasHalf() && c.weights[0] < 5120 &&
                             both.kernel.find("strided") == std::string::npos)
          << both.kernel;
      EXPECT_TRUE(AreClose(both, 0.006 * std::ranges::max(ToDoubles(dtype, both.wanted)), 0));
    }
  }
}

class OpenClInHalfTest : public testing::Test {
 protected:
  void SetUp() override { SKIP_UNLESS_OK(Backend("opencl").Available()); }

  // Five rows of `terms` values that go round `x`, times eight such columns of `weights`.
  static Comparison Multiply(DType dtype, int64_t terms, const Floats& x, const Floats& weights) {
    Floats a(5 * terms);
    Floats b(terms * 8);
    for (size_t i = 0; i < a.size(); ++i) a[i] = x[i % terms % x.size()];
    for (size_t i = 0; i < b.size(); ++i) b[i] = weights[i / 8 % weights.size()];
    return RunInHalf("matmul", {},
                     {GuardedTensor(Dense(dtype, {5, terms}), a),
                      GuardedTensor(Dense(dtype, {terms, 8}), b).AsConstant()});
  }
};

TEST_F(OpenClInHalfTest, ALongSumDoesNotDrift) {
  // With this many rows the sums are not split, so one work-item takes all the terms.
  const int64_t rows = 1024 * Backend("opencl").device().value()->limits().compute_units;
  const GuardedTensor x(Dense(DType::kF16, {3000}), Floats(3000, 0.1));
  const GuardedTensor weights(Dense(DType::kF16, {3000, 8}), Floats(24000, 1));
  const TensorInfo repeated = TensorInfo::Strided(DType::kF16, {rows, 3000}, {0, 2}).value();
  const GuardedTensor all(repeated);
  std::memcpy(all.host().data(), x.host().data(), 6000);
  const GuardedTensor y(Dense(DType::kF16, {rows, 8}));
  const std::string kernel =
      Backend("opencl")
          .RunInto("matmul", {{"precision", "f16"}}, {all, weights.AsConstant()}, {y})
          .value();
  EXPECT_FALSE(HasHalf() && kernel.ends_with("merge")) << kernel;
  EXPECT_TRUE(AreClose(y.Values(), Floats(rows * 8, 300), 0, 0.02)) << kernel;
}

TEST_F(OpenClInHalfTest, OnlyAResultCanOverflow) {
  EXPECT_TRUE(AreClose(Multiply(DType::kF16, 9, {600}, {200, -200, 1}), 0, 0));
  EXPECT_TRUE(AreClose(Multiply(DType::kF16, 900, {600}, {200, -200}), 0, 0));
  EXPECT_TRUE(AreClose(Multiply(DType::kF32, 8, {1e6}, {3}), 0, 0));
  EXPECT_TRUE(AreClose(Multiply(DType::kF32, 65540, {1024}, {1}), 0, 0));
}

TEST_F(OpenClInHalfTest, AnOverflowLeavesItsNeighboursAlone) {
  Random random(1);
  const GuardedTensor weights = Filled(random, Dense(DType::kF32, {100, 8})).AsConstant();
  Floats x = Filled(random, Dense(DType::kF32, {2, 100})).Values();
  const auto first_row = [&] {
    const Comparison y =
        RunInHalf("matmul", {}, {GuardedTensor(Dense(DType::kF32, {2, 100}), x), weights});
    return std::vector(y.got.begin(), y.got.begin() + 32);
  };
  const std::vector<std::byte> alone = first_row();
  x.back() = 1e6;
  EXPECT_TRUE(first_row() == alone);
}

TEST_F(OpenClInHalfTest, WeightsOutOfItsRangeStayInF32) {
  for (const double weight : {1e-7, 1e6})
    EXPECT_TRUE(AreClose(Multiply(DType::kF32, 8, {1e-3}, {weight}), 0, 1e-6));
}

// It has the kernels of a convolutional network, and refuses those that need wide integers.
TEST(OpenClWithoutLongTest, RunsWhatItCan) {
  SKIP_UNLESS_OK(Backend("opencl").Available());
  GpuDevice& device = *Backend("opencl").device().value();
  Random random(1);
  const GuardedTensor x = Filled(random, Dense(DType::kF32, {1, 4, 6, 6}));
  const GuardedTensor weights = Filled(random, Dense(DType::kF32, {8, 4, 3, 3}));
  const auto runs = [&](const char* op, const Attributes& attributes,
                        const GuardedTensors& inputs) {
    const GuardedTensor wanted = Backend("reference").RunAll(op, attributes, inputs)[0];
    const GuardedTensor y(wanted.info());
    const std::string kernel = Backend("opencl").RunInto(op, attributes, inputs, {y}).value();
    EXPECT_TRUE(AreClose(y.Values(), wanted.Values(), 1e-3, 1e-5)) << kernel;
    return kernel.starts_with("opencl/");
  };
  EXPECT_TRUE(runs("conv", {{"pads", Ints(4, 1)}}, {x, weights}));
  EXPECT_TRUE(runs("pad", {{"pads", Ints(8, 1)}, {"value", -2.5}}, {x}));
  EXPECT_TRUE(runs("cast", {{"dtype", "i16"}}, {x}));
  EXPECT_TRUE(runs("floor", {}, {x}));
  EXPECT_EQ(runs("cast", {{"dtype", "i64"}}, {x}), device.limits().has_long);
  const Attributes far = {
      {"kernel", Ints{4097, 1}}, {"dilations", Ints{1 << 20, 1}}, {"padding", "same_upper"}};
  EXPECT_EQ(runs("max_pool", far, {x}), device.limits().has_long);
  EXPECT_EQ(runs("sum", {}, {x}), device.limits().has_long);

  const TensorInfo vast = TensorInfo::Strided(DType::kF32, {int64_t{1} << 31}, {0}).value();
  const LoweredGraph graph = OneNode("floor", {}, vast, vast.Packed());
  EXPECT_FALSE(PlanForGpu(graph, graph.nodes[0], graph.values, {.has_long = false}).ok());
}

INSTANTIATE_TEST_SUITE_P(opencl, GemmOpenClTest, testing::ValuesIn(kCases),
                         [](const auto& instance) { return instance.param.name; });

}  // namespace
}  // namespace tensord
