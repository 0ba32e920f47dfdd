// Converters for Fourier transforms, their windows and filters, and random numbers.
#include <bit>
#include <cmath>
#include <numbers>

#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

Values Dft(Node& n, Builder& b, const char* op) {
  const Value axis = n.opset() < 20 ? b.List({n.Int("axis", 1)}) : n.Optional(2);
  return {b.Op(op, {n.Input(0)}, {{"inverse", n.Flag("inverse")}, {"onesided", n.Flag("onesided")}},
               {{"length", n.Optional(1)}, {"axis", axis}})};
}

Value AsList(Builder& b, Value number) {
  return Reshape(b, b.Cast(number, DType::kI64), b.List({1}));
}

Values Stft(Node& n, Builder& b, const char* op) {
  // Some exporters leave out the last axis of a real signal.
  const Value signal =
      Reshape(b, n.Input(0),
              Join(b, {ShapeOf(b, n.Input(0), 0, 2), Product(b, ShapeOf(b, n.Input(0), 2))}));
  const Value step = AsList(b, n.Input(1));
  const Value window = n.Optional(2);
  const Value length = n.Optional(3) != nullptr ? AsList(b, n.Input(3))
                                                : Extent(b, window != nullptr ? window : signal,
                                                         window != nullptr ? 0 : 1);
  const Value starts =
      b.Op("range", {}, {{"start", 0.0}},
           {{"limit", b.With("add", b.Op("subtract", {Extent(b, signal, 1), length}), 1)},
            {"delta", step}});
  const Value places = b.Op("add", {Unsqueeze(b, starts, 1), Iota(b, length)});
  Value frames = b.Op("gather", {signal, places}, {{"axis", 1}, {"mode", "fill"}});
  if (window != nullptr) frames = b.Op("multiply", {frames, Unsqueeze(b, window, 1)});
  return {b.Op(op, {frames}, {{"onesided", n.Flag("onesided", true)}})};
}

// The sum of terms[k] cos(2 pi k i / period).
Values CosineWindow(Node& n, Builder& b, const Floats& terms) {
  const DType dtype = n.Type("output_datatype", DType::kF32);
  const DType real = dtype == DType::kF64 ? dtype : DType::kF32;
  const Value size = AsList(b, n.Input(0));
  const Value period = b.Cast(b.With("subtract", size, n.Flag("periodic", true) ? 0 : 1), real);
  const Value angles =
      b.Op("multiply", {b.Cast(Iota(b, size), real),
                        b.Op("divide", {b.Scalar(2 * std::numbers::pi, real), period})});
  Value sum = b.Scalar(terms[0], real);
  for (size_t k = 1; k < terms.size(); ++k)
    sum = b.Op(
        "add",
        {sum, b.With("multiply", b.Op("cos", {b.With("multiply", angles, static_cast<double>(k))}),
                     terms[k])});
  return {b.Cast(sum, dtype)};
}

Values HannWindow(Node& n, Builder& b, const char* /*op*/) {
  return CosineWindow(n, b, {0.5, -0.5});
}

Values HammingWindow(Node& n, Builder& b, const char* /*op*/) {
  if (n.opset() < 29) return CosineWindow(n, b, {25.0 / 46, -21.0 / 46});
  return CosineWindow(n, b, {n.Float("alpha", 0.54), -n.Float("beta", 0.46)});
}

Values BlackmanWindow(Node& n, Builder& b, const char* /*op*/) {
  return CosineWindow(n, b, {0.42, -0.5, 0.08});
}

