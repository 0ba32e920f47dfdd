#include <cmath>
#include <numbers>

#include "harness.h"
#include "kernels/elementwise/expr.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

using enum DType;
using Fill = Random::Values;

// 16 ulp is the most that OpenCL allows its erf and pow. A 16-bit result may round the other way.
double Tolerance(DType dtype) {
  return std::ldexp(SizeOf(dtype) == 2 ? 1 : 16, -FractionBits(dtype));
}

class ElementwiseTest : public BackendTest {
 protected:
  // Small groups need programs of their own, which are slow to build, so they skip the wide one.
  bool Serves(DType dtype) const {
    if (GetParam() == "opencl_staged") return SizeOf(expr::LaneOf(dtype)) == 4;
    return dtype != kComplex64;
  }

  static testing::AssertionResult Agrees(const Comparison& result, double absolute = 0) {
    const DType dtype = result.info.dtype();
    if (IsFloat(dtype))
      return AreClose(result, std::max(absolute, dtype == kF16 ? 0x1p-24 : 1e-35),
                      Tolerance(dtype));
    return result.got == result.wanted ? testing::AssertionSuccess()
                                       : testing::AssertionFailure() << result.trace;
  }
};

struct Operand {
  DType dtype;
  std::vector<double> values;
};

struct Known {
  const char* op;
  std::vector<Operand> inputs;
  std::vector<double> wanted;
  Attributes attributes = {};
};

constexpr double kMin32 = -0x1p31;

