#include "backends/cpu/executable.h"
#include "harness.h"
#include "kernels/base/validation.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

using enum DType;

TensorInfo With(TensorInfo info, const Quantization& quantization) {
  info.SetQuantization(quantization).OrThrow();
  return info;
}

TEST(ShapeRulesTest, InferOutputs) {
  struct Case {
    const char* op;
    Attributes attributes;
    TensorInfo input;
    const char* output;
  };
  const Case cases[] = {
      {"sum", {}, Dense(kF16, {2, 3}), "f16[]"},
      {"sum",
       {{"axis", Ints{0, -1}}, {"keep_dims", true}},
       Dense(kU8, {2, 3, 4}, 3),
       "u64[1,3,1]x3"},
      {"prod", {}, Dense(kBool, {2}), "i64[]"},
      {"mean", {}, Dense(kI8, {0}), "f64[]"},
      {"mean", {{"axis", 1}, {"dtype", "f32"}}, Dense(kBool, {2, 0}), "f32[2]"},
      {"max", {{"axis", 0}}, Dense(kBool, {2, 3}), "bool[3]"},
      {"argmin", {{"axis", -2}}, Dense(kF32, {2, 3, 4}), "i32[2,4]"},
      {"argmax", {{"keep_dims", true}, {"dtype", "u32"}}, Dense(kF32, {2, 3}), "u32[1,1]"},
      {"floor", {}, Dense(kBF16, {}), "bf16[]"},
      {"reorg", {{"stride", 2}}, Dense(kU8, {1, 3, 4, 6}), "u8[1,12,2,3]"},
      {"reorg", {{"stride", 2}, {"layout", "nhwc"}}, Dense(kU8, {4, 6, 3}), "u8[2,3,12]"},
  };
  for (const Case& c : cases)
    EXPECT_EQ(Infer(c.op, c.attributes, c.input).value().ToString(), c.output) << c.op;
}

TEST(ShapeRulesTest, InferQuantizationAndValidRegion) {
  TensorInfo input = With(Dense(kU8, {1, 1, 2, 2}), Quantization::PerTensor(0.5, 3));
  ASSERT_TRUE(IsOk(input.SetValidRegion({{0, 0, 0, 0}, {1, 1, 1, 1}})));
  EXPECT_EQ(Infer("sum", {}, input)->quantization(), input.quantization());
  EXPECT_EQ(Infer("sum", {{"out_scale", 4}}, input)->quantization(), Quantization::PerTensor(4, 3));
  EXPECT_EQ(Infer("reorg", {{"stride", 1}}, input)->quantization(), input.quantization());
  EXPECT_FALSE(Infer("sum", {{"dtype", "f32"}}, input)->quantization());
  EXPECT_FALSE(Infer("argmax", {}, input)->quantization());

  TensorInfo real = Dense(kF32, {4});
  ASSERT_TRUE(IsOk(real.SetValidRegion({{1}, {2}})));
  EXPECT_EQ(Infer("floor", {}, real)->valid_region(), (Region{{0}, {4}}));
}

TEST(ShapeRulesTest, RefusalsNameTheCause) {
  struct Case {
    const char* op;
    Attributes attributes;
    TensorInfo input;
    const char* says;
  };
  const TensorInfo image = Dense(kF32, {1, 1, 2, 2});
  const TensorInfo quantized = With(Dense(kU8, {2}), Quantization::PerTensor(1, 0));
  const Case cases[] = {
      {"flor", {}, image, "no operator 'flor'; the operators are abs, add"},
      {"sum",
       {{"axis", 4}},
       image,
       "sum: axis 4 is out of range for rank 4; it must be from -4 to 3"},
      {"sum", {{"axis", INT64_MIN}}, image, "out of range"},
      {"sum", {{"axis", Ints{1, -3}}}, image, "axis 1 is given twice"},
      {"sum", {{"axis", 0}}, Dense(kF32, {}), "a scalar has no axes"},
      {"sum", {{"axes", 0}}, image, "no attribute 'axes'; it takes axis, keep_dims"},
      {"sum", {{"axis", "x\n"}}, image, "axis is the string 'x\\x0a'; its type must be ints"},
      {"mean", {{"dtype", "i32"}}, image, "for a f32 input it must be one of f32, f16"},
      {"sum", {{"dtype", "bool"}}, Dense(kBool, {2}), "dtype is bool"},
      {"sum", {{"out_scale", 2.0}}, image, "the input has no scale"},
      {"sum", {{"out_scale", kNan}}, quantized, "must be positive and finite"},
      {"sum", {{"out_zero_point", 256}}, quantized, "zero point is 256"},
      {"sum", {}, With(Dense(kU8, {2}), {{1, 2}, {0, 0}, 0}), "per channel"},
      {"sum", {}, Dense(kF32, {kDynamic}), "dynamic"},
      {"mean", {{"dtype", "i32"}}, Dense(kI32, {0}), "mean of nothing"},
      {"max", {}, Dense(kComplex64, {2}), "max: input x has type complex64"},
      {"argmax", {{"axis", 1}}, Dense(kF32, {3, 0}), "empty"},
      {"argmax", {{"dtype", "u8"}}, image, "dtype is 'u8'; it must be one of i32, u32, i64"},
      {"argmax", {}, Dense(kU8, {int64_t{3} << 30}), "cannot number"},
      {"floor", {}, quantized, "floor: x is quantized"},
      {"reorg", {}, image, "stride is required"},
      {"reorg", {{"stride", 0}}, image, "reorg: stride is 0"},
      {"reorg", {{"stride", -1}}, image, "stride is -1"},
      {"reorg", {{"stride", 3}}, image, "stride is 3; it must divide both height 2 and width 2"},
      {"reorg", {{"stride", 65536}}, image, "stride is 65536"},
      {"reorg", {{"stride", INT64_MAX}}, Dense(kF32, {1, 1, 0, 0}), "overflows"},
      {"reorg", {{"stride", 2}}, Dense(kF32, {2, 2}), "of rank 2"},
  };
  for (const Case& c : cases) EXPECT_TRUE(Fails(Infer(c.op, c.attributes, c.input), c.says));
}

TEST(KernelTableTest, ReductionsHaveVectorKernelsAndUseExtensionsWhereTheyExist) {
  SKIP_UNLESS_OK(Backend("simd").Available());
  const IsaSet isa = IsaSet::Detect();
  for (const std::string name :
       {"argmax", "argmin", "floor", "max", "mean", "min", "prod", "reorg", "sum", "sum_square"}) {
    for (const DType dtype : FindOperator(name).value()->description.types) {
      Attributes attributes;
      if (name == "reorg") attributes["stride"] = 2;
      const TensorInfo input = Dense(dtype, {1, 2, 2, 100});
      const LoweredGraph lowered =
          OneNode(name, attributes, input, Infer(name, attributes, input).value());

      const bool sums = name.starts_with("sum") || name == "mean";
      Isa wanted = kSimdIsa;
      if (dtype == kF16 && !sums && name != "prod" && name != "reorg" && isa.Has(Isa::kNeonFp16))
        wanted = Isa::kNeonFp16;
      if ((dtype == kI8 || dtype == kU8) && sums && isa.Has(Isa::kNeonDotProd))
        wanted = Isa::kNeonDotProd;
      const std::string kernel = CpuExecutable(lowered, isa).kernels()[0];
      EXPECT_TRUE(kernel.starts_with(std::string(IsaName(wanted)) + "/")) << kernel;
      EXPECT_TRUE(CpuExecutable(lowered, IsaSet()).kernels()[0].starts_with("scalar/"));
    }
  }
}

}  // namespace
}  // namespace tensord
