// Each CPU strategy at sizes that reach it, and how they hold their weights.
#include "gemm_support.h"
#include "kernels/base/geometry.h"
#include "kernels/base/validation.h"
#include "kernels/conv/cpu_plan.h"
#include "kernels/conv/epilogue.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

using enum DType;

struct Layer {
  const char* name;
  const char* strategy;
  Shape x;
  Shape weights;
  Attributes attributes = {};
};

std::vector<Layer> Layers() {
  const Attributes padded = {{"pads", Ints(4, 1)}};
  const Attributes halved = {{"pads", Ints{1, 1, 0, 1}}, {"strides", Ints{2, 2}}};
  return {
      {"Pointwise", "pointwise", {2, 24, 9, 11}, {150, 24, 1, 1}},
      {"OnePixel", "pointwise", {1, 70, 1, 1}, {35, 70, 1, 1}},
      {"GroupedPointwise", "pointwise", {2, 24, 5, 5}, {57, 8, 1, 1}, {{"groups", 3}}},
      {"Strided", "patches", {1, 33, 18, 21}, {70, 33, 3, 3}, halved},
      {"Batch", "patches", {3, 9, 8, 7}, {20, 9, 3, 3}, padded},
      {"GroupedBatch", "patches", {2, 16, 7, 7}, {34, 8, 3, 2}, {{"groups", 2}}},
      {"LongSums", "patches", {1, 2000, 3, 4}, {17, 2000, 3, 3}},
      {"Stem", "joined_patches", {2, 3, 30, 31}, {24, 3, 7, 7}, halved},
      {"Depthwise", "depthwise", {2, 43, 29, 30}, {43, 1, 3, 3}, {{"groups", 43}}},
      {"Depthwise5", "depthwise", {1, 16, 9, 9}, {16, 1, 5, 5}, {{"groups", 16}, *padded.begin()}},
      {"DeepDepthwise", "depthwise", {1, 2049, 3, 8}, {2049, 1, 3, 3}, {{"groups", 2049}}},
      {"WideDepthwise", "depthwise", {1, 8, 1, 3000}, {8, 1, 1, 7}, {{"groups", 8}}},
      {"SmallTiles", "winograd_2x2", {2, 43, 9, 11}, {48, 43, 3, 3}, {{"winograd_tile", 4}}},
      {"FlatTiles", "winograd_2x4", {2, 35, 2, 47}, {40, 35, 3, 3}, padded},
      {"RowTiles", "winograd_1x4", {2, 64, 5, 19}, {64, 64, 1, 3}, {{"pads", Ints{0, 1, 0, 1}}}},
      {"ColumnTiles", "winograd_4x1", {1, 56, 18, 9}, {72, 56, 3, 1}},
      {"StridedTiles", "winograd_strided", {1, 67, 14, 17}, {72, 67, 3, 3}, halved},
      {"DeepTiles", "winograd_4x4", {2, 136, 11, 15}, {16, 136, 3, 3}, padded},
      {"LargeTiles", "winograd_4x4", {2, 24, 17, 21}, {24, 24, 3, 3}},
      {"ManyTiles", "winograd_4x4", {1, 17, 55, 59}, {16, 17, 3, 3}, padded},
  };
}

// A call with constant weights and bias, between tensors that lie channels last.
class LayerCall {
 public:
  LayerCall(const Layer& layer, bool has_residual, const char* activation = nullptr,
            DType dtype = kF32)
      : random_(1) {
    Attributes given = AnyActivation(random_);
    given["activation"] = activation != nullptr ? activation : has_residual ? "clip" : "leaky_relu";
    given.insert(layer.attributes.begin(), layer.attributes.end());
    if (dtype == kF16) given["precision"] = "f16";
    attributes_ = ResolveAttributes(*FindOperator("conv").value(), given).value();
    inputs_ = {Filled(random_, ChannelsLast(layer.x, dtype)),
               Filled(random_, Dense(dtype, layer.weights)).AsConstant(),
               Filled(random_, Dense(dtype, {layer.weights[0]})).AsConstant()};
    output_ = ChannelsLast(
        InferAll("conv", given, {inputs_[0].info(), inputs_[1].info()})->front().shape(), dtype);
    if (has_residual) inputs_.push_back(Filled(random_, output_));
  }

  // Replaces each value of an input by change(its coordinate, it).
  void Change(int input, const std::function<double(const Coordinate&, double)>& change) {
    const GuardedTensor tensor(inputs_[input].info());
    std::vector<double> values = inputs_[input].Values();
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = change(Unravel(static_cast<int64_t>(i), tensor.info().shape()), values[i]);
    tensor.Write(FromDoubles(tensor.info().dtype(), values));
    inputs_[input] = input == 0 ? tensor : tensor.AsConstant();
  }

