// Converters for the normalizations. 16-bit floats are computed in f32, which also gives the
// precision that ONNX's attribute stash_type asks for.
#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

// Input `index` as a parameter for `x`, whose type it need not have.
Value Parameter(Node& n, Builder& b, int index, Value x) {
  return b.Cast(n.Input(index), x->dtype);
}

Attributes Epsilon(Node& n) { return {{"epsilon", n.Float("epsilon", 1e-5)}}; }

// `x` scaled so that its squares neither overflow nor vanish, and the factor used. Each group of
// elements that a reduction with the attributes `along` combines has its own SafeFactor.
struct Rescaled {
  Value x;
  Value factor;
};

Rescaled Rescale(Builder& b, Value x, const Attributes& along, const Computed& computed = {}) {
  const Value factor = SafeFactor(b, b.Op("max", {b.Op("abs", {x})}, along, computed));
  return {b.Op("multiply", {x, factor}), factor};
}

// Reshapes [N, C, ...] to [N, parts, the rest]. If `parts` is 0, it is C.
Value Regroup(Builder& b, Value x, int64_t parts) {
  return b.Op("reshape", {x}, {{"shape", Ints{0, parts, -1}}, {"copy_zeros", true}});
}

Values BatchNormalization(Node& n, Builder& b, const char* op) {
  n.Ignore({"momentum"});
  // From opset 7 to 13, only the outputs for the statistics tell that it trains.
  const bool is_training = n.opset() < 7    ? !n.Flag("is_test")
                           : n.opset() < 14 ? n.num_outputs() > 1
                                            : n.Flag("training_mode");
  if (is_training) b.Refuse("in training");
  if (!n.Flag("spatial", true)) b.Refuse("with spatial 0");
  const Value x = Widen(b, n.Input(0));
  Values inputs = {x};
  for (int i = 1; i < 5; ++i) inputs.push_back(Parameter(n, b, i, x));
  return {b.Cast(b.Op(op, inputs, Epsilon(n)), n.Input(0)->dtype)};
}

Values InstanceNormalization(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Input(0), n.Input(1), n.Input(2)}, Epsilon(n))};
}

Values GroupNormalization(Node& n, Builder& b, const char* op) {
  n.Ignore({"stash_type"});
  const Value x = Widen(b, n.Input(0));
  const auto scale_and_shift = [&](Value y) {
    y = b.Op("multiply", {y, AlongAxis(b, Parameter(n, b, 1, x), 1, y)});
    return b.Op("add", {y, AlongAxis(b, Parameter(n, b, 2, x), 1, y)});
  };
  const int64_t groups = n.Int("num_groups");
  if (groups < 1) n.Invalid("num_groups must be positive");
  Value y = b.Op(op, {Regroup(b, x, groups)}, Epsilon(n));
  // The parameters are for groups before opset 21, and then for channels.
  if (n.opset() < 21) y = scale_and_shift(y);
  y = Reshape(b, y, ShapeOf(b, x));
  return {b.Cast(n.opset() < 21 ? y : scale_and_shift(y), n.Input(0)->dtype)};
}

Values LayerNormalization(Node& n, Builder& b, const char* op) {
  const Value x = Widen(b, n.Input(0));
  const int64_t axis = n.Int("axis", -1);
  const DType stash = n.Type("stash_type", DType::kF32);
  Attributes attributes = Epsilon(n);
  attributes["axis"] = axis;
  const Value y = b.Op(op, {x, Parameter(n, b, 1, x), b.Cast(n.Optional(2), x->dtype)}, attributes);
  if (n.num_outputs() == 1) return {b.Cast(y, n.Input(0)->dtype)};

  const Value axes = Iota(b, axis < 0 ? b.List({0}) : RankOf(b, x), b.List({axis}));
  const auto mean_of = [&](Value terms) {
    return b.Op("mean", {terms}, {{"keep_dims", true}}, {{"axis", axes}});
  };
  const Value mean = mean_of(x);
  // Distances from the mean are only ever scaled down: if small ones vanish, epsilon outweighs them
  // anyway.
  const Value centred = b.Op("subtract", {x, mean});
  const Value factor =
      b.With("minimum", Rescale(b, centred, {{"keep_dims", true}}, {{"axis", axes}}).factor, 1);
  const Value scaled = b.Op("multiply", {centred, factor});
  const Value epsilon =
      b.Op("multiply", {b.With("multiply", factor, n.Float("epsilon", 1e-5)), factor});
  const Value variance = b.Op("add", {mean_of(b.Op("multiply", {scaled, scaled})), epsilon});
  return {b.Cast(y, n.Input(0)->dtype), b.Cast(mean, stash),
          b.Cast(b.Op("divide", {factor, b.Op("sqrt", {variance})}), stash)};
}

