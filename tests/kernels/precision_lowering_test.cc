// Which nodes of a graph go to f16 when its layers allow that.
#include "compiler/passes/precision_lowering.h"

#include "gemm_support.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

using enum DType;
using Names = std::vector<std::string>;

class PrecisionLoweringTest : public testing::Test {
 protected:
  int Op(const char* op, const std::vector<int>& inputs, const Attributes& attributes = {}) {
    return builder_.AddOne(op, attributes, inputs).value();
  }

  int Conv(int x, double weight, const char* precision = "f16") {
    const int weights =
        builder_.AddNumbers(kF32, {2, 2, 1, 1}, {weight, 0, 0, -weight / 2}).value();
    return Op("conv", {x, weights}, {{"precision", precision}});
  }

  // Each node's operator, and the type of its result.
  Names Lowered(int output) {
    builder_.SetOutputs({output}, {builder_.info(output)});
    LowerPrecision(builder_);
    Names names;
    for (const Node* node : builder_.nodes())
      names.push_back(node->op->description.name + " " +
                      DTypeName(builder_.info(node->outputs[0]).dtype()));
    return names;
  }

  GraphBuilder builder_{IsaSet::Detect()};
  const int x_ = builder_.AddInput(Dense(kF32, {1, 2, 4, 4}));
};

TEST_F(PrecisionLoweringTest, KeepsValuesInHalfBetweenLayers) {
  const int first = Conv(x_, 1);
  const int sum = Op("add", {first, Op("sigmoid", {Conv(x_, 2)})});
  const int pooled =
      Op("max_pool", {Op("concat", {sum, first}, {{"axis", 2}})}, {{"kernel", Ints{2, 2}}});
  EXPECT_EQ(Lowered(Conv(pooled, 3)),
            (Names{"cast f16", "conv f16", "conv f16", "sigmoid f16", "add f16", "concat f16",
                   "max_pool f16", "conv f16", "cast f32"}));
}

TEST_F(PrecisionLoweringTest, LeavesNormalizationsAndSquaresInFloat) {
  const int y = Conv(x_, 1);
  EXPECT_EQ(
      Lowered(Op("softmax", {Op("layer_norm", {Op("multiply", {y, y})})})),
      (Names{"cast f16", "conv f16", "cast f32", "multiply f32", "layer_norm f32", "softmax f32"}));
}

TEST_F(PrecisionLoweringTest, LeavesLayersWhoseWeightsHalfCannotHold) {
  EXPECT_EQ(Lowered(Conv(Conv(Conv(Conv(x_, 1e5), 1e-6), kNan), 1, "f32")), Names(4, "conv f32"));
}

TEST_F(PrecisionLoweringTest, AddsAMaskInFloat) {
  const int mask = builder_.AddInput(Dense(kF32, {1, 2, 4, 1}));
  const int weights = builder_.AddNumbers(kF32, {4, 1}, {1, 2, 3, 4}).value();
  EXPECT_EQ(Lowered(Op("matmul", {x_, weights, mask}, {{"precision", "f16"}})),
            (Names{"cast f16", "matmul f16", "cast f32", "add f32"}));
}

TEST_F(PrecisionLoweringTest, LeavesLongSumsInFloat) {
  const int row = builder_.AddInput(Dense(kF32, {1, 6000}));
  const int weights = builder_.AddNumbers(kF32, {6000, 1}, Floats(6000, 1)).value();
  EXPECT_EQ(Lowered(Op("matmul", {row, weights}, {{"precision", "f16"}})), Names{"matmul f32"});
}

TEST(WinogradLimitTest, LongerChainsGetSmallerTilesUnlessAPoolAveragesTheirErrors) {
  const auto tile = [](int layers, bool is_pooled) {
    GraphBuilder builder(IsaSet::Detect());
    int x = builder.AddInput(Dense(kF32, {1, 32, 8, 8}));
    const int weights = builder.AddNumbers(kF32, {32, 32, 3, 3}, Floats(9216, 1)).value();
    for (int i = 0; i < layers; ++i)
      x = builder.AddOne("conv", {{"precision", "f16"}, {"pads", Ints(4, 1)}}, {x, weights})
              .value();
    if (is_pooled) x = builder.AddOne("global_average_pool", {}, {x}).value();
    builder.SetOutputs({x}, {builder.info(x)});
    LowerPrecision(builder);
    return builder.nodes()[1]->attribute<int64_t>("winograd_tile");
  };
  EXPECT_EQ(tile(4, false), 16);
  EXPECT_EQ(tile(16, false), 8);
  EXPECT_EQ(tile(60, false), 4);
  EXPECT_EQ(tile(16, true), 16);
}

}  // namespace
}  // namespace tensord
