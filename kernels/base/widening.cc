#include "kernels/base/widening.h"

#include "core/element.h"

namespace tensord {
namespace {

constexpr std::string_view kWideSource =
#include "kernels/base/wide.cl.inc"
    ;
constexpr std::string_view kSource =
#include "kernels/base/widening.cl.inc"
    ;

}  // namespace

std::vector<DType> RealTypes() {
  std::vector<DType> types(kAllDTypes.begin(), kAllDTypes.end());
  std::erase(types, DType::kComplex64);
  return types;
}

template <typename Wide>
void Widen(const Runs& runs, const std::byte* from, Wide* to) {
  using Signed = std::conditional_t<std::is_integral_v<Wide>, int64_t, Wide>;
  VisitDType(runs.dtype, [runs, from, to]<typename T>(T /*tag*/) {
    for (int64_t row = 0; row < runs.rows; ++row) {
      const std::byte* run = from + row * runs.row_stride;
      for (int64_t i = 0; i < runs.length; ++i) {
        to[row * runs.pitch + i] =
            static_cast<Wide>(ConvertElement<Signed>(LoadElement<T>(run + i * runs.stride)));
      }
    }
  });
}

template <typename Wide>
void Narrow(const Runs& runs, const Wide* from, std::byte* to) {
  VisitDType(runs.dtype, [runs, from, to]<typename T>(T /*tag*/) {
    for (int64_t row = 0; row < runs.rows; ++row) {
      std::byte* run = to + row * runs.row_stride;
      for (int64_t i = 0; i < runs.length; ++i)
        StoreElement(ConvertElement<T>(from[row * runs.pitch + i]), run + i * runs.stride);
    }
  });
}

template void Widen(const Runs&, const std::byte*, double*);
template void Widen(const Runs&, const std::byte*, uint64_t*);
template void Widen(const Runs&, const std::byte*, uint32_t*);
template void Narrow(const Runs&, const double*, std::byte*);
template void Narrow(const Runs&, const uint64_t*, std::byte*);
template void Narrow(const Runs&, const uint32_t*, std::byte*);

GpuProgram WideningProgram(std::string_view source, bool doubles) {
  const std::string options = TypeOptions(DType::kU8);
  if (!doubles) return {options, {kSource, source}};
  return {options + " -DDOUBLES", {kWideSource, kSource, source}};
}

}  // namespace tensord
