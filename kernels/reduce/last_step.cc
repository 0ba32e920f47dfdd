#include "kernels/reduce/last_step.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tensord {
namespace {

// Both supported CPUs are little-endian, so wrapping keeps the first bytes.
void StoreInteger(DType dtype, Int128 value, std::byte* to) {
  std::memcpy(to, &value, SizeOf(dtype));
}

// `centred` is the total less LastStep::offset.
void StoreCentred(const LastStep& step, Scaled centred, std::byte* to) {
  const double real =
      Scaled{centred.mantissa * step.gain.mantissa / static_cast<double>(step.divisor),
             centred.exponent + step.gain.exponent}
          .ToDouble();
  if (step.mode == LastStep::Mode::kRequantize) {
    const auto steps = static_cast<Int128>(std::nearbyint(std::clamp(real, -0x1p70, 0x1p70)));
    return StoreInteger(
        step.output,
        std::clamp<Int128>(steps + step.zero_point, LowestOf(step.output), HighestOf(step.output)),
        to);
  }
  const auto store = [to](auto value) { std::memcpy(to, &value, sizeof(value)); };
  switch (step.output) {
    case DType::kF16:
      return store(Float16::From(real));
    case DType::kBF16:
      return store(BFloat16::From(real));
    case DType::kF64:
      return store(real);
    default:
      return store(static_cast<float>(real));
  }
}

}  // namespace

Scaled Scaled::Of(double value, int64_t exponent) {
  if (value == 0 || !std::isfinite(value)) return {value, 0};
  int own = 0;
  const double mantissa = 2 * std::frexp(value, &own);
  return {mantissa, exponent + own - 1};
}

Scaled Scaled::Power(int64_t n) const {
  Scaled result;
  for (Scaled square = *this; n > 0; n /= 2, square = square * square) {
    if (n % 2 != 0) result = result * square;
    // Far past any float's range already, and squaring again could overflow the exponent.
    constexpr int64_t kFar = int64_t{1} << 55;
    square.exponent = std::clamp(square.exponent, -kFar, kFar);
  }
  return result;
}

double Scaled::ToDouble() const {
  if (exponent == 0) return mantissa;
  return std::ldexp(mantissa, static_cast<int>(std::clamp<int64_t>(exponent, -4096, 4096)));
}

void LastStep::StoreWhole(Int128 total, std::byte* to) const {
  if (mode == Mode::kInteger)
    return StoreInteger(output, divisor == 1 ? total : total / divisor, to);
  StoreCentred(*this, {static_cast<double>(total - offset)}, to);
}

void LastStep::StoreReal(Scaled total, std::byte* to) const {
  if (mode == Mode::kInteger || offset != 0)
    return StoreWhole(static_cast<Int128>(total.ToDouble()), to);
  StoreCentred(*this, total, to);
}

}  // namespace tensord