Values RmsNormalization(Node& n, Builder& b, const char* op) {
  n.Ignore({"stash_type"});
  const Value x = Widen(b, n.Input(0));
  Attributes attributes = Epsilon(n);
  attributes["axis"] = n.Int("axis", -1);
  attributes["rms"] = true;
  return {b.Cast(b.Op(op, {x, Parameter(n, b, 1, x)}, attributes), n.Input(1)->dtype)};
}

// The channels become the rows of an image, so that a pool averages neighbouring ones.
Values Lrn(Node& n, Builder& b, const char* op) {
  const Value x = Widen(b, n.Input(0));
  const int64_t size = n.Int("size");
  if (size < 1) return {n.Invalid("size must be positive")};
  const Value squares = Unsqueeze(b, Regroup(b, b.Op("multiply", {x, x}), 0), 1);
  const Value mean = b.Op(op, {squares},
                          {{"kernel", Ints{size, 1}},
                           {"pads", Ints{(size - 1) / 2, 0, size / 2, 0}},
                           {"count_pads", true}});
  const Value scaled = b.With("multiply", Reshape(b, mean, ShapeOf(b, x)), n.Float("alpha", 1e-4));
  const Value divisor =
      b.With("power", b.With("add", scaled, n.Float("bias", 1)), n.Float("beta", 0.75));
  return {b.Cast(b.Op("divide", {x, divisor}), n.Input(0)->dtype)};
}

Values LpNormalization(Node& n, Builder& b, const char* /*op*/) {
  const int64_t p = n.Int("p", 2);
  if (p != 1 && p != 2) n.Invalid("p must be 1 or 2");
  const Attributes along = {{"axis", Ints{n.Int("axis", -1)}}, {"keep_dims", true}};
  const Value x = Rescale(b, Widen(b, n.Input(0)), along).x;
  const Value norm = p == 1 ? b.Op("sum", {b.Op("abs", {x})}, along)
                            : b.Op("sqrt", {b.Op("sum_square", {x}, along)});
  const Value divisor = b.Op("select", {b.With("equal", norm, 0), b.Scalar(1, x->dtype), norm});
  return {b.Cast(b.Op("divide", {x, divisor}), n.Input(0)->dtype)};
}

Values MeanVarianceNormalization(Node& n, Builder& b, const char* op) {
  Attributes along = {{"keep_dims", true}};
  const Ints axes = n.List("axes").value_or(Ints{0, 2, 3});
  if (!axes.empty()) along["axis"] = axes;
  const auto [x, factor] = Rescale(b, Widen(b, n.Input(0)), along);
  const Value centred = b.Op("subtract", {x, b.Op(op, {x}, along)});
  const Value deviation = b.Op("sqrt", {b.Op(op, {b.Op("multiply", {centred, centred})}, along)});
  const Value epsilon = b.With("multiply", factor, n.Float("epsilon", 1e-9));
  const Value y = b.Op("divide", {centred, b.Op("add", {deviation, epsilon})});
  return {b.Cast(y, n.Input(0)->dtype)};
}

constexpr Converter kConverters[] = {
    {"BatchNormalization", BatchNormalization, "batch_norm"},
    {"GroupNormalization", GroupNormalization, "layer_norm"},
    {"InstanceNormalization", InstanceNormalization, "instance_norm"},
    {"LRN", Lrn, "average_pool"},
    {"LayerNormalization", LayerNormalization, "layer_norm"},
    {"LpNormalization", LpNormalization},
    {"MeanVarianceNormalization", MeanVarianceNormalization, "mean"},
    {"RMSNormalization", RmsNormalization, "layer_norm"},
};

}  // namespace

std::span<const Converter> NormalizationConverters() { return kConverters; }

}  // namespace tensord::importer
