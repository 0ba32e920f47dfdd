// Converters for the operators that sample an image at places that are given as data.
#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

Values GridSample(Node& n, Builder& b, const char* op) {
  std::string mode = n.Choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  if (mode.starts_with("bi")) mode.erase(0, 2);
  return {b.Op(op, {n.Input(0), b.Cast(n.Input(1), DType::kF32)},
               {{"mode", mode},
                {"padding", n.Choice("padding_mode", {"zeros", "border", "reflection"})},
                {"align_corners", n.Flag("align_corners")}})};
}

Values RoiAlign(Node& n, Builder& b, const char* op) {
  const bool is_centred =
      n.opset() >= 16 && n.Choice("coordinate_transformation_mode",
                                  {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Value images = b.Op("check_indices", {Unsqueeze(b, n.Input(2), 1)}, {},
                            {{"extents", Extent(b, n.Input(0), 0)}});
  return {b.Op(op, {n.Input(0), n.Input(1), b.Op("squeeze", {images}, {{"axis", Ints{1}}})},
               {{"height", n.Int("output_height", 1)},
                {"width", n.Int("output_width", 1)},
                {"scale", n.Float("spatial_scale", 1)},
                {"samples", n.Int("sampling_ratio", 0)},
                {"mode", n.Choice("mode", {"avg", "max"}) == "avg" ? "average" : "max"},
                {"half_pixel", is_centred}})};
}

// Multiplies each position's coordinates, innermost first and then a 1, by the matrices.
Values AffineGrid(Node& n, Builder& b, const char* op) {
  const Value theta = n.Input(0);
  const Value extents = SliceAxis(b, n.Input(1), 0, b.List({2}), nullptr);
  const Value inner_first = Reverse(b, extents, 0);
  const Value strides = b.Op("cumprod", {inner_first}, {{"axis", 0}, {"exclusive", true}});
  const Value positions = Unsqueeze(b, Iota(b, Product(b, extents)), 1);
  const Value indices = b.Op("mod", {b.Op("divide", {positions, strides}), inner_first});
  const Value last = b.With("subtract", inner_first, 1);
  const Value span = n.Flag("align_corners") ? b.With("maximum", last, 1) : inner_first;
  const DType real = Widen(b, theta)->dtype;
  const Value centred =
      b.Op("subtract", {b.With("multiply", indices, 2), n.Flag("align_corners") ? span : last});
  const Value places = b.Op("pad", {b.Op("divide", {b.Cast(centred, real), b.Cast(span, real)})},
                            {{"pads", Ints{0, 0, 0, 1}}, {"value", 1.0}});
  const Value grid = b.Op(op, {places, Transpose(b, Widen(b, theta), {0, 2, 1})});
  return {b.Cast(Reshape(b, grid, Join(b, {Extent(b, theta, 0), extents, Extent(b, theta, 1)})),
                 theta->dtype)};
}

constexpr Converter kConverters[] = {
    {"AffineGrid", AffineGrid, "matmul"},
    {"GridSample", GridSample, "grid_sample"},
    {"RoiAlign", RoiAlign, "roi_align"},
};

}  // namespace

std::span<const Converter> SamplingConverters() { return kConverters; }

}  // namespace tensord::importer
