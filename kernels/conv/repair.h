// Makes again, in f64, the outputs that a fast kernel may have got wrong: where a partial sum
// overflowed, padding met a weight that is not finite, or a clamp lost a NaN.
//
// It reads the call's own inputs, the weights too and not what was packed from them. So it takes a
// problem as ConvOf gives it, and not one whose strides describe copies.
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

// One matrix of a product, as a convolution of a batch of single pixels.
ConvProblem AsPixels(const MatMulProblem& p, int64_t matrix);

// Whether one of `count` adjacent floats is NaN. A NaN weight raises no flag when it meets padding,
// but it shows in its channel of every pixel, so a look at one pixel finds it.
bool HasNan(const std::byte* y, int64_t count);

// Writes the output channels `channels` of one pixel to `y`, as adjacent floats.
void Remake(const ConvProblem& p, const CpuOperands& operands, Pixel pixel, Range channels,
            std::byte* y);

// The same for only those outputs whose terms are not finite, or large enough to overflow f32. The
// others keep their bits, so none depends on what else was in its window.
class Repair {
 public:
  // The first two must outlive this.
  Repair(const ConvProblem& p, const CpuOperands& operands, Range channels);

  void operator()(Pixel pixel, std::byte* y) const;

 private:
  const ConvProblem& p_;
  const CpuOperands& operands_;
  Range channels_;
  std::vector<double> filters_;  // The sum of magnitudes of each channel's weights.
};

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_REPAIR_H_
