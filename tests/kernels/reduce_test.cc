#include <cmath>
#include <cstring>
#include <set>

#include "harness.h"

namespace tensord {
namespace {

using enum DType;
using Values = Random::Values;

TensorInfo Quantized(TensorInfo info, double scale, int64_t zero_point) {
  info.SetQuantization(Quantization::PerTensor(scale, zero_point)).OrThrow();
  return info;
}

Attributes RandomAxes(Random& random, int rank) {
  Attributes attributes = {{"keep_dims", random.Chance(0.5)}};
  if (rank == 0 || random.Chance(0.1)) return attributes;
  Ints axes = {random.Int(0, rank - 1)};
  for (int axis = 0; axis < rank && random.Chance(0.4); ++axis) {
    if (axis != axes[0] && random.Chance(0.7)) axes.push_back(axis - rank);
  }
  attributes["axis"] = axes;
  return attributes;
}

// The distance to the next value of a float type.
double Spacing(DType dtype, double x) {
  const int lowest = dtype == kF16 ? -14 : dtype == kF64 ? -1022 : -126;
  return std::ldexp(1, std::max(std::ilogb(x), lowest) - FractionBits(dtype));
}

class ReduceTest : public BackendTest {
 protected:
  // What each output may be off by, before its last rounding, by the documented numerics.
  static std::vector<double> Bounds(const std::string& op, Attributes attributes,
                                    const GuardedTensor& input, const std::vector<double>& wanted) {
    std::vector<double> bounds(wanted.size());
    const auto dtype = attributes.find("dtype");
    const bool wide = dtype != attributes.end() && dtype->second == Attribute("f64");
    const double relative = wide ? 1e-11 : 1e-5;
    const double terms =
        static_cast<double>(input.info().num_values()) / static_cast<double>(wanted.size());
    if (op == "sum" || op == "mean") {
      std::vector<double> magnitudes = input.Values();
      for (double& x : magnitudes) x = IsFloat(input.info().dtype()) ? std::abs(x) : 0;
      attributes.erase("dtype");
      const GuardedTensor absolute(Dense(kF64, input.info().shape(), input.info().channels()),
                                   magnitudes);
      bounds = Backend("reference").Run(op, attributes, absolute).Values();
      for (double& bound : bounds) bound *= relative;
    } else if (op != "min" && op != "max") {
      for (size_t i = 0; i < wanted.size(); ++i)
        bounds[i] = std::abs(wanted[i]) * (relative + (op == "prod" ? terms * 1e-7 : 0));
    }
    return bounds;
  }

  void Check(Random& random, const std::string& op, const Attributes& attributes,
             const GuardedTensor& input) {
    const Comparison result = RunBoth(random, op, attributes, input);
    kernels_.insert(result.kernel);
    const DType dtype = result.info.dtype();
    if (!IsFloat(dtype) && !result.info.quantization()) {
      ASSERT_TRUE(result.got == result.wanted) << result.trace;
      return;
    }
    const std::vector<double> got = ToDoubles(dtype, result.got);
    const std::vector<double> wanted = ToDoubles(dtype, result.wanted);
    const std::vector<double> bounds =
        IsFloat(dtype) ? Bounds(op, attributes, input, wanted) : std::vector<double>(got.size(), 1);
    const bool exact = (op == "min" || op == "max") && IsFloat(input.info().dtype());
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
      const double rounding =
          IsFloat(dtype) && !exact && std::isfinite(wanted[i]) ? Spacing(dtype, wanted[i]) : 0;
      ASSERT_NEAR(got[i], wanted[i], bounds[i] + rounding)
          << "value " << i << " of " << result.trace;
    }
  }

