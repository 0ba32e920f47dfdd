// The kernel of cubic convolution, which interpolate and grid_sample share. Any thread may call it.
#ifndef TENSORD_KERNELS_IMAGE_CUBIC_H_
#define TENSORD_KERNELS_IMAGE_CUBIC_H_

#include <cmath>

namespace tensord::image {

// The weight of a sample at `distance`, by Keys's formula with the coefficient `a`.
inline double CubicWeight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((x - 5) * x + 8) * x * a - 4 * a : 0;
}

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_CUBIC_H_
