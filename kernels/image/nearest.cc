#include "kernels/image/nearest.h"

#include <algorithm>
#include <cmath>

namespace tensord::image {
namespace {

// A position this close to halfway between two sources counts as a tie.
constexpr float kTieMargin = 1e-6F;

// The order and the type of each operation decide which way a near tie falls.
float PositionOf(Coordinates coordinates, float x, float scale, float in, float out) {
  switch (coordinates) {
    case Coordinates::kHalfPixel:
      break;
    case Coordinates::kHalfPixelSymmetric: {
      const float margin = in / 2 * (1 - out / (scale * in));
      return static_cast<float>(margin + (x + 0.5) / scale - 0.5);
    }
    case Coordinates::kPytorchHalfPixel:
      if (out == 1) return 0;
      break;
    case Coordinates::kAlignCorners:
      return out == 1 ? 0 : x * (in - 1) / (out - 1);
    case Coordinates::kAsymmetric:
      return x / scale;
    case Coordinates::kTfHalfPixelForNn:
      return (x + 0.5F) / scale;
  }
  return (x + 0.5F) / scale - 0.5F;
}

bool RoundsUp(Rounding rounding, float fraction) {
  if (rounding == Rounding::kFloor) return false;
  if (rounding == Rounding::kCeil) return fraction > 0;
  const float past_half = fraction - 0.5F;
  return std::abs(past_half) <= kTieMargin ? rounding == Rounding::kPreferCeil : past_half > 0;
}

}  // namespace

int64_t Nearest::At(int64_t x, int64_t in, int64_t out) const {
  const float position = std::max(PositionOf(coordinates, static_cast<float>(x), scale,
                                             static_cast<float>(in), static_cast<float>(out)),
                                  0.0F);
  const auto below = static_cast<int64_t>(position);
  const bool up = RoundsUp(rounding, position - static_cast<float>(below));
  return std::min(below + (up ? 1 : 0), in - 1);
}

}  // namespace tensord::image