  CpuPlan Plan(const Weights& weights = {}, IsaSet isa = IsaSet::Detect()) const {
    std::vector<TensorInfo> infos;
    std::vector<OpContext::Source> sources;
    for (const GuardedTensor& input : inputs_) {
      infos.push_back(input.info());
      sources.push_back({input.constant().get(), input.constant() != nullptr});
    }
    return gemm::PlanConvCpu({attributes_, infos, {&output_, 1}, sources, weights}, isa, false);
  }

  // Each run has new addresses, and takes the windows backwards.
  std::vector<double> Run(const CpuPlan& plan) const {
    const GuardedTensor output(output_);
    const GuardedTensor scratch(Dense(kU8, {plan.scratch_bytes + kSlackBytes}));
    std::vector<std::byte*> memory;
    for (const GuardedTensor& input : inputs_) memory.push_back(input.host().data());
    std::byte* y = output.host().data();
    for (const ParallelLoop& loop : plan.loops) {
      for (int64_t i = loop.window.CountTiles(loop.grain) - 1; i >= 0; --i)
        loop.run({memory, {&y, 1}, scratch.host().data()}, loop.window.Tile(i, loop.grain));
    }
    EXPECT_TRUE(output.PaddingIsIntact());
    return output.Values();
  }

  std::vector<double> Wanted() const {
    return Backend("reference").RunAll("conv", attributes_, inputs_)[0].Values();
  }
  // The largest sums are about 50 sqrt(terms), and Winograd errs by about 1e-5 of that.
  double Tolerance() const {
    const TensorInfo& weights = inputs_[1].info();
    return 2e-3 * std::sqrt(weights.num_elements() / weights.shape()[0]);
  }

 private:
  Random random_;
  Attributes attributes_;
  GuardedTensors inputs_;
  TensorInfo output_;
};

Weights SpentQuota() {
  return {nullptr, [](int64_t, Weights::Need) -> StatusOr<std::shared_ptr<void>> {
            return Status(StatusCode::kResourceExhausted, "spent");
          }};
}

class StrategyTest : public testing::TestWithParam<Layer> {
 protected:
  void SetUp() override { SKIP_UNLESS_OK(Backend("simd").Available()); }
};

TEST_P(StrategyTest, MatchesTheReference) {
  for (const bool has_residual : {false, true}) {
    const LayerCall context(GetParam(), has_residual);
    const std::vector<double> wanted = context.Wanted();
    const CpuPlan plain = context.Plan({}, {kSimdIsa});
    EXPECT_TRUE(plain.kernel.ends_with(std::string("/") + GetParam().strategy)) << plain.kernel;
    EXPECT_TRUE(AreClose(context.Run(plain), wanted, context.Tolerance(), 0));
    const CpuPlan best = context.Plan();
    EXPECT_TRUE(AreClose(context.Run(best), wanted, context.Tolerance(), 0)) << best.kernel;
  }
}

// Where the CPU has no such arithmetic, the sums are in f32, and only the result is rounded.
TEST_P(StrategyTest, HalfPrecisionIsClose) {
  const bool is_native = IsaSet::Detect().Has(Isa::kNeonFp16) && GetParam().weights[1] < 2000;
  for (const char* activation : {"clip", "leaky_relu", "silu", "hard_swish", "sigmoid", "gelu"}) {
    const bool is_first = activation == std::string_view("clip");
    if (!is_first && GetParam().name != std::string_view("Pointwise")) break;
    LayerCall context(GetParam(), is_first, is_first ? "relu" : activation, kF16);
    // The sums are then a few units, where the activations bend.
    context.Change(1, [](const Coordinate&, double weight) { return weight / 16; });
    const CpuPlan plan = context.Plan();
    EXPECT_EQ(plan.kernel.starts_with("neon_fp16/"), is_native) << plan.kernel;
    const std::vector<double> wanted = context.Wanted();
    EXPECT_TRUE(AreClose(context.Run(plan), wanted, 0.012 * std::ranges::max(wanted), 0))
        << activation << " by " << plan.kernel;
  }
}

// The products of each sum cancel, and are beyond the range of f16.
TEST_P(StrategyTest, OnlyAResultCanOverflowHalfPrecision) {
  const Shape& filter = GetParam().weights;
  LayerCall context(GetParam(), false, "relu", kF16);
  context.Change(0, [](const Coordinate&, double) { return 600; });
  context.Change(1, [&](const Coordinate& at, double) {
    const int64_t along = filter[1] > 1 ? at[1] : at[3];
    return along == 0 ? -200 : along == 1 ? 200 : 0;
  });
  const CpuPlan plan = context.Plan();
  EXPECT_TRUE(AreClose(context.Run(plan), context.Wanted(), 0.25, 0)) << plan.kernel;
}

