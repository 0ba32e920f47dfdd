// The operators on 8-bit levels, with every kernel that this machine can run.
#include "gemm_support.h"

namespace tensord {
namespace {

using enum DType;

GuardedTensor TensorOf(DType dtype, const Shape& shape, const Floats& values) {
  return {Dense(dtype, shape), values};
}

DType AnyByte(Random& random) { return random.Chance(0.5) ? kI8 : kU8; }

int64_t AnyLevel(Random& random, DType dtype) { return LowestOf(dtype) + random.Int(0, 255); }

class QuantizedTest : public BackendTest {
 protected:
  std::vector<double> Run(const char* op, const Attributes& attributes,
                          const GuardedTensors& inputs) const {
    return backend().RunAll(op, attributes, inputs)[0].Values();
  }

  // Adds random attributes for a result of `dtype`.
  static void AddLevels(Random& random, DType dtype, Attributes& attributes) {
    attributes["dtype"] = DTypeName(dtype);
    if (SizeOf(dtype) > 1) return;
    attributes["zero_point"] = AnyLevel(random, dtype);
    if (random.Chance(0.3)) attributes["min"] = LowestOf(dtype) + 40;
    if (random.Chance(0.3)) attributes["max"] = LowestOf(dtype) + 200;
  }

  // `terms` and `channels` are those of each sum, and of the output.
  void CheckProduct(Random& random, const char* op, Attributes attributes, const Shape& x_shape,
                    const Shape& weights_shape, int64_t terms, int64_t channels) {
    const DType x = AnyByte(random);
    const DType weights = AnyByte(random);
    const bool are_constant = random.Chance(0.7);
    const auto parameter = [&](DType dtype, bool varies, const std::function<double()>& draw) {
      Floats values(varies ? channels : 1);
      std::ranges::generate(values, draw);
      const GuardedTensor tensor(Dense(dtype, varies ? Shape{channels} : Shape{}), values);
      return are_constant || random.Chance(0.5) ? tensor.AsConstant() : tensor;
    };
    const bool is_symmetric = random.Chance(0.6);
    GuardedTensor filters = AnyOperand(random, weights, weights_shape);
    if (are_constant) {
      // Symmetric weights usually leave out the lowest value, and have a kernel of their own then.
      Floats values = filters.Values();
      if (is_symmetric) std::ranges::replace(values, LowestOf(weights), LowestOf(weights) + 1);
      // So do weights of 7 bits.
      const double middle = LowestOf(weights) + 128;
      if (random.Chance(0.4)) {
        for (double& value : values) value = middle + std::trunc((value - middle) / 2);
      }
      filters = GuardedTensor(Dense(weights, weights_shape), values).AsConstant();
    }
    // The kernels read a constant where it is, as they do a temporary.
    GuardedTensors inputs = {AnyOperand(random, x, x_shape), filters,
                             parameter(x, false, [&] { return AnyLevel(random, x); }),
                             parameter(weights, random.Chance(0.5), [&] {
                               return is_symmetric || random.Chance(0.1)
                                          ? LowestOf(weights) + (is_symmetric ? 128 : 0)
                                          : AnyLevel(random, weights);
                             })};
    const auto result = random.Pick<DType>({kI32, kI32, kF32, kI8, kI8, kU8});
    AddLevels(random, result, attributes);
    // Most results are then within the levels. With the larger factor, few are.
    const double scale = random.Pick<double>({1, 1, 1, 1e4}) / (150 * std::sqrt(terms + 1));
    if (result != kI32) {
      inputs.push_back(
          parameter(kF32, random.Chance(0.7), [&] { return scale * random.Int(50, 150) / 100; }));
      const bool is_whole = random.Chance(0.6);
      inputs.push_back(
          parameter(kF32, true, [&] { return is_whole ? 0 : random.Int(-300, 300) / 7.0; }));
    }
    if (!InferAll(op, attributes,
                  {inputs[0].info(), inputs[1].info(), inputs[2].info(), inputs[3].info()})
             .ok())
      return;  // The kernel is too large for the image.
    const Comparison both = RunBothAll(random, op, attributes, inputs)[0];
    ASSERT_TRUE(AreClose(both,
                         result == kI32   ? 0
                         : result == kF32 ? 1e-4
                                          : 1,
                         result == kF32 ? 1e-6 : 0));
    ++checked_;
    if (SizeOf(result) > 1) return;
    for (size_t i = 0; i < both.got.size(); ++i)
      differing_ += both.got[i] != both.wanted[i] ? 1 : 0;
    levels_ += std::ssize(both.got);
  }

