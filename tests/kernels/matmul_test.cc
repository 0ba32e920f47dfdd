#include "gemm_support.h"

namespace tensord {
namespace {

using enum DType;

class MatMulTest : public BackendTest {};

TEST_P(MatMulTest, GivesKnownValues) {
  using Operand = std::pair<Shape, std::vector<double>>;
  struct Known {
    const char* name;
    std::vector<Operand> inputs;
    Operand wanted;
  };
  const Operand matrix = {{2, 2}, {1, 2, 3, 4}};
  const Operand vector = {{2}, {10, 1}};
  const Operand stack = {{2, 1, 2}, {1, 2, 3, 4}};
  const Known cases[] = {
      {"Matrices", {matrix, matrix}, {{2, 2}, {7, 10, 15, 22}}},
      {"MatrixByVector", {matrix, vector}, {{2}, {12, 34}}},
      {"VectorByMatrix", {vector, matrix}, {{2}, {13, 24}}},
      {"Vectors", {vector, vector}, {{}, {101}}},
      {"StackByVector", {stack, vector, {{2, 1}, {100, 200}}}, {{2, 1}, {112, 234}}},
      {"VectorByStack", {vector, {{2, 2, 1}, {1, 2, 3, 4}}}, {{2, 1}, {12, 34}}},
      {"Broadcast", {stack, {{2, 1, 2, 1}, {10, 1, 1, 10}}}, {{2, 2, 1, 1}, {12, 34, 21, 43}}},
      {"Addends", {matrix, matrix, vector, {{2, 1}, {100, 200}}}, {{2, 2}, {117, 111, 225, 223}}},
      {"NoTerms", {{{1, 0}, {}}, {{0, 2}, {}}, vector}, {{1, 2}, {10, 1}}},
      {"Special", {{{3, 2}, {kNan, 1, kInf, 1, kInf, -kInf}}, vector}, {{3}, {kNan, kInf, kNan}}},
  };
  for (const Known& known : cases) {
    GuardedTensors inputs;
    for (const auto& [shape, values] : known.inputs)
      inputs.emplace_back(Dense(kF32, shape), values);
    const GuardedTensor output = backend().RunAll("matmul", {}, inputs)[0];
    EXPECT_EQ(output.info().shape(), known.wanted.first) << known.name;
    EXPECT_TRUE(SameValues(output.Values(), known.wanted.second)) << known.name;
  }
}

TEST_P(MatMulTest, MatchesTheReference) {
  Random random(1);
  for (int i = 0; i < Scaled(backend().is_opencl() ? 60 : 500); ++i) {
    const auto k = random.Pick<int64_t>({0, 1, 3, 4, 7, 16, 33, 70});
    Shape batch(random.Pick<int64_t>({0, 0, 1, 2, 3}));
    for (int64_t& extent : batch) extent = random.Int(1, 3);
    Shape a = AnyBroadcast(random, batch);
    Shape b = AnyBroadcast(random, batch);
    a.insert(a.end(), {random.Pick<int64_t>({0, 1, 2, 5, 6, 7, 11, 13, 20}), k});
    b.insert(b.end(), {k, random.Pick<int64_t>({1, 3, 8, 9, 16, 17, 24, 35})});
    if (random.Chance(0.1)) a = {k};
    if (random.Chance(0.1)) b = {k};
    const DType dtype = GetParam() == "opencl_staged"
                            ? kF32
                            : random.Pick<DType>({kF32, kF32, kF32, kF32, kF32, kF16, kBF16});
    GuardedTensors inputs = {AnyOperand(random, dtype, a), AnyOperand(random, dtype, b)};
    const Shape y = InferAll("matmul", {}, {Dense(dtype, a), Dense(dtype, b)})->front().shape();
    for (int64_t addends = random.Int(0, 2); addends > 0; --addends)
      inputs.push_back(AnyOperand(random, dtype, AnyBroadcast(random, y)));
    ASSERT_TRUE(IsCloseSum(RunBothAll(random, "matmul", AnyActivation(random), inputs)[0], k));
  }
}

TEST_P(MatMulTest, SumsLongRows) {
  Random random(2);
  constexpr int64_t kTerms = 40'001;
  const GuardedTensors inputs = {
      Filled(random, Dense(kF32, {2, kTerms})), Filled(random, Dense(kF32, {kTerms, 17})),
      Filled(random, Dense(kF32, {17})), Filled(random, Dense(kF32, {2, 17}))};
  EXPECT_TRUE(
      IsCloseSum(RunBothAll(random, "matmul", {{"activation", "relu"}}, inputs)[0], kTerms));
}

INSTANTIATE_FOR_BACKENDS(MatMulTest);

TEST(MatMulShapeTest, RefusesBadCalls) {
  const std::pair<std::vector<Shape>, const char*> refusals[] = {
      {{{2, 3}, {4, 5}}, "3 columns but b has 4 rows"},
      {{{}, {4}}, "each must have rank 1 or more"},
      {{{2, 1, 3}, {3, 3, 1}}, "must broadcast"},
      {{{2, 3}, {3, 5}, {2}}, "input bias has shape [2]"},
      {{{2, 3}, {3, 5}, {5}, {1, 2, 5}}, "input residual has shape [1,2,5]"},
      {{{1 << 23}, {1 << 23}}, "it may have at most 4194304"},
  };
  for (const auto& [shapes, says] : refusals) {
    std::vector<TensorInfo> inputs;
    for (const Shape& shape : shapes) inputs.push_back(Dense(kF32, shape));
    EXPECT_TRUE(Fails(InferAll("matmul", {}, inputs), says));
  }
}

}  // namespace
}  // namespace tensord
