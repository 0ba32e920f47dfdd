// Axis maps each position of a resized axis to the source positions that it reads (its taps) and
// their weights. The arithmetic is in integers, so that every device picks the same neighbours.
// Jobs (job.h) and grids (grid.h) hold Axes, which are read both while planning and on the CPU
// workers.
#ifndef TENSORD_KERNELS_IMAGE_AXIS_H_
#define TENSORD_KERNELS_IMAGE_AXIS_H_

#include <cstdint>
#include <string_view>

namespace tensord::image {

// A value is source[index] * (1 - weight) + source[index + 1] * weight. With no weight, the second
// is not read, and need not exist.
struct Tap {
  int64_t next() const { return weight == 0 ? index : index + 1; }

  int64_t index;
  float weight;
};

// Laid out as Axis in axis.cl. Position x lies at (x * step + start) / unit, clamped to the source.
struct Axis {
  enum Kind : int64_t {
    kNearest,  // The position, rounded down.
    kLinear,
    kBox,   // Two taps, as OpenCV's INTER_AREA has when either side grows.
    kArea,  // The mean of all that a position covers. It has no Tap.
  };

  static Axis Identity(int64_t extent) { return {kNearest, extent, extent}; }
  // Reduces the fraction to lowest terms. A linear axis whose positions are all whole becomes a
  // nearest one.
  static Axis Of(Kind kind, int64_t in, int64_t out, int64_t step, int64_t start, int64_t unit);
  // As cv::resize. Both extents are from 1 to 2^15.
  static Axis OfImage(Kind kind, int64_t in, int64_t out);

  bool is_identity() const {
    return kind == kNearest && in == out && step == 1 && start == 0 && unit == 1;
  }
  Tap At(int64_t x) const;
  // For kArea: position x covers the sources [First(x), End(x)), and source i has this share in it.
  int64_t First(int64_t x) const { return x * in / out; }
  int64_t End(int64_t x) const { return ((x + 1) * in + out - 1) / out; }
  float Share(int64_t x, int64_t i) const;

  Kind kind = kNearest;
  int64_t in = 1;
  int64_t out = 1;
  int64_t step = 1;
  int64_t start = 0;
  int64_t unit = 1;
  // OpenCV multiplies x by in / out as a double, so a whole position can come out just short, and
  // round down to the one before. This is how much that ratio lacks, times out * 2^69.
  int64_t lag = 0;
};

// The OpenCL text of Axis and Tap.
std::string_view AxisSource();

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_AXIS_H_
