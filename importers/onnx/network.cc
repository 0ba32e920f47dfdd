// Converters for convolution, pooling, MatMul and Gemm.
#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

void CopyList(Node& n, const char* name, Attributes& attributes) {
  std::optional<Ints> list = n.List(name);
  if (list && !list->empty()) attributes[name] = *std::move(list);
}

// What convolutions and pools share.
Attributes WindowAttributes(Node& n) {
  Attributes attributes;
  for (const char* name : {"strides", "dilations", "pads"}) CopyList(n, name, attributes);
  const std::string padding =
      n.Choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (padding != "NOTSET" && !padding.empty()) attributes.erase("pads");
  if (padding == "SAME_UPPER") attributes["padding"] = "same_upper";
  if (padding == "SAME_LOWER") attributes["padding"] = "same_lower";
  return attributes;
}

Values Conv(Node& n, Builder& b, const char* op) {
  return {Convolve(n, b, op, {n.Input(0), n.Input(1), n.Optional(2)})};
}

Attributes PoolAttributes(Node& n, Builder& b) {
  Attributes attributes = WindowAttributes(n);
  const Ints kernel = n.List("kernel_shape").value_or(Ints{});
  if (kernel.empty()) n.Invalid("the attribute kernel_shape is required");
  if (kernel.size() > 3) b.Refuse("over more than 3 spatial axes");
  attributes["kernel"] = kernel;
  // With automatic padding, both roundings give the same extents.
  const std::string padding = n.String("auto_pad", "");
  attributes["ceil_mode"] = n.Flag("ceil_mode") && (padding.empty() || padding == "NOTSET");
  return attributes;
}

Values MaxPool(Node& n, Builder& b, const char* op) {
  n.Ignore({"storage_order"});  // For the indices, which are refused.
  return {b.Op(op, {n.Input(0)}, PoolAttributes(n, b))};
}

// Replaces ceil_mode by more padding at the end of each axis: as much as the last window could
// reach past the end, while it still starts in the input.
void PadForOverhang(Node& n, Attributes& attributes) {
  const Ints kernel = std::get<Ints>(attributes["kernel"]);
  const size_t count = kernel.size();
  const Ints strides = n.List("strides").value_or(Ints(count, 1));
  const Ints dilations = n.List("dilations").value_or(Ints(count, 1));
  Ints pads = n.List("pads").value_or(Ints(2 * count, 0));
  if (strides.size() != count || dilations.size() != count || pads.size() != 2 * count) return;
  for (size_t i = 0; i < count; ++i) {
    const Checked reach = (Checked(kernel[i]) - 1) * dilations[i];
    const Checked padded = Checked(pads[count + i]) + strides[i] - 1;
    if (!reach.ok() || !padded.ok()) return;  // The daemon refuses it.
    pads[count + i] = std::max(pads[count + i], std::min(padded.value(), reach.value()));
  }
  attributes["pads"] = pads;
  attributes["ceil_mode"] = false;
}

Values AveragePool(Node& n, Builder& b, const char* op) {
  Attributes attributes = PoolAttributes(n, b);
  const bool count_pads = n.Flag("count_include_pad");
  attributes["count_pads"] = count_pads;
  // ONNX does not say whether an overhang counts as padding. In PyTorch, which has no dilated
  // average, it does not; in ONNX's one test of it, which is dilated, it does.
  const bool is_dilated = std::ranges::any_of(n.List("dilations").value_or(Ints{}),
                                              [](int64_t step) { return step > 1; });
  if (count_pads && is_dilated && std::get<bool>(attributes["ceil_mode"]))
    PadForOverhang(n, attributes);
  return {b.Op(op, {n.Input(0)}, attributes)};
}

Values GlobalPool(Node& n, Builder& b, const char* op) { return {b.Op(op, {n.Input(0)})}; }

// The p-norm of windows of `count` elements, from the mean of their powers.
Value NormOfWindows(Node& n, Builder& b, const char* op, const Attributes& attributes,
                    Value count) {
  const auto p = static_cast<double>(n.Int("p", 2));
  const Value x = b.Op("abs", {Widen(b, n.Input(0))});
  const auto norm_of = [&](Value magnitudes) {
    const Value mean = b.Op(op, {b.With("power", magnitudes, p)}, attributes);
    return b.With("power", b.Op("multiply", {mean, b.Cast(count, x->dtype)}), 1 / p);
  };
  // Where the powers overflow, the norm is taken of the values divided by their channel's greatest,
  // and scaled back.
  const Value finite = b.Op("select", {b.With("less", x, INFINITY), x, b.Scalar(0, x->dtype)});
  const Value unit = b.With("maximum", b.Op("global_max_pool", {finite}), 1);
  const Value rescaled = b.Op("multiply", {norm_of(b.Op("divide", {x, unit})), unit});
  const Value plain = norm_of(x);
  return b.Cast(b.Op("select", {b.Op("is_inf", {plain}), rescaled, plain}), n.Input(0)->dtype);
}

