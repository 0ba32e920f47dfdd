// Job describes the one fused computation behind the image operators. Each source pixel is
// converted to the target's colours and rounded to whole levels (0 to 255); those are resampled and
// rounded again; a border is added; and the result is scaled. So one job gives what the separate
// operators give one after another.
//
// image.cc and the compiler's image fusion build jobs, with the help of steps.h, on the thread that
// plans the program. The loops returned here run on the CPU workers, and job.cl runs a job on
// OpenCL.
#ifndef TENSORD_KERNELS_IMAGE_JOB_H_
#define TENSORD_KERNELS_IMAGE_JOB_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/base/operator.h"
#include "kernels/image/axis.h"
#include "kernels/image/picture.h"

namespace tensord::image {

// It reads planes of the node's inputs, and writes planes of its output 0. Laid out as Job in
// job.cl.
struct Job {
  enum Colour : int64_t {
    kSame,     // Channel i is source i.
    kFromYuv,  // The matrix gives R, G and B. It has one factor for Y, and none for U in R or V in
               // B.
    kMatrix,   // The matrix gives one or two channels.
  };

  // A job that copies all the planes of `source` unchanged. The caller must still call SetTarget.
  static Job Over(const Picture& source);
  void SetSources(std::span<const Plane> planes);
  void SetTarget(DType dtype, std::span<const Plane> planes);

  bool is_empty() const { return images == 0 || width == 0 || height == 0; }
  bool has_border() const { return width != x.out || height != y.out; }

  int64_t images = 0;
  int64_t from_size = 1;  // Of a sample: 1 for u8, 4 for f32. Floats are never rounded.
  int64_t to_size = 1;
  int64_t sources = 0;
  int64_t channels = 0;  // A fourth that has no source is 255.
  Plane from[kMaxChannels] = {};
  Plane to[kMaxChannels] = {};
  Colour colour = kSame;

  // The part of the source that is used starts here, and its size is that of the axes.
  int64_t left = 0;
  int64_t top = 0;
  Axis x;
  Axis y;
  // The target, and where the resampled part starts in it. The rest is `fill`.
  int64_t width = 0;
  int64_t height = 0;
  int64_t inner_left = 0;
  int64_t inner_top = 0;

  float matrix[3][4] = {};  // Each row is three factors and a constant.
  // An f32 target gets level * gain + bias. With an f32 source, these must keep their defaults.
  float gain[kMaxChannels] = {1, 1, 1, 1};
  float bias[kMaxChannels] = {};
  float black = 0;  // For kFromYuv: a lower Y counts as this.
  float fill = 0;
};

// An operator that runs the jobs that `jobs` gives for each of its uses.
Operator JobOperator(OperatorDescription description, decltype(Operator::infer) infer,
                     std::vector<Job> (*jobs)(const OpContext&));

// The kernels, for jobs that are not empty. All but the first need kSimdIsa.
ParallelLoop JobReference(const Job& job);
// For a u8 source, and axes that have taps. Returns nullopt if its tables would exceed the quota.
std::optional<ParallelLoop> PixelsSimd(const Job& job, const Weights& weights);
// For kArea axes and kSame colour, with one type for the source and the target. It does not write
// the border. Returns nullopt unless the source's pixels are dense within a row.
std::optional<ParallelLoop> AreaSimd(Job job);

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_JOB_H_
