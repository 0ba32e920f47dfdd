// Packs the operands of a Gemm as the fast OpenCL kernels read them: in aligned vectors, along the
// depth in the data x and along the columns in the weights b, with zeros to fill the last one. A
// quad is four values. Constants are packed once on the host, and anything else by a launch in each
// run. The OpenCL planners call it on the thread that plans the program.
#ifndef TENSORD_KERNELS_CONV_GPU_PACK_H_
#define TENSORD_KERNELS_CONV_GPU_PACK_H_

#include <cstdint>
#include <vector>

#include "core/arithmetic.h"
#include "kernels/base/gpu_plan.h"
#include "kernels/conv/gpu_gemm.h"

namespace tensord::gemm {

inline constexpr int64_t kQuad = 4;
inline constexpr int64_t kQuadBytes = 16;  // Of f32.
// The kernels' offsets in a packed operand have 32 bits.
inline constexpr int64_t kMostPackedBytes = (int64_t{1} << 32) - 1;

class Packing {
 public:
  // In vectors of `width` values, which keep their type; but bf16 becomes f32.
  static Packing OfData(const Gemm& gemm, int64_t width = kQuad);
  // The rows of packed weights go by tap, then by depth, which is padded unless it is depthwise.
  // They are of f32, or of f16 if the Gemm is `in_half`.
  static Packing OfWeights(const Gemm& gemm);

  // Whether it takes at most kMostPackedBytes. If not, call no other method.
  bool fits() const;
  // Whether the kernels could read the operand unpacked, provided that its memory is aligned.
  bool is_needless() const;
  int64_t bytes() const { return bytes_.value(); }
  // Where the packed elements lie, from byte 0.
  const GpuPlace& place() const { return place_; }

  // The launch that packs a node's input `input` into its scratch, from byte `at`.
  GpuLaunch OnDevice(int input, int64_t at, const GpuLimits& limits) const;
  // Packs a constant.
  GpuPacked OnHost(const Constant& constant) const;
  // Of a constant of f32. NaN if a value is.
  float GreatestMagnitude(const Constant& constant) const;

 private:
  struct Axis {
    int64_t extent;
    int64_t padded;
    int64_t stride;  // In the operand.
  };

  Packing(DType dtype, DType packed, int64_t width, int64_t offset)
      : dtype_(dtype), packed_(packed), width_(width), offset_(offset), bytes_(SizeOf(packed)) {}
  // Both add an axis outside the others, and return its packed stride. AddShared stores a broadcast
  // axis (stride 0) only once.
  int64_t Add(int64_t extent, int64_t padded, int64_t stride);
  int64_t AddShared(int64_t extent, int64_t stride);
  void AddMatrices(const Gemm& gemm, const GpuPlace& operand);
  int64_t quad_bytes() const { return kQuad * SizeOf(packed_); }
  // Over the operand and its packed copy, which must not be empty.
  Window Elements() const;
  void Fill(const std::byte* from, std::byte* to) const;

  DType dtype_;
  DType packed_;
  int64_t width_;
  int64_t offset_;
  std::vector<Axis> axes_;  // Innermost first.
  Checked bytes_;
  GpuPlace place_;
  bool must_be_dense_ = false;
};

std::string_view DivisorSource();
// quads.cl, which needs real.cl before it.
std::string_view QuadsSource();

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_GPU_PACK_H_
