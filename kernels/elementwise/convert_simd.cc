// The micro-kernels that change a value's type.
#include <bit>
#include <cstring>

#include "core/element.h"
#include "kernels/base/simd.h"
#include "kernels/elementwise/micro_kernels.h"
#include "kernels/elementwise/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::expr {
namespace {

using simd::kIsHalf;
using simd::kLanes;
using simd::kVectorBytes;
using simd::LoadBytes;
using simd::StoreBytes;
using simd::Tag;
namespace hn = simd::hn;

template <typename From, typename To>
void Cast(const std::byte* from, const std::byte* /*b*/, const std::byte* /*c*/, std::byte* to,
          int64_t count, const Settings& given) {
  const Settings settings = given;
  const Tag<float> d;
  if constexpr (kIsHalf<From> || kIsHalf<To>) {
    for (int64_t i = 0; i < count; i += kLanes<float>)
      simd::StoreAs<To>(simd::LoadAs<From>(d, from + i * sizeof(From)), to + i * sizeof(To));
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, int32_t>) {
    // The highest i32 is no float, but the conversion saturates there by itself.
    const auto low = hn::Set(d, static_cast<float>(settings.bounds[0]));
    const auto high = hn::Set(d, static_cast<float>(settings.bounds[1]));
    for (int64_t at = 0; at < count * 4; at += kVectorBytes) {
      const auto x = LoadBytes(d, from + at);
      const auto clamped = hn::IfThenZeroElse(hn::IsNaN(x), hn::Clamp(x, low, high));
      StoreBytes(hn::ConvertTo(Tag<int32_t>(), clamped), to + at);
    }
  } else if constexpr (sizeof(From) < 4) {
    for (int64_t i = 0; i < count; i += kLanes<To>)
      StoreBytes(simd::LoadAs<From>(Tag<To>(), from + i * sizeof(From)), to + i * sizeof(To));
  } else if constexpr (sizeof(To) < 4) {
    // Demoting saturates, but integers must wrap, so the high bits are cleared first.
    const Tag<int32_t> di;
    const auto mask = hn::Set(di, std::numeric_limits<To>::max());
    for (int64_t i = 0; i < count; i += kLanes<int32_t>) {
      const auto low_bits = hn::And(LoadBytes(di, from + i * 4), mask);
      StoreBytes(hn::DemoteTo(hn::Rebind<To, Tag<int32_t>>(), low_bits), to + i * sizeof(To));
    }
  } else {
    for (int64_t i = 0; i < (count & -kStep); ++i) {
      From value;
      std::memcpy(&value, from + i * sizeof(From), sizeof(From));
      const To converted = Convert<To>(value, settings);
      std::memcpy(to + i * sizeof(To), &converted, sizeof(To));
    }
  }
}

// Converts f64 to f32, and sets the lowest bit that stays if any are dropped. A value just beside a
// tie of a 16-bit float then does not become that tie, which would be rounded twice.
void RoundToOdd(const std::byte* from, const std::byte* /*b*/, const std::byte* /*c*/,
                std::byte* to, int64_t count, const Settings& /*settings*/) {
  constexpr uint64_t kDropped = (uint64_t{1} << 29) - 1;
  for (int64_t i = 0; i < (count & -kStep); ++i) {
    const auto bits = LoadElement<uint64_t>(from + i * sizeof(double));
    const uint64_t odd = (bits | ((bits & kDropped) + kDropped)) & ~kDropped;
    StoreElement(static_cast<float>(std::bit_cast<double>(odd)), to + i * sizeof(float));
  }
}

}  // namespace
}  // namespace tensord::expr
HWY_AFTER_NAMESPACE();

namespace tensord::expr {
namespace {

template <typename Visit>
MicroKernel VisitLane(DType lane, Visit visit) {
  if (lane == DType::kF32) return visit(float{});
  if (lane == DType::kF64) return visit(double{});
  if (lane == DType::kI32) return visit(int32_t{});
  return lane == DType::kI64 ? visit(int64_t{}) : visit(uint64_t{});
}

}  // namespace

MicroKernel CastKernel(DType from_lane, DType to) {
  if (from_lane == DType::kF64 && IsFloat(to) && SizeOf(to) == 2) return RoundToOdd;
  return VisitLane(from_lane, [to_lane = LaneOf(to)]<typename From>(From) {
    return VisitLane(to_lane, []<typename To>(To) -> MicroKernel { return Cast<From, To>; });
  });
}

MicroKernel WidenKernel(DType dtype) {
  if (dtype == DType::kU32) return Cast<uint32_t, int64_t>;
  return VisitDType(dtype, []<typename T>(T) -> MicroKernel {
    if constexpr (sizeof(T) < 4) return Cast<T, std::conditional_t<kIsHalf<T>, float, int32_t>>;
    return nullptr;
  });
}

MicroKernel NarrowKernel(DType dtype) {
  if (dtype == DType::kF16) return Cast<float, Float16>;
  if (dtype == DType::kBF16) return Cast<float, BFloat16>;
  if (dtype == DType::kU32) return Cast<int64_t, int32_t>;
  if (SizeOf(dtype) == 1) return Cast<int32_t, uint8_t>;
  return SizeOf(dtype) == 2 ? Cast<int32_t, uint16_t> : nullptr;
}

}  // namespace tensord::expr