  // Only a result that is very near a tie may round the other way.
  void ExpectMostlyEqual() const {
    EXPECT_GT(checked_, 0);
    EXPECT_LE(differing_, levels_ / 1000 + 1);
  }

  int64_t checked_ = 0;
  int64_t levels_ = 0;
  int64_t differing_ = 0;
};

TEST_P(QuantizedTest, GivesKnownValues) {
  const GuardedTensors conv = {TensorOf(kU8, {1, 1, 3}, {11, 12, 13}),
                               TensorOf(kI8, {1, 1, 2}, {9, 0}), TensorOf(kU8, {}, {10}),
                               TensorOf(kI8, {}, {-1})};
  EXPECT_EQ(Run("quantized_conv", {{"pads", Ints{1, 1}}}, conv), (Floats{1, 12, 23, 30}));
  GuardedTensors scaled = conv;
  scaled.insert(scaled.end(), {TensorOf(kF32, {}, {0.5}), TensorOf(kF32, {}, {0.25})});
  EXPECT_EQ(Run("quantized_conv", {{"dtype", "f32"}}, scaled), (Floats{6.25, 11.75}));
  const Attributes to_levels = {{"dtype", "i8"}, {"zero_point", -9}, {"max", 1}};
  EXPECT_EQ(Run("quantized_conv", to_levels, scaled), (Floats{-3, 1}));

  Floats reversed(256);
  for (int i = 0; i < 256; ++i) reversed[i] = 255 - i;
  scaled.push_back(TensorOf(kU8, {256}, reversed));
  EXPECT_EQ(Run("quantized_conv", to_levels, scaled), (Floats{2, 254}));
  EXPECT_EQ(Run("lookup", {}, {TensorOf(kI8, {3}, {0, 127, -1}), scaled.back()}),
            (Floats{255, 128, 0}));

  const GuardedTensors pair = {TensorOf(kU8, {3}, {0, 10, 255}), TensorOf(kI8, {}, {5})};
  EXPECT_EQ(
      Run("quantized_add", {{"factors", Floats{1, -0.4}}, {"zero_points", Ints{10, 1}}}, pair),
      (Floats{-12, -2, 127}));
  EXPECT_EQ(
      Run("quantized_multiply",
          {{"factors", 0.1}, {"zero_points", Ints{10, 1}}, {"dtype", "u8"}, {"zero_point", 2}},
          pair),
      (Floats{0, 2, 100}));
}

TEST_P(QuantizedTest, SumsOfExtremesAreExact) {
  for (const auto& [dtype, value] : {std::pair{kU8, 255.0},
                                     {kI8, -128.0},
                                     {kI8, -127.0},
                                     {kI8, 127.0},
                                     {kI8, 64.0},
                                     {kI8, -64.0},
                                     {kI8, 65.0}}) {
    const GuardedTensor zero = TensorOf(dtype, {}, {0}).AsConstant();
    const GuardedTensor a = TensorOf(dtype, {7, 1001},
                                     Floats(7007, value == -127          ? -128
                                                  : std::abs(value) < 99 ? 127
                                                                         : value));
    const GuardedTensor b = TensorOf(dtype, {1001, 2}, Floats(2002, value)).AsConstant();
    EXPECT_EQ(Run("quantized_matmul", {}, {a, b, zero, zero}),
              Floats(14, 1001 * a.Values()[0] * value));
  }
}

TEST_P(QuantizedTest, EveryTileMatchesTheReference) {
  Random random(1);
  for (int64_t m = 1; m <= (backend().is_opencl() ? 1 : 7); ++m) {
    for (const int64_t n : {3, 8, 12, 16, 24, 33, 48, 64, 83}) {
      const auto k = random.Pick<int64_t>({1, 4, 7, 8, 12, 16, 21, 40});
      CheckProduct(random, "quantized_matmul", {}, {m, k}, {k, n}, k, n);
    }
  }
  CheckProduct(random, "quantized_matmul", {}, {3, 1700}, {1700, 17}, 1700, 17);
  CheckProduct(random, "quantized_matmul", {}, {700, 5}, {5, 9}, 5, 9);
  ExpectMostlyEqual();
}

TEST_P(QuantizedTest, BatchesOfMatricesMatchTheReference) {
  Random random(2);
  for (int64_t i = 0; i < Scaled(60); ++i) {
    const auto k = random.Pick<int64_t>({0, 5, 16, 23});
    const int64_t n = random.Int(1, 20);
    const Shape batch = {random.Int(1, 3), random.Int(1, 3)};
    Shape a = AnyBroadcast(random, batch);
    Shape b = AnyBroadcast(random, batch);
    a.insert(a.end(), {random.Int(0, 9), k});
    b.insert(b.end(), {k, n});
    const bool is_vector = random.Chance(0.1);
    CheckProduct(random, "quantized_matmul", {}, random.Chance(0.1) ? Shape{k} : a,
                 is_vector ? Shape{k} : b, k, is_vector ? 1 : n);
  }
  ExpectMostlyEqual();
}

TEST_P(QuantizedTest, ConvolutionsMatchTheReference) {
  Random random(3);
  for (int64_t i = 0; i < Scaled(backend().is_opencl() ? 80 : 300); ++i) {
    const bool depthwise = random.Chance(0.4);
    const auto groups = random.Pick<int64_t>(depthwise ? Ints{2, 16, 24, 37} : Ints{1, 1, 1, 2, 3});
    const auto in = depthwise ? 1 : random.Pick<int64_t>({1, 3, 4, 13, 35});
    const auto out = depthwise ? 1 : random.Pick<int64_t>({1, 5, 8, 16, 19});
    Shape x = {random.Pick<int64_t>({0, 1, 1, 1, 1, 1, 2, 2}), groups * in};
    Shape weights = {groups * out, in};
    const int64_t usual = random.Pick<int64_t>({0, 0, 1, 3});  // A square kernel, if not 0.
    Ints strides;
    Ints dilations;
    Ints pads;
    int64_t terms = in;
    for (int axes = random.Chance(0.2) ? 1 : 2; axes > 0; --axes) {
      x.push_back(random.Int(1, axes == 1 ? 12 : 5));
      weights.push_back(usual > 0 ? usual : random.Pick<int64_t>({1, 2, 3, 5}));
      terms *= weights.back();
      strides.push_back(usual == 1 ? 1 : random.Pick<int64_t>({1, 1, 2, 3}));
      dilations.push_back(usual > 0 ? 1 : random.Pick<int64_t>({1, 1, 2, 3}));
      for (int side = 0; side < 2; ++side)
        pads.push_back(usual == 1 ? 0 : random.Pick<int64_t>({0, 1, 1, 2, 6}));
    }
    CheckProduct(
        random, "quantized_conv",
        {{"groups", groups}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}}, x,
        weights, terms, groups * out);
  }
  // Lines and channels that take several windows.
  const Attributes depthwise = {{"groups", 17}, {"pads", Ints{1, 1}}};
  CheckProduct(random, "quantized_conv", depthwise, {1, 17, 700}, {17, 1, 3}, 3, 17);
  CheckProduct(random, "quantized_conv", {{"groups", 2100}}, {1, 2100, 4}, {2100, 1, 3}, 3, 2100);
  CheckProduct(random, "quantized_conv", {{"pads", Ints(4, 1)}}, {1, 200, 3, 3}, {5, 200, 3, 3},
               1800, 5);
  ExpectMostlyEqual();
}

TEST_P(QuantizedTest, LookupsMatchTheReference) {
  Random random(4);
  for (int64_t i = 0; i < Scaled(60); ++i) {
    const Shape shape = random.AnyShape(20'000);
    const bool varies = !shape.empty() && random.Chance(0.3);
    const int64_t axis = varies ? random.Int(0, std::ssize(shape) - 1) : 0;
    if (varies && shape[axis] > 100) continue;
    ExpectExact(
        random, "lookup", {{"axis", axis}},
        {AnyOperand(random, AnyByte(random), shape),
         AnyOperand(random, AnyByte(random), varies ? Shape{shape[axis], 256} : Shape{256})});
  }
}

TEST_P(QuantizedTest, SumsAndProductsOfTwoMatchTheReference) {
  Random random(5);
  for (int64_t i = 0; i < Scaled(80); ++i) {
    const Shape shape = random.AnyShape(20'000);
    const GuardedTensors inputs = {
        AnyOperand(random, AnyByte(random), AnyBroadcast(random, shape)),
        AnyOperand(random, AnyByte(random), AnyBroadcast(random, shape))};
    const bool multiplies = random.Chance(0.5);
    Floats factors(multiplies ? 1 : 2);
    const double size = random.Pick<double>({1, 1, 1, 300}) / (multiplies ? 9973 : 97);
    for (double& factor : factors) factor = size * static_cast<double>(random.Int(-100, 100));
    Attributes attributes = {{"factors", factors},
                             {"zero_points", Ints{AnyLevel(random, inputs[0].info().dtype()),
                                                  AnyLevel(random, inputs[1].info().dtype())}}};
    AddLevels(random, AnyByte(random), attributes);
    const char* op = multiplies ? "quantized_multiply" : "quantized_add";
    ASSERT_TRUE(AreClose(RunBothAll(random, op, attributes, inputs)[0], 1, 0));
  }
}

INSTANTIATE_TEST_SUITE_P(, QuantizedTest, testing::ValuesIn([] {
                           std::vector<std::string> names = VectorBackendNames();
                           names.insert(names.end(), {"reference", "opencl"});
                           return names;
                         }()),
                         [](const auto& instance) { return instance.param; });

TEST(QuantizedRulesTest, RefusalsNameTheCause) {
  const TensorInfo matrix = Dense(kI8, {2, 2});
  const TensorInfo level = Dense(kI8, {});
  const TensorInfo real = Dense(kF32, {});
  const Attributes pair = {{"factors", Floats{1, 1}}, {"zero_points", Ints{0, 200}}};
  const struct {
    const char* op;
    Attributes attributes;
    std::vector<TensorInfo> inputs;
    const char* says;
  } cases[] = {
      {"quantized_matmul",
       {},
       {matrix, Dense(kF32, {2, 2}), level, level},
       "input weights is f32[2,2]"},
      {"quantized_matmul",
       {},
       {matrix, Dense(kI8, {3, 2}), level, level},
       "2 columns but b has 3 rows"},
      {"quantized_matmul", {}, {matrix, matrix, Dense(kU8, {}), level}, "x_zero_point is u8[]"},
      {"quantized_matmul",
       {},
       {matrix, matrix, level, Dense(kI8, {3})},
       "one value or the shape [2]"},
      {"quantized_matmul", {}, {matrix, matrix, level, level, real}, "dtype is i32"},
      {"quantized_matmul",
       {{"dtype", "u8"}, {"zero_point", -1}},
       {matrix, matrix, level, level},
       "from 0 to 255"},
      {"quantized_matmul",
       {{"dtype", "i8"}},
       {matrix, matrix, level, level, real, real, matrix},
       "must be [256]"},
      {"lookup", {}, {matrix, Dense(kU8, {3, 256})}, "or [2,256] for axis 1"},
      {"quantized_add", pair, {matrix, matrix}, "a zero point is 200"},
      {"quantized_multiply", pair, {matrix, matrix}, "there are 2 factors"}};
  for (const auto& c : cases) EXPECT_TRUE(Fails(InferAll(c.op, c.attributes, c.inputs), c.says));
}

}  // namespace
}  // namespace tensord
