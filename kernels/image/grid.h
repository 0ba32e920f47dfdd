// Grid describes nearest or linear resampling of a tensor along any of its axes. It is the CPU
// implementation of interpolate, and job.cc uses it for image jobs that convert no colours. Both
// call it on the thread that plans the program, to get a parallel loop for the CPU workers.
#ifndef TENSORD_KERNELS_IMAGE_GRID_H_
#define TENSORD_KERNELS_IMAGE_GRID_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "core/dtype.h"
#include "kernels/base/cpu_plan.h"
#include "kernels/base/weights.h"
#include "kernels/image/axis.h"
#include "kernels/image/nearest.h"

namespace tensord::image {

// It reads the node's input 0, and writes its output 0.
struct Grid {
  // The most axes that may have two taps.
  static constexpr int kMaxBlended = 3;

  struct Dim {
    bool is_nearest() const { return nearest.scale > 0; }
    Tap At(int64_t x) const {
      return is_nearest() ? Tap{nearest.At(x, axis.in, axis.out), 0} : axis.At(x);
    }

    Axis axis;
    int64_t from_stride = 0;
    int64_t to_stride = 0;
    // If it has a scale, it gives the taps, and `axis` only the extents.
    Nearest nearest = {};
  };

  // Puts the dimensions in the output's memory order, and merges neighbours that are only copied.
  // At least one is left.
  void Simplify();
  bool blends() const;

  DType dtype;
  int64_t from = 0;  // The offsets of the first values.
  int64_t to = 0;
  std::vector<Dim> dims = {};
};

// Both take a simplified grid that is not empty.
ParallelLoop GridReference(const Grid& grid);
// Needs kSimdIsa. Returns nullopt if the grid blends f64, or if its tables would
// be too large.
std::optional<ParallelLoop> GridSimd(const Grid& grid, const Weights& weights);

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_GRID_H_