  void CheckRandomCases(const std::vector<std::string>& ops) {
    // On OpenCL each kernel is a slow build, so most types meet only the kernel for short rows.
    const bool all_kernels =
        !backend().is_opencl() || FromEnvironment("TENSORD_TEST_MATRIX", 0) == 1;
    for (const DType dtype : Types()) {
      Random random(static_cast<int>(dtype) + 100 * ops[0].size());
      for (int i = 0; i < Scaled(backend().is_opencl() ? 40 : 120) && !HasFailure(); ++i) {
        const std::string op = random.Pick(ops);
        const bool any_shape = all_kernels || dtype == kF32 || dtype == kU8;
        TensorInfo info =
            any_shape ? Dense(dtype, random.AnyShape(Scaled(i % 20 == 0 ? 700'000 : 30'000)),
                              random.Pick<int64_t>({1, 1, 1, 1, 3}))
                      : Dense(dtype, {random.Int(1, 32)});
        Attributes attributes = RandomAxes(random, info.rank());
        const bool quantized = IsInteger(dtype) && SizeOf(dtype) <= 4 && random.Chance(0.4);
        if (random.Chance(0.5)) {
          attributes["dtype"] =
              DTypeName(IsFloat(dtype) ? random.Pick<DType>({kF32, kF16, kBF16, kF64})
                        : quantized    ? random.Pick<DType>({kI32, kI64, kF32, kF64})
                                       : kAllDTypes[random.Int(0, 11)]);
        }
        if (quantized) Quantize(random, op, info, attributes);
        const bool extreme = op == "min" || op == "max";
        Check(random, op, attributes,
              RandomTensor(random, info,
                           op == "prod" ? Values::kNearOne
                           : extreme    ? Values::kSpecial
                                        : Values::kModerate));
      }
    }
  }

  // With scales that keep most results from saturating.
  static void Quantize(Random& random, const std::string& op, TensorInfo& info,
                       Attributes& attributes) {
    const DType dtype = info.dtype();
    const auto range = static_cast<double>(HighestOf(dtype));
    const double scale = op == "prod" ? 3 / range : random.Pick<double>({0.5, 0.0235, 1});
    info =
        Quantized(info, scale, random.Int(LowestOf(dtype), static_cast<int64_t>(HighestOf(dtype))));
    if (attributes.contains("dtype")) {
      // A double cannot tell 64-bit integers one step apart.
      if (attributes["dtype"] == Attribute("i64")) attributes["dtype"] = "i32";
      if (attributes["dtype"] == Attribute("i32")) attributes["out_zero_point"] = -5;
    } else if (random.Chance(0.6)) {
      attributes["out_scale"] =
          scale * random.Pick<double>({0.7, 3, 100}) * (op == "sum_square" ? scale * range : 1);
      attributes["out_zero_point"] = random.Int(0, 100);
    }
  }

