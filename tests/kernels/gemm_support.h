// Random operands and epilogues, and a tolerance for long sums. The tests of conv, conv_transpose
// and matmul use them, on the test's own thread.
#ifndef TENSORD_TESTS_KERNELS_GEMM_SUPPORT_H_
#define TENSORD_TESTS_KERNELS_GEMM_SUPPORT_H_

#include <algorithm>
#include <cmath>

#include "harness.h"

namespace tensord {

inline GuardedTensor Filled(Random& random, const TensorInfo& info) {
  GuardedTensor tensor(info);
  tensor.Write(random.Fill(info, Random::Values::kModerate));
  return tensor;
}

// An [N, C, H, W] that is NHWC in memory, as a network's temporaries are.
inline TensorInfo ChannelsLast(const Shape& shape, DType dtype = DType::kF32) {
  return Dense(dtype, {shape[0], shape[2], shape[3], shape[1]}).Permute({0, 3, 1, 2}).value();
}

// A random tensor with random strides, which is sometimes a constant.
inline GuardedTensor AnyOperand(Random& random, DType dtype, const Shape& shape) {
  const GuardedTensor tensor = RandomTensor(random, Dense(dtype, shape), Random::Values::kModerate);
  return random.Chance(0.4) ? tensor.AsConstant() : tensor;
}

// `shape`, or often one that broadcasts to it.
inline Shape AnyBroadcast(Random& random, Shape shape) {
  if (random.Chance(0.5)) return shape;
  for (int64_t& extent : shape) extent = random.Chance(0.5) ? extent : 1;
  shape.erase(shape.begin(), shape.begin() + random.Int(0, std::ssize(shape)));
  return shape;
}

inline Attributes AnyActivation(Random& random) {
  return {{"activation", random.Pick<std::string>({"none", "none", "relu", "clip", "leaky_relu",
                                                   "silu", "hard_swish", "sigmoid", "gelu"})},
          {"min", -1.5},
          {"max", 6.0},
          {"alpha", 0.125}};
}

// Values are a few units, so a sum of `terms` products is about 10 sqrt(terms), and in f32 its
// error is some millionths of that. A 16-bit result is then rounded once.
inline testing::AssertionResult IsCloseSum(const Comparison& result, int64_t terms) {
  return AreClose(result, 1e-4 * std::sqrt(terms + 1),
                  std::max(1e-5, std::ldexp(1, -FractionBits(result.info.dtype()))));
}

}  // namespace tensord

#endif  // TENSORD_TESTS_KERNELS_GEMM_SUPPORT_H_
