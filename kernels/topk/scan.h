// The vector loops of top_k and nms: a search for values above a threshold, and a test of one box
// against many. scan_simd.cc defines them, and selection.cc and nms_rounds.cc call them on the CPU
// workers. Both loops need kSimdIsa.
#ifndef TENSORD_KERNELS_TOPK_SCAN_H_
#define TENSORD_KERNELS_TOPK_SCAN_H_

#include <cstddef>
#include <cstdint>

namespace tensord {

// Writes to `hits`, in order, the index of each x among `count` contiguous floats for which x *
// sign <= bar is false; so a NaN on either side is a hit. Returns the number of hits. `hits` must
// have room for `count`.
int64_t FindAbove(const std::byte* floats, int64_t count, float sign, float bar, uint16_t* hits);

// A box's bounds along its two axes.
struct Box {
  float low[2];
  float high[2];
  float area;
};

// Several boxes as a struct of arrays, for vector loads. A box that is all zeros overlaps nothing.
struct BoxBlock {
  static constexpr int kSize = 8;

  float low[2][kSize];
  float high[2][kSize];
  float area[kSize];
};

// Whether the intersection over union with any box in `count` blocks exceeds `bar`, which is not
// negative. The arithmetic is that of ONNX's reference, to the bit.
bool OverlapsAny(const Box& box, const BoxBlock* blocks, int64_t count, float bar);

}  // namespace tensord

#endif  // TENSORD_KERNELS_TOPK_SCAN_H_
