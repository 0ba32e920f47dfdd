// The one computation behind the image operators. Each pixel of the source is converted to whole
// levels; those are resampled and rounded again; a border is added; and the result is scaled. So
// one job gives what the same steps give one after another.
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

// From planes of the inputs to planes of output 0. Laid out as Job in job.cl.
struct Job {
  enum Colour : int64_t {
    kSame,     // Channel i is source i.
    kFromYuv,  // The matrix gives R, G and B. It has one factor for Y, and none for U in R or V in
               // B.
    kMatrix,   // The matrix gives one or two channels.
  };

  // Takes all the planes of `source` as they are. It lacks only its target.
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

  float matrix[3][4] = {};  // Three factors and a term.
  // An f32 target gets level * gain + bias. With an f32 source they stay as they are.
  float gain[kMaxChannels] = {1, 1, 1, 1};
  float bias[kMaxChannels] = {};
  float black = 0;  // For kFromYuv: a lower Y counts as this.
  float fill = 0;
};

// An operator that runs the jobs that `jobs` gives for a call.
Operator JobOperator(OperatorDescription description, decltype(Operator::infer) infer,
                     std::vector<Job> (*jobs)(const OpContext&));

// The kernels, for jobs that are not empty. All but the first need kSimdIsa.
ParallelLoop JobReference(const Job& job);
// For a u8 source, and axes that have taps. Absent if its tables would pass the quota.
std::optional<ParallelLoop> PixelsSimd(const Job& job, const Weights& weights);
// For kArea and kSame, with one type, leaving out the border. Absent unless the source's pixels are
// dense within a row.
std::optional<ParallelLoop> AreaSimd(Job job);

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_JOB_H_
