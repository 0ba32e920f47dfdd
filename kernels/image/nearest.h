// Picks the same nearest neighbours as ONNX Runtime's Resize. That works out positions in f32, so
// near a tie its choice is not that of exact arithmetic: at a scale of the f32 nearest to 1/3,
// position 1 lies just short of 3, yet it takes 3. interpolate.cc puts a Nearest in a Grid, which
// reads it while planning and on the CPU workers.
#ifndef TENSORD_KERNELS_IMAGE_NEAREST_H_
#define TENSORD_KERNELS_IMAGE_NEAREST_H_

#include <cstdint>

namespace tensord::image {

// ONNX's coordinate_transformation_mode and nearest_mode.
enum class Coordinates : int16_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixelForNn,
};
enum class Rounding : int16_t { kPreferFloor, kPreferCeil, kFloor, kCeil };

// It has no padding, so its bytes may be part of a key.
struct Nearest {
  // The source of position x, on an axis that goes from `in` long to `out`.
  int64_t At(int64_t x, int64_t in, int64_t out) const;

  float scale = 0;
  Coordinates coordinates = {};
  Rounding rounding = {};
};

}  // namespace tensord::image

#endif  // TENSORD_KERNELS_IMAGE_NEAREST_H_
