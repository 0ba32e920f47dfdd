#include "harness.h"

namespace tensord {
namespace {

using enum DType;

class ArgTest : public BackendTest {
 protected:
  void Check(Random& random, const Attributes& attributes, const GuardedTensor& input) {
    const Comparison result =
        RunBoth(random, random.Chance(0.5) ? "argmax" : "argmin", attributes, input);
    ASSERT_TRUE(SameValues(ToDoubles(result.info.dtype(), result.got),
                           ToDoubles(result.info.dtype(), result.wanted)))
        << result.trace;
  }
};

TEST_P(ArgTest, MatchesTheReference) {
  const bool all_kernels = !backend().is_opencl() || FromEnvironment("TENSORD_TEST_MATRIX", 0) == 1;
  for (const DType dtype : Types()) {
    Random random(static_cast<int>(dtype));
    for (int i = 0; i < Scaled(backend().is_opencl() ? 60 : 250); ++i) {
      const bool any_shape = all_kernels || dtype == kF32 || dtype == kU8;
      const TensorInfo info =
          any_shape ? Dense(dtype, random.AnyShape(Scaled(i % 20 == 0 ? 700'000 : 30'000)),
                            random.Pick<int64_t>({1, 1, 1, 1, 3}))
                    : Dense(dtype, {random.Int(1, 32)});
      Attributes attributes = {{"keep_dims", random.Chance(0.5)},
                               {"last_index", random.Chance(0.4)},
                               {"dtype", random.Pick<std::string>({"i32", "u32", "i64"})}};
      if (info.rank() > 0 && random.Chance(0.9))
        attributes["axis"] = random.Int(-info.rank(), info.rank() - 1);
      const GuardedTensor input = RandomTensor(random, info, Random::Values::kSpecial);
      ASSERT_NO_FATAL_FAILURE(Check(random, attributes, input));
    }
  }
}

// Dense, and ending at the last byte that may be read.
TEST_P(ArgTest, NarrowShapesMatchTheReference) {
  Random random(1);
  for (const DType dtype : backend().is_opencl() ? std::vector{kU8} : Types()) {
    for (int i = 0; i < Scaled(backend().is_opencl() ? 40 : 150); ++i) {
      const int64_t length = random.Pick<int64_t>({random.Int(2, 70), random.Int(120, 260)});
      const int64_t many = random.Int(64, 100);
      const GuardedTensor input(Dense(
          dtype,
          random.Pick<Shape>({{many, length}, {2, length, many}, {9, length, random.Int(2, 40)}})));
      input.Write(random.Fill(input.info(), Random::Values::kSpecial));
      ASSERT_NO_FATAL_FAILURE(
          Check(random, {{"axis", 1}, {"last_index", random.Chance(0.5)}}, input));
    }
  }
}

std::vector<double> OnesAt(int64_t count, const std::vector<int64_t>& positions) {
  std::vector<double> values(count);
  for (const int64_t position : positions) values[position] = 1;
  return values;
}

TEST_P(ArgTest, KnownValues) {
  const Attributes last = {{"last_index", true}};
  ExpectKnownValues({
      {"AllEightBytes", "argmax", {{"dtype", "i64"}}, Dense(kF32, {16}), OnesAt(16, {9}), {9}},
      {"OnlyNans", "argmax", {}, Dense(kF32, {2}), {kNan, kNan}, {0}},
      {"FirstNan", "argmax", {}, Dense(kF32, {4}), {1, kNan, 5, kNan}, {1}},
      {"FirstNanForArgmin", "argmin", {}, Dense(kF32, {4}), {1, kNan, -5, kNan}, {1}},
      {"FirstNanDespiteLastIndex", "argmax", last, Dense(kF32, {4}), {1, kNan, 5, kNan}, {1}},
      {"ZerosAreEqual", "argmax", {}, Dense(kF32, {2}), {-0.0, 0.0}, {0}},
      {"Subnormals", "argmax", {}, Dense(kF32, {4}), {0, 1e-44, 1e-42, 1e-43}, {2}},
      {"OnlyTheLowest", "argmax", {}, Dense(kF32, {3}), {-kInf, -kInf, -kInf}, {0}},
      {"FirstTie", "argmax", {}, Dense(kI32, {8}), {0, 7, 0, 0, 7, 0, 0, 0}, {1}},
      {"LastTie", "argmax", last, Dense(kI32, {8}), {0, 7, 0, 0, 7, 0, 0, 0}, {4}},
      {"FirstTieOfTwoWindows",
       "argmax",
       {},
       Dense(kF32, {200'000}),
       OnesAt(200'000, {5001, 190'000}),
       {5001}},
      {"LastTieOfTwoWindows",
       "argmax",
       last,
       Dense(kF32, {200'000}),
       OnesAt(200'000, {5001, 190'000}),
       {190'000}},
      {"IndexPastEightBits", "argmax", {}, Dense(kU8, {257}), OnesAt(257, {256}), {256}},
      {"IndexPastEightBitsAcross",
       "argmax",
       {{"axis", 0}},
       Dense(kU8, {257, 2}),
       OnesAt(514, {512}),
       {256, 0}},
      {"IndexPastSixteenBits", "argmax", {}, Dense(kF16, {65544}), OnesAt(65544, {65537}), {65537}},
      {"FlatIndex", "argmax", {}, Dense(kF32, {2, 3}), OnesAt(6, {4}), {4}},
  });
}

INSTANTIATE_FOR_BACKENDS(ArgTest);

}  // namespace
}  // namespace tensord
