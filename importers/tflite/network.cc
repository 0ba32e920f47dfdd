// Converters for convolution, pooling, matrix products, resizing and normalization.
#include <cstring>

#include "importers/common/compose.h"
#include "importers/tflite/converters.h"

namespace tensord::importer::tflite {
namespace {

template <typename Options>
Attributes WindowAttributes(const Options& options) {
  return {{"strides", Ints{options.stride_h(), options.stride_w()}},
          {"padding", options.padding() == schema::Padding::SAME ? "same_upper" : "explicit"}};
}

// Input 1 is [M, H, W, C / groups], or for a depthwise convolution [1, H, W, M].
template <typename Options>
Operands Conv(Node& n, Builder& b, const char* op) {
  constexpr bool kIsDepthwise = std::is_same_v<Options, schema::DepthwiseConv2DOptions>;
  const auto& options = n.options<Options>();
  const Shape image = n.DeclaredShape(0);
  const Shape filter = n.DeclaredShape(1);
  if (filter.size() != 4 || filter[3] == 0)
    return {n.Invalid("its filter must have 4 axes, and channels")};
  const Value x = n.Real(0, true);
  Attributes attributes = WindowAttributes(options);
  attributes["dilations"] = Ints{options.dilation_h(), options.dilation_w()};
  const Value channels = image.size() == 4 ? b.List({image[3]}) : Extent(b, x, 1);
  const Value groups = kIsDepthwise ? channels
                       : image.size() == 4
                           ? b.List({image[3] / filter[3]})
                           : b.With("divide", channels, static_cast<double>(filter[3]));
  const Value weights = kIsDepthwise ? Transpose(b, n.Real(1), {3, 0, 1, 2}) : n.Real(1, true);
  const Value y = b.Op(op, {x, weights, n.Bias(2, 0, 1)}, attributes, {{"groups", groups}});
  return {{Activate(b, y, options.activation()), true}};
}

// The inputs are the output's shape, the filter, the image and the bias.
Operands TransposeConv(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::TransposeConvOptions>();
  const Value x = n.Real(2, true);
  const Value weights = Transpose(b, n.Real(1), {3, 0, 1, 2});
  const Value strides = b.List({options.stride_h(), options.stride_w()});
  const Value full =
      b.Op("add", {b.Op("multiply", {b.With("subtract", ShapeOf(b, x, 2), 1), strides}),
                   ShapeOf(b, weights, 2)});
  const Value excess = b.Op("subtract", {full, b.Op("gather", {n.List(0), b.List({1, 2})})});
  const Value cut = b.With("maximum", excess, 0);
  const Value before =
      options.padding() == schema::Padding::SAME ? b.With("divide", cut, 2) : b.List({0, 0});
  const Value y = b.Op(op, {x, weights, n.Bias(3, 2, 1)}, {},
                       {{"strides", strides},
                        {"pads", Join(b, {before, b.Op("subtract", {cut, before})})},
                        {"output_padding", b.Op("subtract", {cut, excess})}});
  return {{Activate(b, y, options.activation()), true}};
}

// MediaPipe's own form.
Operands TransposeConvWithBias(Node& n, Builder& b, const char* op) {
  constexpr int32_t kSame = 1;
  struct {
    int32_t padding;
    int32_t stride_w;
    int32_t stride_h;
  } options = {};
  if (n.custom_options().size() < sizeof(options)) return {n.Invalid("its options are cut short")};
  std::memcpy(&options, n.custom_options().data(), sizeof(options));
  const Value x = n.Real(0, true);
  const Value weights = Transpose(b, n.Real(1), {3, 0, 1, 2});
  const Value strides = b.List({options.stride_h, options.stride_w});
  Value pads = nullptr;
  if (options.padding == kSame) {
    const Value phase = b.Op("mod", {b.With("subtract", ShapeOf(b, x, 2), 1), strides});
    const Value cut = b.With(
        "maximum", b.Op("subtract", {b.With("subtract", ShapeOf(b, weights, 2), 1), phase}), 0);
    const Value before = b.With("divide", cut, 2);
    pads = Join(b, {before, b.Op("subtract", {cut, before})});
  }
  return {
      {b.Op(op, {x, weights, n.Bias(2, 0, 1)}, {}, {{"strides", strides}, {"pads", pads}}), true}};
}

Operands Pool(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::Pool2DOptions>();
  Attributes attributes = WindowAttributes(options);
  attributes["kernel"] = Ints{options.height(), options.width()};
  const Value x = n.Real(0, true);
  const Value y =
      op != nullptr ? b.Op(op, {x}, attributes)
                    : b.Op("sqrt", {b.Op("average_pool", {b.Op("multiply", {x, x})}, attributes)});
  return {{Activate(b, y, options.activation()), true}};
}

Operands FullyConnected(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::FullyConnectedOptions>();
  if (options.weights_format() != 0) b.Refuse("with shuffled weights");
  const Value weights = Transpose(b, n.Real(1), {1, 0});
  Value x = n.Real(0);
  if (!options.keep_num_dims()) x = Reshape(b, x, Join(b, {b.List({-1}), Extent(b, weights, 0)}));
  return {Activate(b, b.Op(op, {x, weights, n.Bias(2, 0, 1)}), options.activation())};
}

Operands BatchMatMul(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::BatchMatMulOptions>();
  return {b.Op(op, {options.adj_x() ? SwapLastAxes(b, n.Real(0)) : n.Real(0),
                    options.adj_y() ? SwapLastAxes(b, n.Real(1)) : n.Real(1)})};
}

template <typename Options>
Operands Resize(Node& n, Builder& b, const char* op) {
  constexpr bool kIsNearest = std::is_same_v<Options, schema::ResizeNearestNeighborOptions>;
  const auto& options = n.options<Options>();
  if (options.align_corners() && options.half_pixel_centers())
    b.Refuse("with both align_corners and half_pixel_centers");
  const char* half_pixel = kIsNearest ? "tf_half_pixel_for_nn" : "half_pixel";
  const Attributes attributes = {
      {"axes", Ints{2, 3}},
      {"mode", kIsNearest ? "nearest" : "linear"},
      {"coordinates", options.align_corners()        ? "align_corners"
                      : options.half_pixel_centers() ? half_pixel
                                                     : "asymmetric"},
      {"rounding", options.align_corners() ? "round_prefer_ceil" : "floor"}};
  return {{b.Op(op, {n.Real(0, true)}, attributes, {{"sizes", n.List(1)}}), true}};
}

Operands Softmax(Node& n, Builder& b, const char* op) {
  const float beta = n.options<schema::SoftmaxOptions>().beta();
  return {b.Op(op, {beta == 1 ? n.Real(0) : b.With("multiply", n.Real(0), beta)})};
}

Operands LogSoftmax(Node& n, Builder& b, const char* op) { return {b.Op(op, {n.Real(0)})}; }

Operands L2Normalization(Node& n, Builder& b, const char* /*op*/) {
  constexpr double kLeastNorm = 1e-6;
  const Value x = n.Real(0);
  const Value norm =
      b.Op("sqrt", {b.Op("sum_square", {x}, {{"axis", Ints{-1}}, {"keep_dims", true}})});
  return {Activate(b, b.Op("divide", {x, b.With("maximum", norm, kLeastNorm)}),
                   n.options<schema::L2NormOptions>().activation())};
}

// A complex tensor is held as f32, with a last axis for the two parts.
Operands RealFft(Node& n, Builder& b, const char* op) {
  const Values lengths = b.Ops("split", {n.List(1)}, {{"parts", 2}}, {}, 2);
  const Value rows =
      b.Op(op, {Unsqueeze(b, n.Real(0), -1)}, {{"onesided", true}}, {{"length", lengths[1]}});
  return {b.Op(op, {rows}, {{"axis", -3}}, {{"length", lengths[0]}})};
}

Operands ComplexAbs(Node& n, Builder& b, const char* op) {
  return {b.Op("sqrt", {b.Op(op, {n.Stored(0)}, {{"axis", Ints{-1}}})})};
}

template <int Part>
Operands ComplexPart(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Stored(0), b.Scalar(Part, DType::kI64)}, {{"axis", -1}})};
}

