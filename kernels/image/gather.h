// Picks the same bytes out of one row after another, by vector shuffles.
#ifndef TENSORD_KERNELS_IMAGE_GATHER_H_
#define TENSORD_KERNELS_IMAGE_GATHER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor_info.h"

namespace tensord::image {

// Each 16 bytes of the result are shuffled out of a few loads of 16 bytes. So one kernel serves any
// pixel format, stride and scale. Needs kSimdIsa.
class Gather {
 public:
  static constexpr int64_t kBlock = 32;

  Gather() = default;
  // Byte i of the result is row[picks[i]]. There is at least one. Nothing is read below the lowest
  // or above the highest.
  explicit Gather(std::span<const int64_t> picks);

  // About the most memory that one of `picks` bytes takes, if they lie within `span` bytes.
  static int64_t Footprint(int64_t picks, int64_t span);

  // Writes bytes [begin, begin + count) of the result to `to`, and then zeros or more of it to the
  // end of a block. `begin` is a multiple of kBlock. The row `ahead` bytes on is prefetched, unless
  // that is 0.
  void Run(const std::byte* row, int64_t ahead, int64_t begin, int64_t count, std::byte* to) const;

  // The loads for each 16 bytes.
  int depth() const { return depth_; }

 private:
  ByteRange range_;
  int depth_ = 0;
  // For each vector and each of its loads: an offset in the range for each 16 bytes, and a shuffle.
  std::vector<int64_t> offsets_;
  std::vector<uint8_t> shuffles_;
};

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_GATHER_H_