Values LpPool(Node& n, Builder& b, const char* op) {
  Attributes attributes = PoolAttributes(n, b);
  if (std::get<bool>(attributes["ceil_mode"])) PadForOverhang(n, attributes);
  attributes["count_pads"] = true;
  const Value count = Product(b, b.List(std::get<Ints>(attributes["kernel"])));
  return {NormOfWindows(n, b, op, attributes, count)};
}

Values GlobalLpPool(Node& n, Builder& b, const char* op) {
  return {NormOfWindows(n, b, op, {}, Product(b, ShapeOf(b, n.Input(0), 2)))};
}

Values MatMul(Node& n, Builder& b, const char* op) { return {b.Op(op, {n.Input(0), n.Input(1)})}; }

Values Gemm(Node& n, Builder& b, const char* op) {
  n.Ignore({"broadcast"});
  const double alpha = n.Float("alpha", 1);
  const double beta = n.Float("beta", 1);
  const bool is_transposed = n.Flag("transB");
  const Value weights = n.Input(1);
  const Value left = n.Flag("transA") ? SwapLastAxes(b, n.Input(0)) : n.Input(0);
  const Value right = is_transposed ? b.Op("transpose", {weights}) : weights;
  Value addend = n.Optional(2);
  if (beta == 0) addend = nullptr;
  const bool is_bias = addend != nullptr && weights->shape && weights->shape->size() == 2 &&
                       addend->is_constant &&
                       addend->shape == Shape{(*weights->shape)[is_transposed ? 0 : 1]};
  if (is_bias && alpha == 1 && beta == 1) return {b.Op(op, {left, right, addend})};

  // For integers with a fractional alpha or beta, the scaling is done in f64, and the result is
  // truncated.
  const bool takes_fractions =
      !IsFloat(left->dtype) && (alpha != std::trunc(alpha) || beta != std::trunc(beta));
  const auto widen = [&](Value x) {
    return takes_fractions ? b.Cast(x, DType::kF64) : Widen(b, x);
  };
  Value y = widen(b.Op(op, {Widen(b, left), Widen(b, right)}));
  if (alpha != 1) y = b.With("multiply", y, alpha);
  if (addend != nullptr) {
    addend = widen(addend);
    y = b.Op("add", {y, beta != 1 ? b.With("multiply", addend, beta) : addend});
  }
  return {b.Cast(y, left->dtype)};
}

constexpr Converter kConverters[] = {
    {"AveragePool", AveragePool, "average_pool"},
    {"Conv", Conv, "conv"},
    {"ConvTranspose", Conv, "conv_transpose"},
    {"Gemm", Gemm, "matmul"},
    {"GlobalAveragePool", GlobalPool, "global_average_pool"},
    {"GlobalLpPool", GlobalLpPool, "global_average_pool", 2},
    {"GlobalMaxPool", GlobalPool, "global_max_pool"},
    {"LpPool", LpPool, "average_pool", 2},
    {"MatMul", MatMul, "matmul"},
    {"MaxPool", MaxPool, "max_pool"},
};

}  // namespace

Value Convolve(Node& n, Builder& b, const char* op, const Values& inputs, Attributes attributes) {
  const Value weights = inputs[1];
  attributes.merge(WindowAttributes(n));
  attributes["groups"] = n.Int("group", 1);
  size_t spatial_axes = n.List("kernel_shape").value_or(Ints{}).size();
  if (weights->shape && weights->shape->size() > 2) spatial_axes = weights->shape->size() - 2;
  if (spatial_axes > 2) b.Refuse("over more than 2 spatial axes");
  if (std::string_view(op) == "conv_transpose") {
    CopyList(n, "output_padding", attributes);
    Ints extents = n.List("output_shape").value_or(Ints{});
    // Some exporters include the batch and the channels.
    if (extents.size() == spatial_axes + 2 && spatial_axes > 0)
      extents.erase(extents.begin(), extents.begin() + 2);
    if (!extents.empty()) {
      attributes["output_shape"] = extents;
      attributes.erase("pads");
    }
  }
  return b.Op(op, inputs, attributes);
}

std::span<const Converter> NetworkConverters() { return kConverters; }

}  // namespace tensord::importer