TEST_P(ElementwiseTest, GivesExactValues) {
  const Operand sevens = {kI32, {7, -7, 7, -7, 5, kMin32}};
  const Operand divisors = {kI32, {2, 2, -2, -2, 0, -1}};
  const Operand left = {kF32, {1, 2, 3, kNan, 0}};
  const Operand right = {kF32, {2, 2, 2, 2, kNan}};
  const Operand p = {kBool, {0, 0, 1, 1}};
  const Operand q = {kBool, {0, 1, 0, 1}};
  const Operand halves = {kF32, {-2.5, -0.5, 0.5, 1.5, 3e9, -kInf, kNan}};
  const Known cases[] = {
      {"add", {{kU8, {200, 1}}, {kU8, {100}}}, {44, 101}},
      {"add", {{kF16, {2048, 65504}}, {kF16, {1, 16}}}, {2048, kInf}},
      {"subtract", {{kU32, {0}}, {kU32, {1}}}, {0x1p32 - 1}},
      {"multiply", {{kI16, {300}}, {kI16, {-300}}}, {-24464}},
      {"divide", {sevens, divisors}, {3.5, -3.5, -3.5, 3.5, kInf, -kMin32}},
      {"divide", {{kU8, {128}}, {kU8, {255}}}, {128.0 / 255}},
      {"divide", {sevens, divisors}, {3, -3, -3, 3, 0, kMin32}, {{"dtype", "i32"}}},
      {"divide", {{kI64, {-0x1p63}}, {kI64, {-1}}}, {-0x1p63}, {{"dtype", "i64"}}},
      {"divide", {{kU64, {0x1p63}}, {kU64, {2}}}, {0x1p62}, {{"dtype", "u64"}}},
      {"divide", {{kF32, {21, 1, 0, -0.0}}, {kF32, {7, 0, 0, 3}}}, {3, kInf, kNan, -0.0}},
      {"mod", {sevens, divisors}, {1, 1, -1, -1, 0, 0}},
      {"fmod", {sevens, divisors}, {1, -1, 1, -1, 0, 0}},
      {"mod", {{kF32, {-5.5, 5.5, 1}}, {kF32, {2, -2, 0}}}, {0.5, -0.5, kNan}},
      {"fmod", {{kF32, {-5.5, 5.5}}, {kF32, {2, -2}}}, {-1.5, 1.5}},
      {"power", {{kI32, {3, 2, -1, 0, 2}}, {kI32, {19, -1, -3, 0, 32}}}, {1162261467, 0, -1, 1, 0}},
      {"power", {{kI32, {3, 9}}, {kF32, {19, 0.5}}}, {1162261467, 3}},
      {"power", {{kF32, {-3, -3, kNan}}, {kI64, {2, 3, 0}}}, {9, -27, 1}},
      {"minimum", {left, right}, {1, 2, 2, kNan, kNan}},
      {"maximum", {left, right}, {2, 2, 3, kNan, kNan}},
      {"prelu", {{kF32, {-4, 4}}, {kF32, {0.25}}}, {-1, 4}},
      {"equal", {left, right}, {0, 1, 0, 0, 0}},
      {"not_equal", {left, right}, {1, 0, 1, 1, 1}},
      {"less", {left, right}, {1, 0, 0, 0, 0}},
      {"less_equal", {left, right}, {1, 1, 0, 0, 0}},
      {"greater", {left, right}, {0, 0, 1, 0, 0}},
      {"greater_equal", {left, right}, {0, 1, 1, 0, 0}},
      {"less", {{kU64, {1}}, {kU64, {0x1p63}}}, {1}},
      {"less", {{kI64, {-1, 1}}, {kU64, {0}}}, {1, 0}},
      {"add", {p, q}, {0, 1, 1, 1}},
      {"sqrt", {{kI64, {2, 0x1p62}}}, {std::numbers::sqrt2, 0x1p31}},
      {"logical_and", {p, q}, {0, 0, 0, 1}},
      {"logical_or", {p, q}, {0, 1, 1, 1}},
      {"logical_xor", {p, q}, {0, 1, 1, 0}},
      {"logical_not", {p}, {1, 1, 0, 0}},
      {"bitwise_and", {{kI8, {12}}, {kI8, {-6}}}, {8}},
      {"bitwise_or", {{kI8, {12}}, {kI8, {10}}}, {14}},
      {"bitwise_xor", {{kI8, {12}}, {kI8, {10}}}, {6}},
      {"bitwise_not", {{kU16, {1}}}, {65534}},
      {"shift_left", {{kU8, {129}}, {kU8, {1, 8, 32}}}, {2, 0, 0}},
      {"shift_right", {{kI32, {-8}}, {kI32, {1, 32, -1}}}, {-4, -1, -1}},
      {"select", {p, {kF32, {1, 2, 3, 4}}, {kF32, {kNan}}}, {kNan, kNan, 3, 4}},
      {"clip", {left}, {1.5, 2, 2.5, kNan, 1.5}, {{"min", 1.5}, {"max", 2.5}}},
      {"clip", {{kI8, {-100, 100}}}, {5, 5}, {{"min", 1000}, {"max", 5}}},
      {"relu", {{kI32, {-3, 3}}}, {0, 3}},
      {"abs", {{kI8, {-128, -3}}}, {-128, 3}},
      {"negative", {{kF32, {0, 2}}}, {-0.0, -2}},
      {"sign", {halves}, {-1, -1, 1, 1, 1, -1, kNan}},
      {"ceil", {halves}, {-2, -0.0, 1, 2, 3e9, -kInf, kNan}},
      {"round", {halves}, {-2, -0.0, 0, 2, 3e9, -kInf, kNan}},
      {"trunc", {halves}, {-2, -0.0, 0, 1, 3e9, -kInf, kNan}},
      {"is_nan", {halves}, {0, 0, 0, 0, 0, 0, 1}},
      {"is_inf", {halves}, {0, 0, 0, 0, 0, 1, 0}},
      {"cast", {halves}, {-2, 0, 0, 1, 0x1p31 - 1, kMin32, 0}, {{"dtype", "i32"}}},
      {"cast", {halves}, {0, 0, 0, 1, 255, 0, 0}, {{"dtype", "u8"}}},
      {"cast", {left}, {1, 1, 1, 1, 0}, {{"dtype", "bool"}}},
      {"cast", {{kI32, {-1, 257}}}, {255, 1}, {{"dtype", "u8"}}},
      {"cast",
       {{kF64, {2049 + 1e-9, 2049, 2051 - 1e-9, 65520 - 1e-9}}},
       {2050, 2048, 2050, 65504},
       {{"dtype", "f16"}}},
      {"minimum", {{kI32, {300}}, {kI32, {100}}}, {44}, {{"dtype", "i8"}}},
      {"shift_left", {{kU8, {255}}, {kU8, {8}}}, {65280}, {{"dtype", "u16"}}},
      {"cast", {{kI32, {257, 259}}}, {256, 260}, {{"dtype", "bf16"}}},
      {"quantize",
       {{kF32, {3, 9, 15, -3, 1e9, -1e9}}, {kF32, {6}}, {kU8, {9}}},
       {9, 11, 11, 9, 255, 0}},
      {"dequantize", {{kI8, {-128, 127}}, {kF16, {0.5}}, {kI8, {127}}}, {-127.5, 0}},
      {"dequantize", {{kI32, {-6}}, {kF32, {0.5}}}, {-3}},
  };
  for (const Known& c : cases) {
    GuardedTensors inputs;
    for (const auto& [dtype, values] : c.inputs)
      inputs.emplace_back(Dense(dtype, {std::ssize(values)}), values);
    if (GetParam() == "opencl_staged" && c.inputs.back().dtype != kF32) continue;
    if (!Serves(c.inputs[0].dtype) || (!Serves(kI64) && c.op == std::string("power"))) continue;
    EXPECT_TRUE(SameValues(backend().RunAll(c.op, c.attributes, inputs)[0].Values(), c.wanted))
        << c.op << " of " << DTypeName(c.inputs[0].dtype);
  }
}

