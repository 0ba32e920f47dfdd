// Sets up the steps of a Job (colour conversion, crop, resize and normalization) from an operator's
// attributes, and validates them. The operators in image.cc and the compiler's image fusion call
// these functions on the thread that plans the program.
#ifndef TENSORD_KERNELS_IMAGE_STEPS_H_
#define TENSORD_KERNELS_IMAGE_STEPS_H_

#include <string>
#include <string_view>
#include <vector>

#include "core/image_info.h"
#include "kernels/image/job.h"

namespace tensord::image {

// A job that makes `channels` of grey, RGB or RGBA. Reads the attributes `matrix` and `range`.
Job ToRgb(const OpContext& context, const Picture& source, int64_t channels);
// Jobs, with their targets, that make the luma and the chroma of `target`. Reads the same
// attributes as ToRgb.
std::vector<Job> ToYuv(const OpContext& context, const Picture& source, const Picture& target);

// Narrows a job that does not resample yet to a region: left, top, width and height.
Status Crop(const Ints& region, Job& job);
// Makes a job resample to `size`, by the attribute `mode`. `fit` is "stretch", "crop", or
// "letterbox", which reads the attribute `fill`.
Status Fit(const OpContext& context, std::string_view fit, Size2D size, Job& job);

// The value that preprocess gives a level of 255 before `mean` and `deviation` apply: 1 or 255.
// Reads those attributes and `units`.
StatusOr<double> WhiteOf(const Attributes& attributes);

// The job of the operator preprocess, complete but for its target.
StatusOr<Job> Preprocess(const OpContext& context);
// Makes output 0 the target of a job from Preprocess. `axes` gives the output's axes for the
// images, the rows, the columns and the channels, or -1 for each that it lacks.
void AimAt(const OpContext& context, const Ints& axes, Job& job);

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_STEPS_H_