TEST(HalfPrecisionTest, SmallTermsSurviveALargeBias) {
  LayerCall context({"", "", {1, 128, 2, 7}, {36, 128, 1, 1}}, false, "none", kF16);
  context.Change(0, [](const Coordinate&, double) { return 0.05; });
  context.Change(1, [](const Coordinate&, double) { return 1.0 / 128; });
  context.Change(2, [](const Coordinate&, double) { return 1; });
  EXPECT_TRUE(AreClose(context.Run(context.Plan()), context.Wanted(), 3e-3, 0));
}

TEST(WinogradTest, TheBatchDoesNotChooseTheTiles) {
  const auto kernel = [](int64_t batch) {
    return LayerCall({"", "", {batch, 64, 7, 7}, {64, 64, 3, 3}, {{"pads", Ints(4, 1)}}}, false)
        .Plan()
        .kernel;
  };
  EXPECT_EQ(kernel(1), kernel(8));
}

TEST(EpilogueTest, AGateClosesOnMinusInfinity) {
  using enum gemm::Activation;
  for (const gemm::Activation gate : {kSilu, kHardSwish, kGelu})
    EXPECT_EQ(gemm::Activate({.activation = gate}, -kInf), 0);
}

struct Flaw {
  const char* name;
  int input;
  std::function<double(const Coordinate&, double)> change;
  const char* activation = "none";
};

std::vector<Flaw> Flaws(const Shape& x) {
  const auto spike = [x](double value) {
    return [x, value](const Coordinate& at, double old) {
      return at == Coordinate{0, 1, x[2] / 2, x[3] / 2} ? value : old;
    };
  };
  const auto first_is = [](double value) {
    return [value](const Coordinate& at, double old) { return at == Coordinate{} ? value : old; };
  };
  return {{"NaN", 0, spike(kNan), "relu"},
          {"Infinity", 0, spike(kInf)},
          {"GatedInfinity", 0, spike(kInf), "silu"},
          {"Huge", 0, spike(1e30)},
          {"InfiniteWeight", 1, first_is(kInf), "clip"},
          {"NanWeight", 1, first_is(kNan)},
          {"NanBias", 2, first_is(kNan)},
          {"BlankSide", 0, [](const Coordinate& at, double old) { return at[3] < 6 ? 0 : old; },
           "leaky_relu"}};
}

TEST_P(StrategyTest, AFlawReachesOnlyTheOutputsThatSeeIt) {
  for (const Flaw& flaw : Flaws(GetParam().x)) {
    LayerCall context(GetParam(), false, flaw.activation);
    context.Change(flaw.input, flaw.change);
    const std::vector<double> wanted = context.Wanted();
    const CpuPlan plan = context.Plan();
    // Next to a huge value, Winograd errs by 1e-6 of it times the other weights.
    EXPECT_TRUE(AreClose(context.Run(plan), wanted, context.Tolerance(), 0.05))
        << flaw.name << " in " << plan.kernel;
  }
}

// The sums are 0, and a few of their terms overflow.
TEST_P(StrategyTest, OnlyTheResultCanOverflow) {
  const Shape& filter = GetParam().weights;
  LayerCall context(GetParam(), false, "none");
  context.Change(0, [](const Coordinate&, double) { return 0x1p127; });
  context.Change(1, [&](const Coordinate& at, double) {
    const int64_t along = filter[1] > 1 ? at[1] : at[3];
    return along == 0 ? 4 : along == 1 ? -4 : 0;
  });
  const std::vector<double> wanted = context.Wanted();
  const CpuPlan plan = context.Plan();
  EXPECT_TRUE(AreClose(context.Run(plan), wanted, 1e-6, 0)) << plan.kernel;
}

TEST_P(StrategyTest, PacksWeightsOnce) {
  const LayerCall context(GetParam(), false);
  WeightStore store;
  int charges = 0;
  const Weights weights(&store, [&](int64_t, Weights::Need) -> StatusOr<std::shared_ptr<void>> {
    ++charges;
    return std::shared_ptr<void>();
  });
  const CpuPlan first = context.Plan(weights);
  const CpuPlan second = context.Plan(weights);
  EXPECT_EQ(charges, 1);
  EXPECT_EQ(context.Run(first), context.Run(second));
}

TEST_P(StrategyTest, RunsWhenTheQuotaIsSpent) {
  const LayerCall context(GetParam(), false);
  EXPECT_TRUE(AreClose(context.Run(context.Plan(SpentQuota())), context.Run(context.Plan()),
                       context.Tolerance(), 0));
}

