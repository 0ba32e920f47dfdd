// Seeded shapes, layouts and values for the property tests in any folder of tests/. A Random is not
// thread-safe, so each thread needs its own.
#ifndef TENSORD_TESTS_SUPPORT_RANDOM_H_
#define TENSORD_TESTS_SUPPORT_RANDOM_H_

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "core/tensor_info.h"

namespace tensord {

class Random {
 public:
  enum class Values : uint8_t {
    kAnyBits,
    kModerate,  // Floats of a few units, with no special values; any integer.
    kNearOne,   // Whose products stay in range: floats near 1, and mostly odd integers.
    kSpecial,   // Many ties, and a few NaNs, infinities, zeros, subnormals and limits.
  };

  // $TENSORD_TEST_SEED shifts every seed.
  explicit Random(uint64_t seed);

  // From `low` to `high`, both included.
  int64_t Int(int64_t low, int64_t high);
  bool Chance(double probability);
  template <typename T>
  T Pick(const std::vector<T>& choices) {
    return choices[Int(0, static_cast<int64_t>(choices.size()) - 1)];
  }

  // Rank 0 to 5, with extents on either side of the vector widths.
  Shape AnyShape(int64_t most_elements);
  // The same tensor with padding, gaps, reversed or reordered axes, or odd strides; often dense.
  // With `broadcast`, some strides may be 0.
  TensorInfo AnyLayout(const TensorInfo& info, bool broadcast);
  std::vector<std::byte> Fill(const TensorInfo& info, Values values);

 private:
  std::mt19937_64 engine_;
};

}  // namespace tensord

#endif  // TENSORD_TESTS_SUPPORT_RANDOM_H_