TEST_P(ElementwiseTest, GivesTheValuesOfTheDefinitions) {
  // At -infinity, -1, 2 and infinity.
  const std::pair<const char*, std::vector<double>> cases[] = {
      {"reciprocal", {0, -1, 0.5, 0}},
      {"sqrt", {kNan, kNan, 1.4142136, kInf}},
      {"exp", {0, 0.36787944, 7.3890561, kInf}},
      {"expm1", {-1, -0.63212056, 6.3890561, kInf}},
      {"log", {kNan, kNan, 0.69314718, kInf}},
      {"log1p", {kNan, -kInf, 1.0986123, kInf}},
      {"erf", {-1, -0.84270079, 0.99532227, 1}},
      {"sin", {kNan, -0.84147098, 0.90929743, kNan}},
      {"cos", {kNan, 0.54030231, -0.41614684, kNan}},
      {"tanh", {-1, -0.76159416, 0.96402758, 1}},
      {"relu", {0, 0, 2, kInf}},
      {"sigmoid", {0, 0.26894142, 0.88079708, 1}},
      {"silu", {0, -0.26894142, 1.7615942, kInf}},
      {"hard_swish", {0, -1.0 / 3, 5.0 / 3, kInf}},
      {"softplus", {0, 0.31326169, 2.1269280, kInf}},
      {"softsign", {-1, -0.5, 2.0 / 3, 1}},
      {"mish", {0, -0.30340146, 1.9439590, kInf}},
      {"leaky_relu", {-kInf, -0.01, 2, kInf}},
      {"elu", {-1, -0.63212056, 2, kInf}},
      {"hard_sigmoid", {0, 0.3, 0.9, 1}},
      {"gelu", {0, -0.15865525, 1.9544997, kInf}},
  };
  for (const DType dtype : {kF32, kF64}) {
    if (!Serves(dtype)) continue;
    const GuardedTensor x(Dense(dtype, {4}), {-kInf, -1, 2, kInf});
    for (const auto& [op, wanted] : cases)
      EXPECT_TRUE(AreClose(backend().Run(op, {}, x).Values(), wanted, 0, Tolerance(kF32))) << op;
    EXPECT_TRUE(AreClose(backend().Run("gelu", {{"approximate", true}}, x).Values(),
                         {0, -0.15880801, 1.9545977, kInf}, 0, Tolerance(kF32)));
  }
}

TEST_P(ElementwiseTest, EveryOperatorMatchesTheReferenceForEveryType) {
  if (GetParam() == "reference") return;
  Random random(1);
  for (const Operator& op : AllOperators()) {
    const std::string& name = op.description.name;
    if (!op.expr || name == "floor" || name == "cast" || name == "select" ||
        name.ends_with("quantize")) {
      continue;
    }
    Attributes attributes;
    if (name == "clip") attributes = {{"min", -1.5}, {"max", 100}};
    // Near their zeros, these are only as accurate as their nodes.
    const double absolute = name == "gelu" || name == "hard_sigmoid" ? 1e-7 : 0;
    for (const DType dtype : op.description.types) {
      const auto outputs =
          InferAll(name, attributes, std::vector(op.description.inputs.size(), Dense(dtype, {})));
      ASSERT_TRUE(outputs.ok() || dtype == kBool) << name;
      if (!outputs.ok() || !Serves(outputs->front().dtype())) continue;
      for (const Fill values : {Fill::kAnyBits, Fill::kModerate, Fill::kSpecial}) {
        if (!Serves(dtype)) continue;
        if (name == "gelu") attributes["approximate"] = random.Chance(0.5);
        const TensorInfo info = Dense(dtype, {Scaled(dtype == kF32 ? 2003 : 203)});
        GuardedTensors inputs;
        for (size_t i = 0; i < op.description.inputs.size(); ++i)
          inputs.push_back(RandomTensor(random, info, values));
        // Random counts would nearly all be out of range.
        if (values == Fill::kModerate && IsInteger(dtype) && inputs.size() == 2) {
          std::vector<double> small(info.num_elements());
          for (double& x : small) x = static_cast<double>(random.Int(0, 66));
          inputs[1] = GuardedTensor(info, small);
        }
        EXPECT_TRUE(Agrees(RunBothAll(random, name, attributes, inputs)[0], absolute));
      }
    }
  }
}

