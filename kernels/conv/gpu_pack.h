// Packs the operands of a Gemm as the fast OpenCL kernels read them: in aligned quads (four f32),
// along the depth in the data x and along the columns in the weights b, with zeros to fill the last
// quad. Constants are packed once on the host, and anything else by a launch in each run.
// gpu_plan.cc calls it on the thread that plans the program.
#ifndef TENSORD_KERNELS_CONV_GPU_PACK_H_
#define TENSORD_KERNELS_CONV_GPU_PACK_H_

#include <cstdint>
#include <vector>

#include "core/arithmetic.h"
#include "kernels/base/gpu_plan.h"
#include "kernels/conv/gpu_gemm.h"

namespace tensord::gemm {

inline constexpr int64_t kQuad = 4;
inline constexpr int64_t kQuadBytes = 16;

class Packing {
 public:
  static Packing OfData(const Gemm& gemm);
  // The rows of packed weights go by tap, then by depth, which is padded unless it is depthwise.
  static Packing OfWeights(const Gemm& gemm);

  // Whether the number of quads fits the kernels' 31-bit indices. If not, call no other method.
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

 private:
  struct Axis {
    int64_t extent;
    int64_t padded;
    int64_t stride;  // In the operand.
  };

  Packing(DType dtype, int64_t offset) : dtype_(dtype), offset_(offset) {}
  // Both add an axis outside the others, and return its packed stride. AddShared stores a broadcast
  // axis (stride 0) only once.
  int64_t Add(int64_t extent, int64_t padded, int64_t stride);
  int64_t AddShared(int64_t extent, int64_t stride);
  void AddMatrices(const Gemm& gemm, const GpuPlace& operand);
  void Fill(const std::byte* from, std::byte* to) const;

  DType dtype_;
  int64_t offset_;
  std::vector<Axis> axes_;  // Innermost first.
  Checked bytes_ = sizeof(float);
  GpuPlace place_;
  bool must_be_dense_ = false;
};

// quads.cl, which needs real.cl before it.
std::string_view QuadsSource();

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_GPU_PACK_H_
