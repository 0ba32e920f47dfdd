#include "core/half.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tensord {
namespace {

// `value` in a 16-bit format with the given number of fraction bits.
uint16_t Narrow(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits;
  int magnitude = infinity;
  if (std::isnan(value)) {
    magnitude |= 1 << (fraction_bits - 1);
  } else if (std::isfinite(value)) {
    const int exponent = std::max(std::ilogb(value), 1 - bias);
    // The leading bit, or a carry out of the fraction, adds to the exponent field.
    const double units = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
    magnitude =
        std::min(((exponent + bias - 1) << fraction_bits) + static_cast<int>(units), infinity);
  }
  return static_cast<uint16_t>((std::signbit(value) ? 0x8000 : 0) | magnitude);
}

}  // namespace

Float16 Float16::From(double value) { return {Narrow(value, 10)}; }

Float16::operator float() const {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000U | magnitude << 13);
  const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                        : std::bit_cast<float>((magnitude << 13) + (112U << 23));
  return sign != 0 ? -value : value;
}

BFloat16 BFloat16::From(double value) { return {Narrow(value, 7)}; }

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace tensord