// OpenCL computes these with integers.
TEST_P(ElementwiseTest, DoublesAreRoundedAsIeeeDemands) {
  if (!Serves(kF64) || GetParam() == "reference") return;
  Random random(5);
  for (const Fill values : {Fill::kAnyBits, Fill::kModerate, Fill::kSpecial}) {
    const TensorInfo info = Dense(kF64, {Scaled(5000)});
    const GuardedTensors pair = {RandomTensor(random, info, values),
                                 RandomTensor(random, info, values)};
    const auto expect_same = [](const Comparison& result) {
      EXPECT_TRUE(SameValues(ToDoubles(kF64, result.got), ToDoubles(kF64, result.wanted)))
          << result.trace;
    };
    for (const char* op : {"add", "subtract", "multiply", "divide", "mod", "fmod"})
      expect_same(RunBothAll(random, op, {}, pair)[0]);
    for (const char* op : {"sqrt", "reciprocal", "ceil", "round", "trunc"})
      expect_same(RunBoth(random, op, {}, pair[0]));
  }
}

TEST_P(ElementwiseTest, CastsAndSelectsAnyTypeExactly) {
  Random random(2);
  for (const DType from : kAllDTypes) {
    for (const Fill values : {Fill::kAnyBits, Fill::kModerate, Fill::kSpecial}) {
      if (!Serves(from)) continue;
      const GuardedTensor x = RandomTensor(random, Dense(from, {Scaled(101)}), values);
      std::vector<Comparison> results =
          RunBothAll(random, "select", {},
                     {RandomTensor(random, Dense(kBool, {2, 1}), Fill::kAnyBits), x,
                      RandomTensor(random, Dense(from, {}), values)});
      for (const DType to : kAllDTypes) {
        if (Serves(to)) results.push_back(RunBoth(random, "cast", {{"dtype", DTypeName(to)}}, x));
      }
      for (const Comparison& result : results)
        EXPECT_TRUE(IsFloat(result.info.dtype()) ? AreClose(result, 0, 0) : Agrees(result));
    }
  }
}

TEST_P(ElementwiseTest, BroadcastsInAnyLayoutAndInPlace) {
  Random random(3);
  for (int i = 0; i < Scaled(400); ++i) {
    const DType dtype = random.Pick<DType>({kF32, kF32, kF16, kU8, kI64});
    if (!Serves(dtype)) continue;
    const Shape shape = random.AnyShape(Scaled(i % 50 == 0 ? 200'000 : 6'000));
    const auto channels = random.Pick<int64_t>({1, 1, 1, 3});
    const auto operand = [&] {
      Shape part(shape.begin() + (random.Chance(0.3) ? random.Int(0, std::ssize(shape)) : 0),
                 shape.end());
      for (int64_t& extent : part) extent = random.Chance(0.25) ? 1 : extent;
      return RandomTensor(random, Dense(dtype, part, random.Chance(0.3) ? 1 : channels),
                          Fill::kModerate);
    };
    const GuardedTensor b = operand();
    ASSERT_TRUE(Agrees(RunBothAll(random, "subtract", {}, {operand(), b})[0]));

    const GuardedTensor a(random.AnyLayout(Dense(dtype, shape, channels), false));
    a.Write(random.Fill(a.info(), Fill::kModerate));
    const GuardedTensor wanted = Backend("reference").RunAll("subtract", {}, {a, b})[0];
    ASSERT_TRUE(IsOk(backend().RunInto("subtract", {}, {a, b}, {a})));
    ASSERT_TRUE(a.Read() == wanted.Read() && a.PaddingIsIntact()) << a.info().ToString();
  }
}

TEST_P(ElementwiseTest, BroadcastsAsNumPyDoes) {
  const GuardedTensor column(Dense(kF32, {2, 1}), {10, 20});
  const GuardedTensor row(Dense(kF32, {3}), {1, 2, 3});
  EXPECT_TRUE(
      SameValues(backend().RunAll("add", {}, {column, row})[0].Values(), {11, 12, 13, 21, 22, 23}));
  const GuardedTensor pixel(Dense(kF32, {}, 2), {1, 2});
  EXPECT_TRUE(
      SameValues(backend().RunAll("add", {}, {column, pixel})[0].Values(), {11, 12, 21, 22}));
}

