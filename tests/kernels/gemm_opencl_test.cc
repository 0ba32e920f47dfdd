// Each OpenCL method for products, whichever the machine's device would choose.
#include "backends/opencl/run.h"
#include "harness.h"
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
     {1, 32, 6, 6},
     {35, 32, 3, 3},
     {{"pads", Ints{1, 1, 1, 1}}},
     "direct+merge",
     "tiled+merge"},
    {"SeveralTiles", "conv", {2, 8, 7, 5}, {70, 8, 1, 1}, {}, "direct", "tiled"},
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
    limits.compute_units = large ? 64 : 1;
    limits.fast_local_bytes = large ? 32 << 10 : 0;
    const auto prepared = GpuExecutable::Prepare(device, lowered, limits, true).value();
    const std::string& kernel = prepared->kernels()[0];
    EXPECT_TRUE(kernel.ends_with(large ? c.large : c.small)) << kernel;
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

INSTANTIATE_TEST_SUITE_P(opencl, GemmOpenClTest, testing::ValuesIn(kCases),
                         [](const auto& instance) { return instance.param.name; });

}  // namespace
}  // namespace tensord
