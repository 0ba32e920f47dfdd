// The steps that the strategies for convolution share. Each changes the problem's strides to
// describe the memory that it returns.
#ifndef TENSORD_KERNELS_CONV_IMAGES_H_
#define TENSORD_KERNELS_CONV_IMAGES_H_

#include <optional>

#include "kernels/conv/builder.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {

inline int64_t OffsetOf(const ImageStrides& image, int64_t n, int64_t h, int64_t w,
                        int64_t channel) {
  return image.offset + n * image.n + h * image.h + w * image.w + channel * kFloat;
}

// The distance from each pixel to the next, if it is the same across rows and images.
std::optional<int64_t> PixelStride(const ImageStrides& image, int64_t batch, int64_t height,
                                   int64_t width);

// Whether each output pixel reads just the input pixel at the same place.
bool IsPointwise(const ConvProblem& p);
bool IsDepthwise(const ConvProblem& p);

// x with adjacent channels. With `dense`, a copy with no gaps.
Place ReadImage(PlanBuilder& builder, ConvProblem& p, bool dense = false);

// Sets the residual and y. With `flat`, both have a PixelStride.
void PlaceSums(PlanBuilder& builder, ConvProblem& p, bool flat, Places& places);
// The same, and the bias.
void PlaceOutputs(PlanBuilder& builder, ConvProblem& p, bool flat, Places& places);

// The weights as panels, whose rows are [tap][input channel], group after group.
Place PackFilters(PlanBuilder& builder, const ConvProblem& p);

// The target whose rows are the pixels from [n, h, w] on, `step` apart along the row.
Target TargetAt(const ConvProblem& p, const Places& places, const CpuOperands& operands, int64_t n,
                int64_t h, int64_t w, int64_t channel, int64_t step = 1);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_IMAGES_H_