INSTANTIATE_TEST_SUITE_P(, StrategyTest, testing::ValuesIn(Layers()),
                         [](const auto& instance) { return instance.param.name; });

// Without its strategy, each of these would still be right, by the reference.
TEST(OtherStrategiesTest, AreChosen) {
  SKIP_UNLESS_OK(Backend("simd").Available());
  const struct {
    const char* op;
    Attributes attributes;
    TensorInfo x;
    TensorInfo weights;
    const char* strategy;
  } cases[] = {{"conv_transpose",
                {{"strides", Ints{2, 2}}},
                Dense(kF32, {1, 8, 5, 5}),
                Dense(kF32, {8, 8, 3, 3}),
                "/phases"},
               {"conv_transpose",
                {{"groups", 8}},
                Dense(kF32, {1, 8, 5, 5}),
                Dense(kF32, {8, 1, 3, 3}),
                "/depthwise"},
               {"matmul", {}, Dense(kF32, {5, 8}), Dense(kF32, {8, 9}), "/panels"},
               {"matmul", {}, Dense(kF64, {5, 8}), Dense(kI8, {8, 9}), "/wide"}};
  for (const auto& c : cases) {
    const GuardedTensor y(InferAll(c.op, c.attributes, {c.x, c.weights})->front());
    const std::string kernel =
        Backend("simd")
            .RunInto(c.op, c.attributes, {GuardedTensor(c.x), GuardedTensor(c.weights)}, {y})
            .value();
    EXPECT_TRUE(kernel.ends_with(c.strategy)) << kernel;
  }
}

// A long sum of equal terms would stop growing if it were made in f16 in one go.
TEST(HalfPrecisionTest, LongSumsDoNotDrift) {
  SKIP_UNLESS_OK(Backend("simd").Available());
  for (const int64_t terms : {100, 1000, 5000, 40000}) {
    const GuardedTensor a(Dense(kF16, {2, terms}), Floats(2 * terms, 0.1));
    const GuardedTensor b(Dense(kF16, {terms, 3}), Floats(3 * terms, 1));
    const GuardedTensors y =
        Backend("simd").RunAll("matmul", {{"precision", "f16"}}, {a, b.AsConstant()});
    EXPECT_TRUE(AreClose(y[0].Values(), Floats(6, 0.1 * terms), 0, 0.02)) << terms;
  }
}

class GemmTileTest : public BackendTest {};

// Every size of tile, with depths on both sides of a vector, and tensors that end at a guard page.
TEST_P(GemmTileTest, MatchesTheReferenceExactly) {
  Random random(1);
  const auto small = [&](DType dtype, const Shape& shape) {
    Floats values(Dense(dtype, shape).num_elements());
    for (double& value : values) value = static_cast<double>(random.Int(-3, 3));
    return GuardedTensor(Dense(dtype, shape), values);
  };
  const bool is_half = backend().isa().Has(Isa::kNeonFp16);
  const DType dtype = is_half ? kF16 : kF32;
  for (int64_t m = 1; m <= 8; ++m) {
    for (const int64_t n : {3, 4, 8, 12, 16, 21, 24, 32, 48, 64, 67}) {
      const auto k = random.Pick<int64_t>({1, 3, 4, 7, 8, 9, 16, 19, 131, 400});
      const GuardedTensors inputs = {small(dtype, {m, k}), small(dtype, {k, n}).AsConstant(),
                                     small(dtype, {n}), small(dtype, {m, n})};
      const Attributes attributes = {
          {"precision", "f16"}, {"activation", "clip"}, {"min", -20}, {"max", 30}};
      ASSERT_EQ(backend().RunAll("matmul", attributes, inputs)[0].Values(),
                Backend("reference").RunAll("matmul", attributes, inputs)[0].Values())
          << m << " x " << k << " x " << n;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, GemmTileTest, testing::ValuesIn(VectorBackendNames()),
                         [](const auto& instance) { return instance.param; });

// This is too large for the reference, so the plain product stands in for it.
TEST(WinogradTest, TakesLargeImagesInRounds) {
  SKIP_UNLESS_OK(Backend("simd").Available());
  const LayerCall context({.x = {1, 130, 62, 62}, .weights = {16, 130, 3, 3}}, false);
  const CpuPlan plan = context.Plan();
  EXPECT_GT(plan.loops.size(), 2);
  EXPECT_TRUE(
      AreClose(context.Run(plan), context.Run(context.Plan(SpentQuota())), context.Tolerance(), 0));
}

}  // namespace
}  // namespace tensord