// Triangles between bins that are evenly spaced on the mel scale.
Values MelWeightMatrix(Node& n, Builder& b, const char* /*op*/) {
  const auto real = [&](Value x) { return b.Cast(x, DType::kF64); };
  const auto mel = [&](int input) {
    return b.Op("log1p", {b.With("divide", real(n.Input(input)), 700)});
  };
  const Value points = b.With("add", AsList(b, n.Input(0)), 2);
  const Value step = b.Op("divide", {b.Op("subtract", {mel(4), mel(3)}), real(points)});
  const Value hertz = b.With(
      "multiply",
      b.Op("expm1", {b.Op("add", {b.Op("multiply", {real(Iota(b, points)), step}), mel(3)})}), 700);
  const Value bins =
      b.Op("floor", {b.Op("divide", {b.Op("multiply", {b.With("add", real(n.Input(1)), 1), hertz}),
                                     real(n.Input(2))})});
  const Value low = SliceAxis(b, bins, 0, nullptr, b.List({-2}));
  const Value peak = SliceAxis(b, bins, 0, b.List({1}), b.List({-1}));
  const Value high = SliceAxis(b, bins, 0, b.List({2}), nullptr);
  const Value bin =
      Unsqueeze(b, real(Iota(b, b.With("add", b.With("divide", AsList(b, n.Input(1)), 2), 1))), 1);
  const auto slope = [&](Value foot) {
    return b.Op("relu",
                {b.Op("divide", {b.Op("subtract", {bin, foot}), b.Op("subtract", {peak, foot})})});
  };
  const Value zero = b.Scalar(0, DType::kF64);
  const Value rising = b.Op("select", {b.Op("greater", {peak, low}), slope(low), zero});
  const Value falling = b.Op("select", {b.Op("greater", {high, peak}), slope(high), zero});
  const Value sides = b.Op("select", {b.Op("less", {bin, peak}), rising, falling});
  return {b.Cast(b.Op("select", {b.Op("equal", {bin, peak}), b.Scalar(1, DType::kF64), sides}),
                 n.Type("output_datatype", DType::kF32))};
}

// Numbers of f32. With a seed, each trip of a loop still gets its own.
Value Draw(Node& n, Builder& b, const char* distribution, Value shape) {
  Attributes attributes = {{"distribution", distribution}};
  if (n.Has("seed")) attributes["seed"] = std::bit_cast<int64_t>(n.Float("seed", 0));
  constexpr double kTripsApart = 1000000007;
  Value stream = nullptr;
  for (const Value trip : b.trips())
    stream =
        stream != nullptr ? b.Op("add", {b.With("multiply", stream, kTripsApart), trip}) : trip;
  return b.Op("random", {stream}, attributes, {{"shape", shape}});
}

// Also converts the operators that take their shape from an input.
Values Random(Node& n, Builder& b, const char* op) {
  const Value like = n.Optional(0);
  const Value shape = like != nullptr ? ShapeOf(b, like) : n.Constant("shape");
  if (shape == nullptr) return {n.Invalid("it has no shape")};
  const bool is_normal = std::string_view(op) == "normal";
  const double offset = n.Float(is_normal ? "mean" : "low", 0);
  const double scale = is_normal ? n.Float("scale", 1) : n.Float("high", 1) - offset;
  const Value numbers = b.With("add", b.With("multiply", Draw(n, b, op, shape), scale), offset);
  return {b.Cast(numbers, n.Type("dtype", like != nullptr ? like->dtype : DType::kF32))};
}

Values Bernoulli(Node& n, Builder& b, const char* op) {
  const Value chances = n.Input(0);
  const Value hits =
      b.Op("less", {Draw(n, b, op, ShapeOf(b, chances)), b.Cast(chances, DType::kF32)});
  return {b.Cast(hits, n.Type("dtype", chances->dtype))};
}

// A sample is the number of classes whose running sum of chances it has passed.
Values Multinomial(Node& n, Builder& b, const char* op) {
  const Value logits = Unsqueeze(b, b.Cast(n.Input(0), DType::kF32), 1);
  const Value sums = b.Op("cumsum", {b.Op("softmax", {logits})}, {{"axis", 2}});
  const Value fractions =
      Draw(n, b, op, Join(b, {Extent(b, logits, 0), b.List({n.Int("sample_size", 1), 1})}));
  const Value samples = b.Op("multiply", {fractions, SliceAxis(b, sums, 2, b.List({-1}), nullptr)});
  const Value passed = b.Op("less_equal", {SliceAxis(b, sums, 2, nullptr, b.List({-1})), samples});
  return {b.Op("sum", {b.Cast(passed, n.Type("dtype", DType::kI32))}, {{"axis", Ints{2}}})};
}

constexpr Converter kConverters[] = {
    {"Bernoulli", Bernoulli, "uniform"},
    {"BlackmanWindow", BlackmanWindow},
    {"DFT", Dft, "dft"},
    {"HammingWindow", HammingWindow},
    {"HannWindow", HannWindow},
    {"MelWeightMatrix", MelWeightMatrix},
    {"Multinomial", Multinomial, "uniform"},
    {"RandomNormal", Random, "normal"},
    {"RandomNormalLike", Random, "normal"},
    {"RandomUniform", Random, "uniform"},
    {"RandomUniformLike", Random, "uniform"},
    {"STFT", Stft, "dft"},
};

}  // namespace

std::span<const Converter> SignalConverters() { return kConverters; }

}  // namespace tensord::importer
