#include "kernels/conv/winograd_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/arithmetic.h"
#include "core/signature.h"
#include "kernels/base/preemption.h"

namespace tensord::gemm {
namespace {

constexpr int64_t kMaxPanel = kMaxPanelBytes / sizeof(float);

// For each transformed filter, the factors of the three taps. They go with winograd_inl.h.
using Factors = std::array<std::array<double, 3>, 6>;

Factors FactorsOf(WinogradAxis axis) {
  if (axis == kOneTap) return {{{1, 0, 0}}};
  if (axis == kTwoOutputs) return {{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
  if (axis == kTwoStrided) return {{{1, 0, 0}, {0, 1, 0}, {1, 0, 1}, {0, 0, 1}}};
  const auto at = [](double point, double divisor) {
    return std::array{1 / divisor, point / divisor, point * point / divisor};
  };
  constexpr double kRoot = std::numbers::sqrt2;
  return {{{1, 0, 0},
           at(kRoot / 2, -1.5),
           at(-kRoot / 2, -1.5),
           at(kRoot, 6),
           at(-kRoot, 6),
           {0, 0, 1}}};
}

// Returns whether all that it wrote is finite.
bool Transform(const ConvProblem& p, const GemmKernel& gemm, const WinogradKernels& kernels,
               const std::byte* from, std::byte* to) {
  const Factors down = FactorsOf(kernels.down);
  const Factors across = FactorsOf(kernels.across);
  const int64_t width = CountFilters(kernels.across);
  const int64_t filters = CountFilters(kernels.down) * width;
  const int64_t filter_bytes = p.group_in * gemm.term_bytes();
  const double most = HighestFloat(gemm.a);
  const FilterStrides& w = p.weights;
  bool finite = true;
  float taps[3][3][kMaxPanel] = {};
  for (int64_t first = 0; first < p.group_out;
       first += gemm.panel(), to += filters * filter_bytes) {
    const int64_t columns = std::min(gemm.panel(), p.group_out - first);
    for (int64_t in = 0; in < p.group_in; ++in) {
      PreemptionPoint();
      Window gather({w.offset + first * w.out + in * w.in});
      gather.Append({p.height.kernel, {w.h, sizeof(taps[0])}});
      gather.Append({p.width.kernel, {w.w, sizeof(taps[0][0])}});
      gather.Append({columns, {w.out, sizeof(float)}});
      Convert(gather, p.dtype, from, DType::kF32, reinterpret_cast<std::byte*>(taps));
      float values[36][kMaxPanel];
      for (int64_t i = 0; i < filters / width; ++i) {
        for (int64_t column = 0; column < columns; ++column) {
          double row[3];
          for (int t = 0; t < 3; ++t) {
            row[t] = down[i][0] * taps[0][t][column] + down[i][1] * taps[1][t][column] +
                     down[i][2] * taps[2][t][column];
          }
          for (int64_t j = 0; j < width; ++j) {
            const double value =
                across[j][0] * row[0] + across[j][1] * row[1] + across[j][2] * row[2];
            finite = finite && std::abs(value) <= most;
            values[i * width + j][column] = static_cast<float>(value);
          }
        }
      }
      Window scatter({0, in * gemm.term_bytes()});
      scatter.Append({filters, {sizeof(values[0]), filter_bytes}});
      scatter.Append({columns, {sizeof(float), gemm.a_size()}});
      Convert(scatter, DType::kF32, reinterpret_cast<const std::byte*>(values), gemm.a, to);
    }
  }
  return finite;
}

}  // namespace

ConstantPtr WinogradWeights(const OpContext& context, const ConvProblem& p, const GemmKernel& gemm,
                            const WinogradKernels& kernels) {
  std::string key = "winograd";
  AppendBytes(key, kernels.down.points, kernels.across.points, gemm.a, gemm.panel(),
              context.ConstantKey(1));
  const int64_t bytes = CeilDiv(p.group_out, gemm.panel()) * CountFilters(kernels.down) *
                        CountFilters(kernels.across) * p.group_in * gemm.term_bytes();
  // A last byte says whether they are finite.
  const StatusOr<ConstantPtr> weights =
      context.weights.With(Weights::Need::kOptional).Derive(key, bytes + 1, [&](std::byte* to) {
        to[bytes] = std::byte{Transform(p, gemm, kernels, context.constant(1)->data(), to)};
      });
  return weights.ok() && (*weights)->data()[bytes] != std::byte{0} ? *weights : nullptr;
}

}  // namespace tensord::gemm
