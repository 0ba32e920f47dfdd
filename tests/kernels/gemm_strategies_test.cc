// Each CPU strategy at sizes that reach it, and how they hold their weights.
#include "gemm_support.h"
#include "kernels/base/geometry.h"
#include "kernels/base/validation.h"
#include "kernels/conv/cpu_plan.h"
#include "kernels/conv/xnnpack.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

using enum DType;
using gemm::Kernels;

struct Layer {
  const char* name;
  const char* strategy;  // Of our own kernels.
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
      {"SmallTiles", "winograd_2x2", {1, 67, 11, 12}, {72, 67, 3, 3}, padded},
      {"LargeTiles", "winograd_4x4", {2, 16, 19, 21}, {24, 16, 3, 3}},
      {"ManyTiles", "winograd_4x4", {1, 17, 55, 58}, {16, 17, 3, 3}, padded},
  };
}

// A call with constant weights and bias, between tensors that lie channels last.
class LayerCall {
 public:
  LayerCall(const Layer& layer, bool has_residual, const char* activation = nullptr) : random_(1) {
    Attributes given = AnyActivation(random_);
    given["activation"] = activation != nullptr ? activation : has_residual ? "clip" : "leaky_relu";
    given.insert(layer.attributes.begin(), layer.attributes.end());
    attributes_ = ResolveAttributes(*FindOperator("conv").value(), given).value();
    inputs_ = {Filled(random_, ChannelsLast(layer.x)),
               Filled(random_, Dense(kF32, layer.weights)).AsConstant(),
               Filled(random_, Dense(kF32, {layer.weights[0]})).AsConstant()};
    output_ = ChannelsLast(
        InferAll("conv", given, {inputs_[0].info(), inputs_[1].info()})->front().shape());
    if (has_residual) inputs_.push_back(Filled(random_, output_));
  }

  // Replaces each value of an input by change(its coordinate, it).
  void Change(int input, const std::function<double(const Coordinate&, double)>& change) {
    const GuardedTensor tensor(inputs_[input].info());
    std::vector<double> values = inputs_[input].Values();
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = change(Unravel(static_cast<int64_t>(i), tensor.info().shape()), values[i]);
    tensor.Write(FromDoubles(kF32, values));
    inputs_[input] = input == 0 ? tensor : tensor.AsConstant();
  }

  CpuPlan Plan(Kernels kernels, const Weights& weights = {}) const {
    std::vector<TensorInfo> infos;
    std::vector<OpContext::Source> sources;
    for (const GuardedTensor& input : inputs_) {
      infos.push_back(input.info());
      sources.push_back({input.constant().get(), input.constant() != nullptr});
    }
    return gemm::PlanConvCpu({attributes_, infos, {&output_, 1}, sources, weights},
                             IsaSet::Detect(), false, kernels);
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
    const CpuPlan own = context.Plan(Kernels::kOwn);
    EXPECT_TRUE(own.kernel.ends_with(std::string("/") + GetParam().strategy)) << own.kernel;
    EXPECT_TRUE(AreClose(context.Run(own), context.Wanted(), context.Tolerance(), 0));
  }
}

TEST_P(StrategyTest, XnnpackMatchesTheReference) {
  SKIP_UNLESS_OK(gemm::HasXnnpack()
                     ? Status()
                     : Status(StatusCode::kUnavailable, "this build has no XNNPACK"));
  for (const bool has_residual : {false, true}) {
    const LayerCall context(GetParam(), has_residual);
    const CpuPlan other = context.Plan(Kernels::kXnnpack);
    const std::string_view name = GetParam().name;
    EXPECT_EQ(other.kernel.ends_with("/xnnpack"), name != "LongSums" && name != "WideDepthwise");
    EXPECT_TRUE(AreClose(context.Run(other), context.Wanted(), context.Tolerance(), 0))
        << other.kernel;
  }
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
    for (const Kernels kernels : {Kernels::kOwn, Kernels::kXnnpack}) {
      const CpuPlan plan = context.Plan(kernels);
      // Next to a huge value, Winograd errs by 1e-6 of it times the other weights.
      EXPECT_TRUE(AreClose(context.Run(plan), wanted, context.Tolerance(), 0.05))
          << flaw.name << " in " << plan.kernel;
    }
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
  for (const Kernels kernels : {Kernels::kOwn, Kernels::kXnnpack}) {
    const CpuPlan plan = context.Plan(kernels);
    EXPECT_TRUE(AreClose(context.Run(plan), wanted, 1e-6, 0)) << plan.kernel;
  }
}

TEST_P(StrategyTest, PacksWeightsOnce) {
  const LayerCall context(GetParam(), false);
  for (const Kernels kernels : {Kernels::kOwn, Kernels::kXnnpack}) {
    WeightStore store;
    int charges = 0;
    const Weights weights(&store, [&](int64_t, Weights::Need) -> StatusOr<std::shared_ptr<void>> {
      ++charges;
      return std::shared_ptr<void>();
    });
    const CpuPlan first = context.Plan(kernels, weights);
    const CpuPlan second = context.Plan(kernels, weights);
    EXPECT_EQ(charges, 1);
    EXPECT_EQ(context.Run(first), context.Run(second));
  }
}

TEST_P(StrategyTest, RunsWhenTheQuotaIsSpent) {
  const LayerCall context(GetParam(), false);
  EXPECT_TRUE(AreClose(context.Run(context.Plan(Kernels::kFastest, SpentQuota())),
                       context.Run(context.Plan(Kernels::kOwn)), context.Tolerance(), 0));
}

// The planner that the daemon uses takes each of our strategies where it should, and XNNPACK's
// products on the CPUs where they are faster.
TEST_P(StrategyTest, IsTheDefault) {
  bool prefers_xnnpack = gemm::HasXnnpack();
#if defined(__x86_64__)
  prefers_xnnpack = prefers_xnnpack && __builtin_cpu_supports("avx512f") != 0;
#endif
  const std::string_view own = GetParam().strategy;
  const bool is_product = own != "depthwise" && !own.starts_with("winograd") &&
                          GetParam().name != std::string_view("LongSums");
  const std::string kernel = LayerCall(GetParam(), false).Plan(Kernels::kFastest).kernel;
  EXPECT_EQ(kernel.substr(kernel.rfind('/') + 1), is_product && prefers_xnnpack ? "xnnpack" : own);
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

// This is too large for the reference, so the plain product stands in for it.
TEST(WinogradTest, TakesLargeImagesInRounds) {
  SKIP_UNLESS_OK(Backend("simd").Available());
  const LayerCall context({.x = {1, 130, 62, 62}, .weights = {16, 130, 3, 3}}, false);
  const CpuPlan plan = context.Plan(Kernels::kOwn);
  EXPECT_GT(plan.loops.size(), 2);
  EXPECT_TRUE(AreClose(context.Run(plan), context.Run(context.Plan(Kernels::kOwn, SpentQuota())),
                       context.Tolerance(), 0));
}

}  // namespace
}  // namespace tensord
