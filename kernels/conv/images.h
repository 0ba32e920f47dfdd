// Helpers that the CPU strategies for convolution share, to address and pack NHWC images. Those
// that take a PlanBuilder run on the thread that plans the program, and if they take a mutable
// ConvProblem they change its strides to describe the memory that they return. OffsetOf and
// TargetAt run on the CPU workers.
#ifndef TENSORD_KERNELS_CONV_IMAGES_H_
#define TENSORD_KERNELS_CONV_IMAGES_H_

#include <optional>

#include "kernels/conv/builder.h"
#include "kernels/conv/problem.h"

namespace tensord::gemm {

inline int64_t OffsetOf(const ImageStrides& image, int64_t n, int64_t h, int64_t w,
                        int64_t channel) {
  return image.offset + n * image.n + h * image.h + w * image.w + channel * image.c;
}

// The distance from each pixel to the next, if it is the same across rows and images.
std::optional<int64_t> PixelStride(const ImageStrides& image, int64_t batch, int64_t height,
                                   int64_t width);

// Whether each output pixel reads just the input pixel at the same place.
bool IsPointwise(const ConvProblem& p);
bool IsDepthwise(const ConvProblem& p);

// Returns the input x in the working type, with adjacent channels. With `dense`, it is a copy with
// no gaps.
Place ReadImage(PlanBuilder& builder, ConvProblem& p, bool dense = false);

// Sets the residual and y in `places`. With `flat`, both have a PixelStride.
void PlaceSums(PlanBuilder& builder, ConvProblem& p, bool flat, Places& places);
// The same, and the bias.
void PlaceOutputs(PlanBuilder& builder, ConvProblem& p, bool flat, Places& places);

// The weights as panels, whose rows are [tap][input channel], group after group.
Place PackFilters(PlanBuilder& builder, const GemmKernel& kernel, const ConvProblem& p);

// The Target whose rows are the output pixels from [n, h, w] on, `step` pixels apart along the
// width.
Target TargetAt(const ConvProblem& p, const Places& places, const CpuOperands& operands, int64_t n,
                int64_t h, int64_t w, int64_t channel, int64_t step = 1);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_IMAGES_H_
