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
      {"PartialSumsOverflow",
       {{{3}, {0x1p127, 0x1p127, -0x1p127}}, {{3, 2}, {1, 4, 1, -4, 1, 0}}},
       {{2}, {0x1p127, 0}}},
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

TEST_P(MatMulTest, OnlyTheResultCanOverflow) {
  for (const auto& [dtype, large] : {std::pair{kF16, 0x1p15}, {kBF16, 0x1p127}, {kF32, 0x1p127}}) {
    for (const int64_t terms : {int64_t{9}, Scaled(20'000) | 1}) {
      // The first half of each row is large, and the second takes it back.
      std::vector<double> a(4 * terms);
      for (size_t i = 0; i < a.size(); ++i)
        a[i] = 2 * (static_cast<int64_t>(i) % terms) < terms ? large : -large;
      const GuardedTensor ones(Dense(dtype, {terms, 3}), std::vector<double>(3 * terms, 1));
      for (const GuardedTensor& b : {ones, ones.AsConstant()}) {
        const GuardedTensors y = backend().RunAll("matmul", {}, {{Dense(dtype, {4, terms}), a}, b});
        EXPECT_EQ(y[0].Values(), std::vector<double>(12, large)) << DTypeName(dtype) << terms;
      }
    }
  }
}

TEST_P(MatMulTest, TakesOtherTypesAsNumPy) {
  struct Case {
    DType a;
    std::vector<double> row;
    DType b;
    std::vector<double> column;
    DType y;
    double wanted;
  };
  const Case cases[] = {{kU8, {200, 100}, kU8, {1, 1}, kU8, 44},
                        {kU8, {200, 100}, kI8, {1, -3}, kI16, -100},
                        {kI32, {0x1p24 + 1, 2}, kI32, {3, 1}, kI32, 0x3p24 + 5},
                        {kI64, {0x1p40, 1}, kU32, {0x1p10, 1}, kI64, 0x1p50 + 1},
                        {kBool, {1, 1}, kBool, {1, 1}, kBool, 1},
                        {kBool, {1, 0}, kBool, {0, 1}, kBool, 0},
                        {kBool, {1, 1}, kI8, {3, 4}, kI8, 7},
                        {kU8, {255, 1}, kF32, {0.5, 1}, kF32, 128.5},
                        {kF16, {2, 1}, kF32, {0x1p20, 1}, kF32, 0x1p21 + 1},
                        {kF64, {1e300, 1}, kF64, {2, 1}, kF64, 2e300},
                        {kI32, {0x1p30, 1}, kF32, {1, 0.5}, kF64, 0x1p30 + 0.5}};
  for (const Case& c : cases) {
    const GuardedTensor y =
        backend().RunAll("matmul", {}, {{Dense(c.a, {2}), c.row}, {Dense(c.b, {2}), c.column}})[0];
    EXPECT_EQ(y.info().dtype(), c.y);
    EXPECT_EQ(y.Values()[0], c.wanted) << DTypeName(c.a) << " by " << DTypeName(c.b);
  }
}

TEST_P(MatMulTest, OtherTypesMatchTheReference) {
  Random random(3);
  const std::vector<DType> types = {kF32, kF16, kF64, kI8,  kU8,  kI16,
                                    kU16, kI32, kU32, kI64, kU64, kBool};
  for (int i = 0; i < Scaled(backend().is_opencl() ? 40 : 150); ++i) {
    const int64_t k = i == 0 ? Scaled(17'000) : random.Pick<int64_t>({0, 1, 5, 64, 70});
    const auto extent = [&] { return random.Pick<int64_t>({1, 3, 4, 17, k > 5 ? 9 : 67}); };
    const DType first = i == 0 ? kI32 : random.Pick(types);
    const DType second = i == 0 || random.Chance(0.4) ? first : random.Pick(types);
    GuardedTensors inputs = {AnyOperand(random, first, {random.Int(1, 2), extent(), k}),
                             AnyOperand(random, second, {k, extent()})};
    const TensorInfo y = InferAll("matmul", {}, {inputs[0].info(), inputs[1].info()})->front();
    for (int64_t addends = random.Int(0, 2); addends > 0; --addends)
      inputs.push_back(AnyOperand(random, y.dtype(), AnyBroadcast(random, y.shape())));
    const Comparison result = RunBothAll(random, "matmul", {}, inputs)[0];
    if (IsFloat(y.dtype())) {
      // Integers of up to 16 bits meet floats of a few units in f32.
      ASSERT_TRUE(AreClose(result, y.dtype() == kF64 ? 1e-3 : 0.5,
                           std::ldexp(1024, -std::max(FractionBits(y.dtype()), 19))));
    } else {
      ASSERT_TRUE(result.got == result.wanted) << result.trace;
    }
  }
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
  const TensorInfo bytes = Dense(kU8, {2, 2});
  EXPECT_TRUE(Fails(InferAll("matmul", {{"activation", "relu"}}, {bytes, bytes}), "an activation"));
  EXPECT_TRUE(
      Fails(InferAll("matmul", {}, {bytes, bytes, Dense(kF32, {2})}), "of the product, u8"));
  EXPECT_TRUE(Fails(InferAll("matmul", {}, {bytes, Dense(kComplex64, {2})}), "complex64"));
}

}  // namespace
}  // namespace tensord
