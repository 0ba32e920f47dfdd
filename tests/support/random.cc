#include "tests/support/random.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "tests/support/support.h"

namespace tensord {

Random::Random(uint64_t seed)
    : engine_(seed + 1'000'003 * FromEnvironment("TENSORD_TEST_SEED", 0)) {}

int64_t Random::Int(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine_() % (high - low + 1));
}

bool Random::Chance(double probability) {
  return static_cast<double>(engine_() >> 11) * 0x1p-53 < probability;
}

Shape Random::AnyShape(int64_t most_elements) {
  const std::vector<int64_t> extents = {1,   2,   2,   3,    3,    4,    5,    7,     8,     9,
                                        15,  16,  17,  21,   31,   32,   33,   64,    65,    127,
                                        130, 257, 700, 1025, 2049, 4099, 9001, 70001, 200003};
  const auto rank = Pick<size_t>({0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5});
  while (true) {
    Shape shape(rank);
    double count = 1;
    for (int64_t& extent : shape) count *= static_cast<double>(extent = Pick(extents));
    if (count <= static_cast<double>(most_elements)) return shape;
  }
}

TensorInfo Random::AnyLayout(const TensorInfo& info, bool broadcast) {
  if (Chance(0.4)) return info.Packed();
  std::vector<int> order(info.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  if (Chance(0.3)) std::shuffle(order.begin(), order.end(), engine_);
  const int64_t unit = Chance(0.2) ? 1 : SizeOf(info.dtype());
  std::vector<int64_t> strides(info.rank());
  int64_t size = info.element_size();
  int64_t offset = 0;
  for (const int axis : order) {
    if (Chance(axis == order[0] ? 0.15 : 0.4)) size += unit * Int(1, 9);
    const int64_t extent = std::max<int64_t>(info.shape()[axis], 1);
    if (broadcast && Chance(0.03)) continue;
    strides[axis] = Chance(0.1) ? -size : size;
    if (strides[axis] < 0) offset += size * (extent - 1);
    size *= extent;
  }
  TensorInfo result =
      TensorInfo::Strided(info.dtype(), info.shape(), strides, offset, info.channels()).value();
  result.set_layout(info.layout());
  result.SetQuantization(info.quantization()).OrThrow();
  return result;
}

std::vector<std::byte> Random::Fill(const TensorInfo& info, Values values) {
  const DType dtype = info.dtype() == DType::kComplex64 ? DType::kF32 : info.dtype();
  const int size = SizeOf(dtype);
  const int64_t count = info.dense_size() / size;
  if (IsFloat(dtype) && values != Values::kAnyBits) {
    std::vector<double> numbers(count);
    for (double& x : numbers) {
      x = static_cast<double>(Int(-8000, 8000)) / 1000;
      if (values == Values::kNearOne) x = (1 + x / 900) * (Chance(0.1) ? -1 : 1);
      if (values == Values::kSpecial) x = std::round(x / 2);
    }
    if (values == Values::kSpecial && count > 0) {
      constexpr double kInfinity = std::numeric_limits<double>::infinity();
      const double tiny = dtype == DType::kF16   ? 0x1p-24
                          : dtype == DType::kF64 ? 0x1p-1074
                                                 : 0x1p-133;
      if (Chance(0.2)) std::ranges::for_each(numbers, [&](double& x) { x *= tiny; });
      for (auto n = Pick<int64_t>({0, 1, 3, count / 20}); n > 0; --n) {
        numbers[Int(0, count - 1)] =
            Pick<double>({std::nan(""), -std::nan(""), kInfinity, -kInfinity, -0.0, tiny, -tiny});
      }
    }
    return FromDoubles(dtype, numbers);
  }
  std::vector<std::byte> bytes(count * size);
  const std::vector<uint64_t> few = {
      static_cast<uint64_t>(LowestOf(dtype)), HighestOf(dtype), 0, 1, 2, 3};
  const bool ties = values == Values::kSpecial && Chance(0.6);
  const int64_t first = Pick<int64_t>({0, 2});
  const int64_t last = Int(first, 5);
  for (int64_t i = 0; i < count; ++i) {
    uint64_t bits = ties ? few[Int(first, last)] : engine_();
    if (values == Values::kNearOne) bits |= 1;
    if (dtype == DType::kBool && values != Values::kNearOne && Chance(0.4)) bits = 0;
    std::memcpy(&bytes[i * size], &bits, size);
  }
  return bytes;
}

}  // namespace tensord
