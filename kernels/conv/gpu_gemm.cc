#include "kernels/conv/gpu_gemm.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "core/dcheck.h"

namespace tensord::gemm {
namespace {

// The outputs of a transposed axis at `phase`, `phase` + stride and so on.
struct AxisPhase {
  ConvAxis axis;
  int64_t first_tap = 0;
  int64_t tap_step = 1;
};

AxisPhase PhaseOf(const ConvAxis& whole, int64_t phase) {
  const int64_t common = std::gcd(whole.stride, whole.dilation);
  AxisPhase part = {.axis = {.in = whole.in,
                             .out = CeilDiv(whole.out - phase, whole.stride),
                             .kernel = 0,
                             .dilation = -whole.dilation / common},
                    .tap_step = whole.stride / common};
  for (int64_t tap = 0; tap < std::min(whole.kernel, part.tap_step); ++tap) {
    const int64_t position = phase + whole.pad - tap * whole.dilation;
    if (position % whole.stride != 0) continue;
    part.first_tap = tap;
    part.axis.kernel = CeilDiv(whole.kernel - tap, part.tap_step);
    part.axis.pad = -position / whole.stride;
  }
  return part;
}

}  // namespace

int64_t Gemm::num_matrices() const {
  return std::accumulate(matrices.begin(), matrices.end(), int64_t{1}, std::multiplies());
}

Gemm GemmOf(const ConvProblem& p) {
  const auto image = [&](const ImageStrides& at, int64_t group_channels) {
    return GpuPlace{at.offset, {p.groups > 1 ? at.c * group_channels : 0}, at.n, at.h, at.w, at.c};
  };
  const FilterStrides& b = p.weights;
  return {.dtype = p.dtype,
          .transposed = p.transposed,
          .matrices = {p.groups},
          .images = p.batch,
          .depth = p.group_in,
          .columns = p.group_out,
          .height = p.height,
          .width = p.width,
          .x = image(p.x, p.group_in),
          .b = {b.offset, {b.group}, b.out, b.h, b.w, b.in},
          .bias = image(p.bias, p.group_out),
          .residual = image(p.residual, p.group_out),
          .y = image(p.y, p.group_out),
          .epilogue = p.epilogue};
}

Gemm GemmOf(const MatMulProblem& p) {
  const auto place = [](const MatrixStrides& at) {
    GpuPlace result = {.offset = at.offset, .w = at.row, .c = at.column};
    std::ranges::reverse_copy(at.batch, result.matrix.begin());
    return result;
  };
  return {.dtype = p.dtype,
          .matrices = {p.batch.rbegin(), p.batch.rend()},
          .depth = p.k,
          .columns = p.n,
          .width = {.in = p.m, .out = p.m},
          .x = place(p.a),
          .b = {.offset = p.b.offset, .matrix = place(p.b).matrix, .n = p.b.column, .c = p.b.row},
          .bias = place(p.bias),
          .residual = place(p.residual),
          .y = place(p.y),
          .epilogue = p.epilogue};
}

Gemm AsDepthwise(Gemm gemm) {
  TD_DCHECK(gemm.matrices.size() == 1 && gemm.depth == 1 && gemm.columns == 1);
  gemm.depthwise = true;
  gemm.columns = gemm.matrices[0];
  gemm.matrices.clear();
  gemm.b.n = std::exchange(gemm.b.matrix[0], 0);
  for (GpuPlace* place : {&gemm.x, &gemm.bias, &gemm.residual, &gemm.y})
    place->c = std::exchange(place->matrix[0], 0);
  return gemm;
}

Gemm InLongLines(Gemm gemm) {
  const std::array places = {&gemm.x, &gemm.bias, &gemm.residual, &gemm.y};
  const auto is_pointwise = [](const ConvAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.in == axis.out;
  };
  if (!is_pointwise(gemm.width)) return gemm;
  if (gemm.width.out == 1) {
    std::swap(gemm.height, gemm.width);
    std::swap(gemm.b.h, gemm.b.w);
    for (GpuPlace* place : places) std::swap(place->h, place->w);
  }
  if (!is_pointwise(gemm.width) || !is_pointwise(gemm.height)) return gemm;
  // Makes the width take in an outer axis, and returns what is left of that axis's extent.
  const auto join = [&](int64_t extent, int64_t GpuPlace::*stride) -> int64_t {
    const int64_t width = gemm.width.out;
    const auto follows = [&](const GpuPlace* at) { return at->*stride == at->w * width; };
    if (extent == 1 || (width > 1 && !std::ranges::all_of(places, follows))) return extent;
    for (GpuPlace* place : places) {
      const int64_t outer = std::exchange(place->*stride, 0);
      if (width == 1) place->w = outer;
    }
    gemm.width.in = gemm.width.out = width * extent;
    return 1;
  };
  gemm.height.in = gemm.height.out = join(gemm.height.out, &GpuPlace::h);
  if (gemm.height.out == 1) gemm.images = join(gemm.images, &GpuPlace::n);
  return gemm;
}

std::vector<Gemm> Phases(const Gemm& gemm, int64_t most) {
  const ConvAxis& height = gemm.height;
  const ConvAxis& width = gemm.width;
  std::vector<Gemm> phases;
  if (height.stride * width.stride > most) return phases;
  for (int64_t h = 0; h < std::min(height.stride, height.out); ++h) {
    for (int64_t w = 0; w < std::min(width.stride, width.out); ++w) {
      const AxisPhase down = PhaseOf(height, h);
      const AxisPhase across = PhaseOf(width, w);
      Gemm& phase = phases.emplace_back(gemm);
      phase.transposed = false;
      phase.height = down.axis;
      phase.width = across.axis;
      phase.b.offset += down.first_tap * phase.b.h + across.first_tap * phase.b.w;
      phase.b.h *= down.tap_step;
      phase.b.w *= across.tap_step;
      for (GpuPlace* place : {&phase.bias, &phase.residual, &phase.y}) {
        place->offset += h * place->h + w * place->w;
        place->h *= height.stride;
        place->w *= width.stride;
      }
    }
  }
  return phases;
}

}  // namespace tensord::gemm