constexpr Converter kConverters[] = {
    {"AVERAGE_POOL_2D", Pool, "average_pool"},
    {"BATCH_MATMUL", BatchMatMul, "matmul"},
    {"COMPLEX_ABS", ComplexAbs, "sum_square"},
    {"CONV_2D", Conv<schema::Conv2DOptions>, "conv"},
    {"Convolution2DTransposeBias", TransposeConvWithBias, "conv_transpose"},
    {"DEPTHWISE_CONV_2D", Conv<schema::DepthwiseConv2DOptions>, "conv"},
    {"FULLY_CONNECTED", FullyConnected, "matmul"},
    {"IMAG", ComplexPart<1>, "gather"},
    {"L2_NORMALIZATION", L2Normalization},
    {"L2_POOL_2D", Pool},
    {"LOG_SOFTMAX", LogSoftmax, "log_softmax"},
    {"MAX_POOL_2D", Pool, "max_pool"},
    {"REAL", ComplexPart<0>, "gather"},
    {"RESIZE_BILINEAR", Resize<schema::ResizeBilinearOptions>, "interpolate"},
    {"RESIZE_NEAREST_NEIGHBOR", Resize<schema::ResizeNearestNeighborOptions>, "interpolate"},
    {"RFFT2D", RealFft, "dft"},
    {"SOFTMAX", Softmax, "softmax"},
    {"TRANSPOSE_CONV", TransposeConv, "conv_transpose"},
};

}  // namespace

std::span<const Converter> NetworkConverters() { return kConverters; }

}  // namespace tensord::importer::tflite
