#include "kernels/image/filter.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/element.h"
#include "kernels/image/cubic.h"

namespace tensord::image {
namespace {

// The operands of a pass's window. kPosition counts along the pass's axis.
enum Operand : uint8_t { kFrom, kTo, kPosition };

struct WeightedTap {
  int64_t offset;
  double weight;
};

// One pass, whose source and target are the call's own tensors or else lie in the scratch.
struct Stage {
  double support() const { return (filter.kind == Filter::Kind::kCubic ? 2 : 1) * pass.stretch; }

  // None for a position that is extrapolated.
  void FindTaps(int64_t position, std::vector<WeightedTap>& taps) const {
    taps.clear();
    const double centre = pass.start + static_cast<double>(position) * pass.step;
    const auto last = static_cast<double>(extent - 1);
    constexpr double kRoundingError = 1e-9;
    if (filter.extrapolation && !(centre >= -kRoundingError && centre <= last + kRoundingError))
      return;
    const auto offset_of = [&](double index) {
      return static_cast<int64_t>(std::clamp(index, 0.0, last)) * stride;
    };
    if (filter.kind == Filter::Kind::kNearest) {
      using enum Rounding;
      return taps.push_back({offset_of(filter.rounding == kFloor        ? std::floor(centre)
                                       : filter.rounding == kCeil       ? std::ceil(centre)
                                       : filter.rounding == kPreferCeil ? std::floor(centre + 0.5)
                                                                        : std::ceil(centre - 0.5)),
                             1});
    }
    double total = 0;
    const auto first = static_cast<int64_t>(std::ceil(centre - support()));
    for (int64_t i = first; static_cast<double>(i) < centre + support(); ++i) {
      const double distance = (static_cast<double>(i) - centre) / pass.stretch;
      const double weight = filter.kind == Filter::Kind::kCubic
                                ? CubicWeight(distance, filter.cubic_a)
                                : 1 - std::abs(distance);
      if (weight == 0 || (filter.excludes_outside && (i < 0 || i >= extent))) continue;
      const int64_t offset = offset_of(static_cast<double>(i));
      if (taps.empty() || taps.back().offset != offset) taps.push_back({offset, 0});
      taps.back().weight += weight;
      total += weight;
    }
    for (WeightedTap& tap : taps) tap.weight /= total != 0 ? total : 1;
  }

  template <typename From>
  void Run(const std::byte* from, std::byte* to, Window tile) const {
    Window::Dim along;
    for (int i = tile.rank() - 1; i >= 0; --i) {
      if (tile.dim(i).strides[kPosition] != 0) along = tile.Remove(i);
    }
    std::vector<WeightedTap> taps;
    for (int64_t i = 0; i < along.extent; ++i) {
      FindTaps(tile.origin()[kPosition] + i * along.strides[kPosition], taps);
      tile.ForEach(0, [&](const Window::Offsets& at) {
        double sum = taps.empty() ? filter.extrapolation.value_or(0) : 0;
        for (const auto& [offset, weight] : taps)
          sum += weight * ConvertElement<double>(LoadElement<From>(from + (at[kFrom] + offset)));
        StoreAs(to_type, IsFloat(to_type) ? sum : std::nearbyint(sum),
                to + (at[kTo] + i * along.strides[kTo]));
      });
    }
  }

  Filter filter;
  Filter::Pass pass;
  int64_t extent;  // Of the source along the axis, and its stride.
  int64_t stride;
  DType from_type;
  DType to_type;
};

}  // namespace

CpuPlan PlanFilter(const Filter& filter, const TensorInfo& input, const TensorInfo& output) {
  CpuPlan plan = {.kernel = "scalar/interpolate/filter"};
  // The axes that shrink most go first, so that no temporary is larger than both tensors.
  std::vector<Filter::Pass> passes = filter.passes;
  std::ranges::stable_sort(passes, {}, [&](const Filter::Pass& pass) {
    return static_cast<double>(output.shape()[pass.axis]) /
           static_cast<double>(input.shape()[pass.axis]);
  });
  TensorInfo from = input;
  for (const Filter::Pass& pass : passes) {
    const bool is_first = &pass == &passes.front();
    const bool is_last = &pass == &passes.back();
    Shape shape = from.shape();
    shape[pass.axis] = output.shape()[pass.axis];
    const DType wide = SizeOf(input.dtype()) == 8 ? DType::kF64 : DType::kF32;
    const TensorInfo to =
        is_last ? output
                : *TensorInfo::Dense(wide, shape, input.channels())->PlacedAt(plan.scratch_bytes);
    if (!is_last) plan.scratch_bytes += RoundUp(to.dense_size(), kSlackBytes);
    Window window({from.offset(), to.offset()});
    for (int i = 0; i < to.rank(); ++i) {
      window.Append(
          {shape[i],
           {i == pass.axis ? 0 : from.strides()[i], to.strides()[i], i == pass.axis ? 1 : 0}});
    }
    window.Append({to.channels(), {SizeOf(from.dtype()), SizeOf(to.dtype())}});
    const Stage stage = {
        filter, pass, from.shape()[pass.axis], from.strides()[pass.axis], from.dtype(), to.dtype()};
    const auto run = [=](const CpuOperands& operands, const Window& tile) {
      VisitDType(stage.from_type, [&]<typename From>(From /*tag*/) {
        stage.Run<From>(is_first ? operands.inputs[0] : operands.scratch,
                        is_last ? operands.outputs[0] : operands.scratch, tile);
      });
    };
    plan.loops.push_back(
        {window.InMemoryOrder(kTo), static_cast<int64_t>(32768 / stage.support()) + 1, run});
    from = to;
  }
  return plan;
}

}  // namespace tensord::image
