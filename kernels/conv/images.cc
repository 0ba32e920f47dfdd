#include "kernels/conv/images.h"

#include "kernels/conv/epilogue.h"

namespace tensord::gemm {

std::optional<int64_t> PixelStride(const ImageStrides& image, int64_t batch, int64_t height,
                                   int64_t width) {
  const int64_t stride = width > 1 ? image.w : height > 1 ? image.h : image.n;
  if (height > 1 && image.h != stride * width) return std::nullopt;
  if (batch > 1 && image.n != stride * width * height) return std::nullopt;
  return stride;
}

bool IsPointwise(const ConvProblem& p) {
  const auto is_identity = [](const ConvAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.in == axis.out;
  };
  return is_identity(p.height) && is_identity(p.width);
}

bool IsDepthwise(const ConvProblem& p) {
  return p.groups > 1 && p.group_in == 1 && p.group_out == 1;
}

Place ReadImage(PlanBuilder& builder, ConvProblem& p, bool dense) {
  return builder.Read(
      0, p.x.offset,
      {{p.batch, &p.x.n}, {p.height.in, &p.x.h}, {p.width.in, &p.x.w}, {p.in_channels(), &p.x.c}},
      dense);
}

void PlaceSums(PlanBuilder& builder, ConvProblem& p, bool flat, Places& places) {
  const auto axes = [&](ImageStrides& s) -> PlanBuilder::Axes {
    return {{p.batch, &s.n}, {p.height.out, &s.h}, {p.width.out, &s.w}, {p.out_channels(), &s.c}};
  };
  const auto must_copy = [&](const ImageStrides& s) {
    return flat && !PixelStride(s, p.batch, p.height.out, p.width.out);
  };
  places.residual =
      builder.Read(kResidualInput, p.residual.offset, axes(p.residual), must_copy(p.residual));
  places.y = builder.Write(p.y.offset, axes(p.y), must_copy(p.y));
}

void PlaceOutputs(PlanBuilder& builder, ConvProblem& p, bool flat, Places& places) {
  places.bias = builder.Read(kBiasInput, p.bias.offset, {{p.out_channels(), &p.bias.c}});
  PlaceSums(builder, p, flat, places);
}

Place PackFilters(PlanBuilder& builder, const GemmKernel& kernel, const ConvProblem& p) {
  const FilterStrides& w = p.weights;
  return builder.Pack(
      p.groups * PanelBytes(kernel, p.taps() * p.group_in, p.group_out),
      PanelMoves(kernel, w.offset, {{p.groups, {w.group}}},
                 {{p.height.kernel, {w.h}}, {p.width.kernel, {w.w}}, {p.group_in, {w.in}}},
                 {p.group_out, {w.out}}));
}

Target TargetAt(const ConvProblem& p, const Places& places, const CpuOperands& operands, int64_t n,
                int64_t h, int64_t w, int64_t channel, int64_t step) {
  return {
      {places.y.At(operands, OffsetOf(p.y, n, h, w, channel)), step * p.y.w},
      {places.bias.At(operands, OffsetOf(p.bias, 0, 0, 0, channel))},
      {places.residual.At(operands, OffsetOf(p.residual, n, h, w, channel)), step * p.residual.w},
      p.epilogue};
}

}  // namespace tensord::gemm