  std::set<std::string> kernels_;
};

TEST_P(ReduceTest, SumsMatchTheReference) { CheckRandomCases({"sum", "mean"}); }
TEST_P(ReduceTest, SquaresMatchTheReference) { CheckRandomCases({"sum_square"}); }
TEST_P(ReduceTest, ProductsMatchTheReference) { CheckRandomCases({"prod"}); }
TEST_P(ReduceTest, ExtremesMatchTheReference) { CheckRandomCases({"min", "max"}); }

TEST_P(ReduceTest, EachStrategyMatchesTheReference) {
  struct Case {
    Shape shape;
    Ints axis;
    const char* cpu;
    const char* opencl;
  };
  const Case cases[] = {
      {{70, 700}, {1}, "along", "long"},
      {{100003}, {0}, "along", "long+merge"},
      {{41, 3001}, {0}, "across", "outer"},
      {{300, 1100}, {0}, "across", "outer+merge"},
      {{40001, 3}, {0}, "interleaved", "outer+merge"},
      {{3001, 7}, {1}, "along", "short"},
      {{3001, 3}, {1}, "packed_across", "short"},
      {{500, 5, 3}, {1}, "across", "short"},
      {{9000, 2, 3}, {0, 2}, "packed_along", "long+merge"},
  };
  Random random(1);
  for (const Case& c : cases) {
    const GuardedTensor input(Dense(kF32, c.shape));
    input.Write(random.Fill(input.info(), Values::kModerate));
    kernels_.clear();
    Check(random, "sum", {{"axis", c.axis}}, input);
    if (GetParam() == "reference" || GetParam() == "opencl_staged") continue;
    if (backend().is_opencl() && !backend().device().value()->limits().has_long) continue;
    EXPECT_TRUE(kernels_.begin()->ends_with(std::string("/sum_f32/") +
                                            (backend().is_opencl() ? c.opencl : c.cpu)))
        << ShapeToString(c.shape) << " ran by " << *kernels_.begin();
  }
}

// Each length from 2 to 40, and a few about the limits of narrow totals, in each position.
TEST_P(ReduceTest, NarrowShapesMatchTheReference) {
  Random random(3);
  std::vector<int64_t> lengths = {63, 64, 65, 127, 128, 129, 255, 256};
  for (int64_t length = 2; length <= 40; ++length) lengths.push_back(length);
  for (const DType dtype : backend().is_opencl() ? std::vector{kU8} : Types()) {
    for (int i = 0; i < Scaled(backend().is_opencl() ? 20 : 80) && !HasFailure(); ++i) {
      const int64_t length = random.Pick(lengths);
      const int64_t many = random.Int(64, 150);
      const Shape shape =
          random.Pick<Shape>({{many, length}, {3, length, many}, {many, length, random.Int(2, 9)}});
      const GuardedTensor input(Dense(dtype, shape));
      input.Write(random.Fill(input.info(), Values::kModerate));
      Attributes attributes = {{"axis", 1}};
      if (IsInteger(dtype) && random.Chance(0.5)) attributes["dtype"] = DTypeName(dtype);
      Check(random, random.Pick<std::string>({"sum", "mean", "sum_square", "max"}), attributes,
            input);
    }
  }
}

// The mean of few terms multiplies by a reciprocal, which must never move a quotient.
TEST_P(ReduceTest, IntegerMeansAreExactAtTheEndsOfTheRange) {
  for (const DType dtype :
       backend().is_opencl() ? std::vector{kU8} : std::vector{kI8, kU8, kI16, kU16}) {
    const auto highest = static_cast<double>(HighestOf(dtype));
    for (int64_t terms = 2; terms <= 130; ++terms) {
      // Column 2 falls one short of a whole quotient.
      const double columns[] = {highest, static_cast<double>(LowestOf(dtype)), highest};
      std::vector<double> values(terms * 3);
      for (size_t i = 0; i < values.size(); ++i) values[i] = columns[i % 3];
      --values[2];
      ASSERT_TRUE(SameValues(BackendTest::Values("mean", {{"axis", 0}, {"dtype", DTypeName(dtype)}},
                                                 {Dense(dtype, {terms, 3}), values}),
                             {highest, columns[1], highest - 1}))
          << terms << " terms of " << DTypeName(dtype);
    }
  }
}

TEST_P(ReduceTest, KnownValues) {
  const auto i8 = [](Shape shape) { return Quantized(Dense(kI8, std::move(shape)), 1, 0); };
  ExpectKnownValues({
      {"NoHalfTotal", "mean", {}, Dense(kF16, {2}), {40000, 40000}, {40000}},
      {"QuantizedSaturates", "sum", {}, i8({2}), {100, 100}, {127}},
      {"QuantizedSaturatesOnce", "sum", {}, i8({3}), {100, 100, -100}, {100}},
      {"QuantizedAxis", "mean", {{"axis", 3}}, i8({1, 2, 1, 2}), {0, 10, 20, 50}, {5, 35}},
      {"TiesToEven",
       "mean",
       {{"axis", 1}},
       i8({3, 6}),
       {9, 0, 0, 0, 0, 0, 15, 0, 0, 0, 0, 0, -15, 0, 0, 0, 0, 0},
       {2, 2, -2}},
      {"Requantizes",
       "max",
       {{"out_scale", 2}, {"out_zero_point", 10}},
       Quantized(Dense(kU8, {2}), 0.5, 100),
       {0, 140},
       {20}},
      {"Dequantizes",
       "sum_square",
       {{"dtype", "f32"}},
       Quantized(Dense(kU8, {2}), 0.5, 100),
       {96, 106},
       {13}},
      {"QuantizedProduct", "prod", {}, Quantized(Dense(kU8, {3}), 0.5, 100), {104, 106, 96}, {76}},
      {"MaxStartsBelowAll", "max", {}, Dense(kF32, {2}), {-kInf, -kInf}, {-kInf}},
      {"MinStartsAboveAll", "min", {}, Dense(kF32, {2}), {kInf, kInf}, {kInf}},
      {"Subnormals", "max", {}, Dense(kF32, {3}), {0, 0x1p-148, 0x1p-149}, {0x1p-148}},
      {"InfinityStays", "sum", {}, Dense(kF32, {3}), {1, kInf, 1}, {kInf}},
      {"InfinitiesCancel", "sum", {}, Dense(kF32, {2}), {-kInf, kInf}, {kNan}},
      {"ZeroTimesInfinity", "prod", {}, Dense(kF32, {3}), {0, 2, kInf}, {kNan}},
      {"SignedZeroProduct", "prod", {}, Dense(kF32, {2}), {0, -2}, {-0.0}},
      {"Wraps", "sum", {{"dtype", "u8"}}, Dense(kU8, {2}), {200, 100}, {44}},
      {"Widens", "sum", {}, Dense(kU8, {2, 2}), {255, 255, 255, 255}, {1020}},
      {"Counts", "sum", {}, Dense(kBool, {3}), {1, 0, 1}, {2}},
      {"MeanOfIntegers", "mean", {}, Dense(kU8, {2}), {1, 2}, {1.5}},
      {"Doubles", "sum", {}, Dense(kF64, {3}), {0x1p52, 1, -0x1p52}, {1}},
      {"GreatestDouble", "max", {}, Dense(kF64, {3}), {-1e300, 0.1, 1e-320}, {0.1}},
      {"ProductOfDoubles",
       "prod",
       {},
       Dense(kF64, {3}),
       {0x1p1000, -0x1p900, 0x3p-1000},
       {-0x3p900}},
      {"MeanTruncates",
       "mean",
       {{"axis", 1}, {"dtype", "i8"}},
       Dense(kI8, {2, 2}),
       {-128, -127, 127, 126},
       {-127, 126}},
      {"MeanOfHugeIntegers",
       "mean",
       {{"dtype", "i64"}},
       Dense(kI64, {3}),
       {-0x1p63, -0x1p63, -0x1p63},
       {-0x1p63}},
      {"SquareOfAHugeInteger",
       "sum_square",
       {{"dtype", "f64"}},
       Dense(kI64, {5}),
       std::vector(5, -0x1p63),
       {5 * 0x1p126}},
      {"MeanOfWordsTruncates",
       "mean",
       {{"axis", 1}, {"dtype", "u32"}},
       Dense(kU32, {1, 3}),
       {4294967295, 4294967295, 4294967294},
       {4294967294}},
      {"ChannelsStayApart", "sum", {}, Dense(kU8, {2}, 3), {1, 2, 3, 10, 20, 30}, {11, 22, 33}},
      {"Complex", "sum", {}, Dense(kComplex64, {2}), {1, 2, 10, 20}, {11, 22}},
      {"NoAxes", "sum_square", {{"axis", Ints{}}}, Dense(kF32, {2}), {2, 3}, {4, 9}},
      {"EmptySum", "sum", {{"axis", 1}}, Dense(kF32, {2, 0}), {}, {0, 0}},
      {"EmptyMean", "mean", {}, Dense(kF32, {0}), {}, {kNan}},
      {"EmptyProduct", "prod", {}, Dense(kF32, {0}), {}, {1}},
      {"EmptyMax", "max", {}, Dense(kF32, {0}), {}, {-kInf}},
      {"EmptyMin", "min", {}, Dense(kU8, {0}), {}, {255}},
      {"EmptyQuantizedSum", "sum", {}, Quantized(Dense(kU8, {0}), 2, 7), {}, {7}},
      {"EmptyOutput", "sum", {{"axis", 1}}, Dense(kF32, {0, 2}), {}, {}},
  });
}

TEST_P(ReduceTest, NanWinsAtEveryPosition) {
  for (const DType dtype : {kF32, kF16}) {
    if (GetParam() == "opencl_staged" && dtype != kF32) continue;
    for (int64_t length = 2; length <= 33; ++length) {
      std::vector<double> values(length * length, 1);
      for (int64_t i = 0; i < length; ++i) values[i * length + i] = kNan;
      const GuardedTensor diagonal(Dense(dtype, {length, length}), values);
      for (const char* op : {"min", "max"}) {
        for (const int axis : {0, 1}) {
          ASSERT_TRUE(SameValues(BackendTest::Values(op, {{"axis", axis}}, diagonal),
                                 std::vector(length, kNan)))
              << op << length;
        }
      }
    }
  }
}

TEST_P(ReduceTest, PaddingIsNeitherReadNorWritten) {
  for (const double padding : {0.0, kNan}) {
    const GuardedTensor memory(Dense(kF32, {7}), {-5, -2, -7, padding, -4, -9, -6});
    const GuardedTensor input(TensorInfo::Strided(kF32, {2, 3}, {16, 4}).value());
    std::memcpy(input.host().data(), memory.host().data(), 28);
    const GuardedTensor output(TensorInfo::Strided(kF32, {2}, {16}).value());
    ASSERT_TRUE(IsOk(backend().Run("max", {{"axis", 1}}, input, output)));
    EXPECT_TRUE(SameValues(output.Values(), {-2, -4}));
    EXPECT_TRUE(output.PaddingIsIntact());
  }
}

TEST_P(ReduceTest, ProductsOfColumnsOverflowOnlyAtTheEnd) {
  constexpr int64_t kColumns = 40;
  for (const int64_t half : {1, 2, 3, 4, 9, 14}) {
    // Each column has `half` terms of one extreme, and then as many of the other.
    std::vector<double> values;
    std::vector<double> wanted;
    for (int64_t row = 0; row < 2 * half; ++row) {
      for (int64_t column = 0; column < kColumns; ++column) {
        const double big = column % 4 == 3 ? 0x1p127 : 0x1p126;
        const double small = column % 4 == 2 ? 0x1p126 : 0x1p-126;
        values.push_back((row < half) == (column % 2 == 0) ? big : small);
        if (row == 0) wanted.push_back(column % 4 == 2 ? kInf : std::pow(big * small, half));
      }
    }
    EXPECT_TRUE(SameValues(
        BackendTest::Values("prod", {{"axis", 0}}, {Dense(kF32, {2 * half, kColumns}), values}),
        wanted))
        << half;
  }
}

TEST_P(ReduceTest, ProductSurvivesLanesThatWouldOverflow) {
  std::vector<double> values(8192);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % 2 == 0 ? 0x1p100 : 0x1p-100;
  EXPECT_TRUE(SameValues(BackendTest::Values("prod", {}, {Dense(kF32, {8192}), values}), {1}));
}

TEST_P(ReduceTest, AnF64SumOfFloatsIsAddedInF64) {
  std::vector<double> values;
  for (int i = 0; i < 100; ++i) values.insert(values.end(), {1e8, 1, -1e8, 1, 1});
  EXPECT_TRUE(SameValues(
      BackendTest::Values("sum", {{"dtype", "f64"}}, {Dense(kF32, {500}), values}), {300}));
}

TEST_P(ReduceTest, OnlyTheResultOfASumCanOverflow) {
  constexpr double kHuge = 0x1p127;
  for (const auto& [terms, outputs] : {std::pair{6, 40}, {200, 40}, {Scaled(100'000) * 2, 3}}) {
    for (const int axis : {0, 1}) {
      // Each output's terms turn negative halfway, and one of them is halved; but not the last's.
      std::vector<double> values(int64_t{terms} * outputs);
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        const int64_t term = axis == 0 ? i / outputs : i % terms;
        const bool last = (axis == 0 ? i % outputs : i / terms) == outputs - 1;
        values[i] = last || term < terms / 2 ? kHuge : term == terms - 1 ? -kHuge / 2 : -kHuge;
      }
      const GuardedTensor x(Dense(kF32, axis == 0 ? Shape{terms, outputs} : Shape{outputs, terms}),
                            values);
      std::vector wanted(outputs, kHuge / 2);
      wanted.back() = kInf;
      EXPECT_TRUE(SameValues(BackendTest::Values("sum", {{"axis", axis}}, x), wanted)) << terms;
      EXPECT_EQ(BackendTest::Values("mean", {{"axis", axis}}, x).back(), kHuge) << terms;
    }
  }
}

TEST_P(ReduceTest, AnyByteButZeroCountsOnce) {
  const GuardedTensor x(Dense(kBool, {4}));
  x.Write({std::byte{2}, std::byte{0}, std::byte{255}, std::byte{1}});
  EXPECT_TRUE(SameValues(BackendTest::Values("sum", {}, x), {3}));
  EXPECT_TRUE(SameValues(BackendTest::Values("argmax", {}, x), {0}));
}

TEST_P(ReduceTest, BitsDoNotDependOnAlignmentOrWindowOrder) {
  Random random(2);
  for (const Shape& shape : {Shape{2, 150'001}, Shape{400, 700}, Shape{90'001, 3}}) {
    const TensorInfo info = Dense(kF32, {Scaled(shape[0]), shape[1]});
    const std::vector<std::byte> values = random.Fill(info, Values::kModerate);
    const Attributes attributes = {{"axis", shape[0] == 2 ? 1 : 0}};
    std::set<std::vector<double>> results;
    for (const int misalignment : {0, 1, 4}) {
      const GuardedTensor input(info, true, misalignment);
      const GuardedTensor output(Infer("sum", attributes, info).value());
      input.Write(values);
      ASSERT_TRUE(IsOk(backend().Run("sum", attributes, input, output, misalignment)));
      results.insert(output.Values());
    }
    EXPECT_EQ(results.size(), 1) << info.ToString();
  }
}

INSTANTIATE_FOR_BACKENDS(ReduceTest);

// Too long for an emulator, and for the reference.
class LargeTest : public BackendTest {
 protected:
  template <typename T>
  static GuardedTensor Filled(const Shape& shape, T value) {
    GuardedTensor tensor(Dense(kDTypeOf<T>, shape));
    std::memcpy(tensor.host().data(), &value, sizeof(T));
    for (int64_t done = sizeof(T), size = tensor.info().total_size(); done < size; done *= 2) {
      std::memcpy(tensor.host().data() + done, tensor.host().data(), std::min(done, size - done));
    }
    return tensor;
  }
};

TEST_P(LargeTest, SumsLoseNoSmallTerms) {
  EXPECT_TRUE(SameValues(Values("sum", {{"axis", 0}}, Filled({4096, 40}, Float16::From(1))),
                         std::vector(40, 4096.0)));
  EXPECT_TRUE(SameValues(Values("mean", {{"axis", 0}}, Filled({20'000'000, 2}, 1.0F)), {1, 1}));
  EXPECT_TRUE(SameValues(Values("mean", {}, Filled({1 << 25}, 1.0F)), {1}));
  for (const double mean : Values("mean", {{"axis", 0}}, Filled({300'000, 40}, 0.1F)))
    ASSERT_NEAR(mean, 0.1, 1e-6);
}

TEST_P(LargeTest, NarrowAccumulatorsDoNotOverflow) {
  for (const int axis : {0, 1}) {
    const Shape shape = axis == 0 ? Shape{70'000, 200} : Shape{200, 70'000};
    const Attributes attributes = {{"axis", axis}, {"dtype", "i64"}};
    const auto all = [](double term) { return std::vector(200, 70'000 * term); };
    EXPECT_TRUE(SameValues(Values("sum", attributes, Filled<uint8_t>(shape, 255)), all(255)));
    EXPECT_TRUE(
        SameValues(Values("sum_square", attributes, Filled<uint8_t>(shape, 255)), all(255 * 255)));
    if (backend().is_opencl()) continue;  // Its accumulators have one width.
    EXPECT_TRUE(SameValues(Values("sum", attributes, Filled<int8_t>(shape, -128)), all(-128)));
    EXPECT_TRUE(SameValues(Values("sum", attributes, Filled<uint16_t>(shape, 65535)), all(65535)));
    EXPECT_TRUE(SameValues(Values("sum_square", attributes, Filled<uint16_t>(shape, 65535)),
                           all(65535.0 * 65535)));
  }
}

TEST_P(LargeTest, OffsetsPassTwoGibibytes) {
  const int64_t count = (int64_t{1} << 31) + 4099;
  if (backend().is_opencl() &&
      backend().device().value()->facts().max_allocation < count + (1 << 20)) {
    GTEST_SKIP() << "skipped: the OpenCL device cannot hold a tensor over 2 GiB";
  }
  const GuardedTensor input(Dense(kU8, {count}));
  input.host().data()[count - 1] = std::byte{200};
  EXPECT_TRUE(SameValues(Values("max", {}, input), {200}));
  EXPECT_TRUE(
      SameValues(Values("argmax", {{"dtype", "i64"}}, input), {static_cast<double>(count - 1)}));
}

INSTANTIATE_TEST_SUITE_P(, LargeTest, testing::Values("simd", "opencl"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace tensord
