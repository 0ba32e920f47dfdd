// Converters for the float operators of com.microsoft that ONNX Runtime's optimizer and quantizer
// leave in a file. Each is written as its parts, which the daemon fuses again.
#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

// The input plus a bias, if the node has one.
Value WithBias(Node& n, Builder& b, Value x, int bias) {
  return n.Optional(bias) != nullptr ? b.Op("add", {x, Widen(b, n.Input(bias))}) : x;
}

template <bool IsApproximate>
Values Gelu(Node& n, Builder& b, const char* op) {
  const Value x = WithBias(n, b, Widen(b, n.Input(0)), 1);
  return {b.Cast(b.Op(op, {x}, {{"approximate", IsApproximate}}), n.Input(0)->dtype)};
}

Values QuickGelu(Node& n, Builder& b, const char* op) {
  const Value x = Widen(b, n.Input(0));
  const Value gate = b.Op(op, {b.With("multiply", x, n.Float("alpha", 1.702))});
  return {b.Cast(b.Op("multiply", {x, gate}), n.Input(0)->dtype)};
}

Values FusedMatMul(Node& n, Builder& b, const char* op) {
  if (n.Flag("transBatchA") || n.Flag("transBatchB")) b.Refuse("with a transposed batch");
  const double alpha = n.Float("alpha", 1);
  const Value y = b.Op(op, {n.Flag("transA") ? SwapLastAxes(b, n.Input(0)) : n.Input(0),
                            n.Flag("transB") ? SwapLastAxes(b, n.Input(1)) : n.Input(1)});
  return {alpha == 1 ? y : b.With("multiply", y, alpha)};
}

// Outputs 1 and 2 are for training, and ONNX Runtime does not fill them.
Values SkipLayerNormalization(Node& n, Builder& b, const char* op) {
  const DType dtype = n.Input(0)->dtype;
  const Value sum = b.Op("add", {WithBias(n, b, Widen(b, n.Input(0)), 4), Widen(b, n.Input(1))});
  const Value y = b.Op(op, {sum, Widen(b, n.Input(2)), Widen(b, n.Optional(3))},
                       {{"axis", -1}, {"epsilon", n.Float("epsilon", 1e-12)}});
  const Value none =
      b.Unknown({StatusCode::kUnimplemented, "the statistics of SkipLayerNormalization"});
  return {b.Cast(y, dtype), none, none, b.Cast(sum, dtype)};
}

constexpr Converter kConverters[] = {
    {"BiasGelu", Gelu<false>, "gelu"},
    {"FastGelu", Gelu<true>, "gelu"},
    {"FusedMatMul", FusedMatMul, "matmul"},
    {"Gelu", Gelu<false>, "gelu"},
    {"QuickGelu", QuickGelu, "sigmoid"},
    {"SkipLayerNormalization", SkipLayerNormalization, "layer_norm"},
};

}  // namespace

std::span<const Converter> FusedConverters() { return kConverters; }

}  // namespace tensord::importer
