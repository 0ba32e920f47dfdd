// Resamples a tensor one axis at a time, by a filter of any width. It serves the calls of
// interpolate that need more than two taps, or that may reach outside the input. interpolate.cc
// calls it on the thread that plans the program.
#ifndef TENSORD_KERNELS_IMAGE_FILTER_H_
#define TENSORD_KERNELS_IMAGE_FILTER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/base/operator.h"
#include "kernels/image/nearest.h"

namespace tensord::image {

struct Filter {
  enum class Kind : uint8_t { kNearest, kLinear, kCubic };
  // Output position x lies at start + x * step in the input.
  struct Pass {
    int axis;
    double start;
    double step;
    double stretch;  // Of the filter: 1, or more to suppress aliasing.
  };

  Kind kind = Kind::kLinear;
  Rounding rounding = {};  // For kNearest.
  double cubic_a = 0;
  // Whether taps beyond the input have no weight. Otherwise they take its edge.
  bool excludes_outside = false;
  // If set, the value at positions beyond the input.
  std::optional<double> extrapolation = {};
  std::vector<Pass> passes = {};  // At least one.
};

CpuPlan PlanFilter(const Filter& filter, const TensorInfo& input, const TensorInfo& output);

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_FILTER_H_
