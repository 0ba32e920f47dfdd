// Recomputes, in f64, the outputs that a fast kernel may have got wrong: where a partial sum
// overflowed, padding met a weight that is not finite, or a clamp lost a NaN. The strategies call
// it on the CPU workers, right after a kernel that raised a floating-point flag or left a suspect
// value.
//
// It reads the operator's original inputs, including the unpacked weights. So it takes a problem as
// ConvOf gives it, and not one whose strides have been changed to describe copies.
#ifndef TENSORD_KERNELS_CONV_REPAIR_H_
#define TENSORD_KERNELS_CONV_REPAIR_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/conv/blocking.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {

struct Pixel {
  int64_t n;
  int64_t h;
  int64_t w;
};

// The output pixel with this place in row-major order.
Pixel PixelAt(const ConvProblem& p, int64_t index);

// One matrix of a matmul, as a convolution of a batch of single pixels.
ConvProblem AsPixels(const MatMulProblem& p, int64_t matrix);

// Whether one of `count` adjacent values of f32 or f16 is NaN, or with `or_infinite` is not
// finite. A NaN weight raises no flag when it meets padding,
// but it shows in its channel of every pixel, so a look at one pixel finds it.
bool HasNan(DType dtype, const std::byte* y, int64_t count, bool or_infinite = false);

// Recomputes the output channels `channels` of one pixel, and writes them to `y` as adjacent
// values of the type `working`, in which the fast kernel made its sums.
void Remake(const ConvProblem& p, const CpuOperands& operands, Pixel pixel, Range channels,
            DType working, std::byte* y);

// Like Remake, but for only those outputs whose terms are not finite, or large enough to overflow
// the working type. The others keep their bits, so none depends on what else was in its window.
class Repair {
 public:
  // `p` and `operands` must outlive this.
  Repair(const ConvProblem& p, const CpuOperands& operands, Range channels, DType working);

  void operator()(Pixel pixel, std::byte* y) const;

 private:
  const ConvProblem& p_;
  const CpuOperands& operands_;
  Range channels_;
  DType working_;
  std::vector<double> filters_;  // The sum of magnitudes of each channel's weights.
};

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_REPAIR_H_
