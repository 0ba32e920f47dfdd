// Gather picks the same byte offsets out of one row after another, by vector shuffles. It is the
// horizontal step of resizing, in pixels.cc and grid_simd.cc. Its tables are built on the thread
// that plans the program; it is then immutable, and the CPU workers call Run concurrently.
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
  // Byte i of the result is row[picks[i]]. There must be at least one pick. Nothing is read below
  // the lowest pick or above the highest.
  explicit Gather(std::span<const int64_t> picks);

  // About the most memory that the tables take, for `picks` picks that lie within `span` bytes.
  static int64_t Footprint(int64_t picks, int64_t span);

  // Writes bytes [begin, begin + count) of the result to `to`, and fills the rest of the last block
  // with zeros or further bytes of the result. `begin` is a multiple of kBlock. The row `ahead`
  // bytes on is prefetched, unless that is 0.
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
