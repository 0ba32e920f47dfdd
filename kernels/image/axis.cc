#include "kernels/image/axis.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/dcheck.h"

namespace tensord::image {

Axis Axis::Of(Kind kind, int64_t in, int64_t out, int64_t step, int64_t start, int64_t unit) {
  // For kNearest only the floor matters, so `start` can be rounded down to a multiple of `common`.
  if (const int64_t common = std::gcd(step, unit); kind == kNearest)
    start -= (start % common + common) % common;
  const int64_t common = std::gcd(std::gcd(step, start), unit);
  if (kind == kLinear && common == unit) kind = kNearest;
  return {kind, in, out, step / common, start / common, unit / common};
}

Axis Axis::OfImage(Kind kind, int64_t in, int64_t out) {
  TD_DCHECK(in >= 1 && out >= 1);
  if (kind == kArea) return {kind, in, out};
  if (in == out) return Identity(in);
  if (kind == kLinear) return Of(kind, in, out, 2 * in, in - out, 2 * out);
  Axis axis = Of(kind, in, out, in, 0, out);
  const double ratio = 1 / (static_cast<double>(out) / in);
  axis.lag = std::max<int64_t>(std::llround(std::ldexp(std::fma(-ratio, out, in), 69)), 0);
  return axis;
}

Tap Axis::At(int64_t x) const {
  const int64_t position = std::max<int64_t>(x * step + start, 0);
  int64_t index = unit == 1 ? position : position / unit;
  const int64_t rest = position - index * unit;
  // Imitates OpenCV's rounding (see `lag`): its x * ratio falls below the whole number `index` if
  // it lacks more than half of the gap to the next lower double.
  if (lag > 0 && rest == 0 && index > 0 &&
      x * lag > out << (std::bit_width<uint64_t>(2 * index - 1) + 14)) {
    --index;
  }
  if (index >= in - 1) return {in - 1, 0};
  if (kind == kLinear) return {index, static_cast<float>(rest) / static_cast<float>(unit)};
  if (kind != kBox) return {index, 0};
  const int64_t beyond = std::max<int64_t>((x + 1) * in - (index + 1) * out, 0);
  return {index, static_cast<float>(beyond % in) / static_cast<float>(in)};
}

float Axis::Share(int64_t x, int64_t i) const {
  return static_cast<float>(std::min((x + 1) * in, (i + 1) * out) - std::max(x * in, i * out)) /
         static_cast<float>(in);
}

std::string_view AxisSource() {
  return
#include "kernels/image/axis.cl.inc"
      ;
}

}  // namespace tensord::image
