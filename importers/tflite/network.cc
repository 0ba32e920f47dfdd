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
  const Shape filter = n.DeclaredShape(1);
  if (filter.size() != 4 || filter[3] == 0)
    return {n.Invalid("its filter must have 4 axes, and channels")};
  const Value x = n.Real(0, true);
  Attributes attributes = WindowAttributes(options);
  attributes["dilations"] = Ints{options.dilation_h(), options.dilation_w()};
  const Value channels = Extent(b, x, 1);
  const Value groups =
      kIsDepthwise ? channels : b.With("divide", channels, static_cast<double>(filter[3]));
  const Value weights =
      Transpose(b, n.Weights(1, 0), kIsDepthwise ? Ints{3, 0, 1, 2} : Ints{0, 3, 1, 2});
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
  const Value weights = Transpose(b, n.Weights(1, 0), {1, 0});
  Value x = n.Real(0);
  if (!options.keep_num_dims()) x = Reshape(b, x, Join(b, {b.List({-1}), Extent(b, weights, 0)}));
  return {Activate(b, b.Op(op, {x, weights, n.Bias(2, 0, 1)}), options.activation())};
}

Operands BatchMatMul(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::BatchMatMulOptions>();
  if (n.IsOutputInteger() && IsFloat(n.Real(0)->dtype)) b.Refuse("with sums that are not scaled");
  return {b.Op(op, {options.adj_x() ? SwapLastAxes(b, n.Real(0)) : n.Real(0),
                    options.adj_y() ? SwapLastAxes(b, n.Real(1)) : n.Real(1)})};
}

Operands ResizeBilinear(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::ResizeBilinearOptions>();
  if (options.align_corners() && options.half_pixel_centers())
    b.Refuse("with both align_corners and half_pixel_centers");
  const Attributes attributes = {{"axes", Ints{2, 3}},
                                 {"mode", "linear"},
                                 {"coordinates", options.align_corners()        ? "align_corners"
                                                 : options.half_pixel_centers() ? "half_pixel"
                                                                                : "asymmetric"}};
  return {{b.Op(op, {n.Real(0, true)}, attributes, {{"sizes", n.List(1)}}), true}};
}

// Takes the neighbours that LiteRT does, whose positions it rounds in f32.
Value GatherNearest(Builder& b, Value x, Value sizes,
                    const schema::ResizeNearestNeighborOptions& options) {
  const double lost = options.align_corners() ? 1 : 0;
  for (const int64_t axis : {2, 3}) {
    const Value from = Extent(b, x, axis);
    const Value to = b.Op("gather", {sizes, b.List({axis - 2})});
    const Value ends = b.Op("select", {b.With("greater", to, 1), b.Scalar(lost, DType::kI64),
                                       b.Scalar(0, DType::kI64)});
    const Value scale = b.Op("divide", {b.Cast(b.Op("subtract", {from, ends}), DType::kF32),
                                        b.Cast(b.Op("subtract", {to, ends}), DType::kF32)});
    const Value centres =
        b.With("add", b.Cast(Iota(b, to), DType::kF32), options.half_pixel_centers() ? 0.5 : 0);
    const Value at =
        b.With("add", b.Cast(b.Op("multiply", {centres, scale}), DType::kF64), lost / 2);
    x = b.Op("gather", {x, b.Op("minimum", {b.Cast(at, DType::kI64), b.With("subtract", from, 1)})},
             {{"axis", axis}});
  }
  return x;
}

Operands ResizeNearest(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::ResizeNearestNeighborOptions>();
  const Value x = n.Real(0, true);
  const Value sizes = n.List(1);
  const auto gather = [&] { return Values{GatherNearest(b, x, sizes, options)}; };
  if (options.align_corners()) return {{gather()[0], true}};
  // A ratio of 1, 2, 4 or 8 has no rounding, so the faster operator gives the same.
  const Value extents = ShapeOf(b, x, 2);
  const Value rests = Join(
      b, {b.Op("mod", {sizes, extents}), b.Op("mod", {b.With("multiply", extents, 8), sizes})});
  const auto repeat = [&] {
    const Attributes attributes = {{"axes", Ints{2, 3}},
                                   {"mode", "nearest"},
                                   {"coordinates", "asymmetric"},
                                   {"rounding", "floor"}};
    return Values{b.Op(op, {x}, attributes, {{"sizes", sizes}})};
  };
  return {{b.If(b.With("equal", b.Op("max", {rests}), 0), repeat, gather)[0], true}};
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
    {"RESIZE_BILINEAR", ResizeBilinear, "interpolate"},
    {"RESIZE_NEAREST_NEIGHBOR", ResizeNearest, "interpolate"},
    {"RFFT2D", RealFft, "dft"},
    {"SOFTMAX", Softmax, "softmax"},
    {"TRANSPOSE_CONV", TransposeConv, "conv_transpose"},
};

}  // namespace

std::span<const Converter> NetworkConverters() { return kConverters; }

}  // namespace tensord::importer::tflite