TEST_P(ElementwiseTest, TakesAValueForEachChannelInEitherLayout) {
  Random random(4);
  for (const int64_t channels : {3, 24, 1100}) {
    const int64_t side = channels > 1000 ? 2 : Scaled(37);
    const TensorInfo planar = Dense(kF32, {2, channels, side, side});
    const TensorInfo last = Dense(kF32, {2, side, side, channels}).Permute({0, 3, 1, 2}).value();
    const GuardedTensor b = RandomTensor(random, Dense(kF32, {channels, 1, 1}), Fill::kModerate);
    for (const TensorInfo& from : {planar, last}) {
      const GuardedTensor a(from);
      a.Write(random.Fill(from, Fill::kModerate));
      const GuardedTensor wanted = Backend("reference").RunAll("add", {}, {a, b})[0];
      for (const TensorInfo& to : {planar, last}) {
        const GuardedTensor y(to);
        ASSERT_TRUE(IsOk(backend().RunInto("add", {}, {a, b}, {y})));
        EXPECT_TRUE(y.Read() == wanted.Read()) << channels;
      }
    }
  }
}

TEST_P(ElementwiseTest, QuantizesAlongAnAxis) {
  const GuardedTensor x(Dense(kF32, {1, 2, 2}), {2, 4, 8, -800});
  const GuardedTensor scale(Dense(kF32, {2}), {2, 4});
  const GuardedTensor zero(Dense(kI8, {2}), {10, -10});
  const GuardedTensor stored = backend().RunAll("quantize", {}, {x, scale, zero})[0];
  EXPECT_TRUE(SameValues(stored.Values(), {11, 12, -8, -128}));
  EXPECT_TRUE(
      SameValues(backend().RunAll("dequantize", {{"axis", -1}}, {stored, scale, zero})[0].Values(),
                 {2, 88, -36, -472}));
}

INSTANTIATE_FOR_BACKENDS(ElementwiseTest);

TEST(ElementwiseRulesTest, RefusalsNameTheCause) {
  TensorInfo quantized = Dense(kU8, {2});
  quantized.SetQuantization(Quantization::PerTensor(1, 0)).OrThrow();
  const TensorInfo x = Dense(kF32, {2, 3});
  const int64_t huge = int64_t{1} << 40;
  const struct {
    const char* op;
    std::vector<TensorInfo> inputs;
    const char* says;
    Attributes attributes = {};
  } cases[] = {
      {"add", {x, Dense(kF32, {2})}, "[2,3] and [2] have extents 3 and 2"},
      {"bitwise_or", {Dense(kU64, {}), Dense(kI8, {})}, "a has type u64 and b has type i8"},
      {"subtract", {Dense(kBool, {}), Dense(kBool, {})}, "not defined for bool"},
      {"add", {Dense(kF32, {}, 2), Dense(kF32, {}, 3)}, "b has 3 channels"},
      {"add", {quantized, quantized}, "a is quantized"},
      {"add", {Dense(kF32, {huge, 1}), Dense(kF32, {huge})}, "overflow"},
      {"power", {x, Dense(kComplex64, {})}, "b has type complex64"},
      {"exp", {Dense(kI32, {})}, "dtype is i32, but the result is f64", {{"dtype", "i32"}}},
      {"clip", {x}, "neither may be NaN", {{"min", kNan}}},
      {"cast", {x}, "dtype is 'complex64'", {{"dtype", "complex64"}}},
      {"cast",
       {x},
       "i32 cannot hold a result of type f32",
       {{"dtype", "i32"}, {"same_kind", true}}},
      {"quantize", {x, Dense(kF32, {2}), Dense(kU8, {})}, "scale is f32[2]"},
      {"quantize", {x, Dense(kF32, {}), Dense(kF32, {})}, "zero_point has type f32"},
      {"quantize", {x, Dense(kF32, {3}), Dense(kU8, {})}, "axis", {{"axis", 2}}},
      {"dequantize", {Dense(kU8, {}), Dense(kU8, {})}, "scale has type u8"},
      {"dequantize", {Dense(kU8, {}), Dense(kF32, {}), Dense(kI8, {})}, "zero_point has type i8"},
  };
  for (const auto& c : cases) EXPECT_TRUE(Fails(InferAll(c.op, c.attributes, c.inputs), c.says));
}

}  // namespace
}  // namespace tensord
