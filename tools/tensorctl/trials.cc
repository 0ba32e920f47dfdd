#include "tools/tensorctl/trials.h"

#include <cmath>
#include <random>

namespace tensord {
namespace {

struct Arithmetic {
  const char* name;
  double layer_tolerance;
  double network_tolerance;
};
// In int8 a result near a tie may round the other way, and a network carries that on.
constexpr Arithmetic kF32 = {"f32", 1e-4, 1e-3};
constexpr Arithmetic kF16 = {"f16", 1e-2, 2e-2};
constexpr Arithmetic kInt8 = {"i8", 1e-2, 5e-2};

// The root mean square of the whole numbers from -127 to 127.
constexpr double kLevelSpread = 73.6;

struct Image {
  std::string value;
  int64_t channels;
};

// Builds a network in one arithmetic, or its twin in f64.
class Layers {
 public:
  Layers(const Arithmetic& arithmetic, bool in_f64)
      : is_half_(&arithmetic == &kF16), is_int8_(&arithmetic == &kInt8), in_f64_(in_f64) {}

  Image Input(int64_t channels) {
    return {Cast(graph_.AddInput(), in_f64_ ? "f64" : is_int8_ ? "i8" : "f32"), channels};
  }

  // Its weights keep the values about as large as they are.
  Image Conv(const Image& x, int64_t channels, int64_t side, int64_t stride, bool rectifies,
             int64_t groups = 1) {
    const int64_t depth = x.channels / groups;
    const Shape shape = {channels, depth, side, side};
    const auto scale = static_cast<float>(
        std::sqrt((rectifies ? 1.8 : 0.8) / static_cast<double>(depth * side * side)) /
        kLevelSpread);
    std::vector<int8_t> levels(channels * depth * side * side);
    for (int8_t& level : levels)
      level = static_cast<int8_t>(static_cast<int>(random_() % 255) - 127);
    Attributes attributes = {
        {"strides", Ints(2, stride)}, {"pads", Ints(4, side / 2)}, {"groups", groups}};
    const int64_t least = rectifies ? 0 : -128;
    if (is_int8_ && !in_f64_) {
      attributes.insert({{"dtype", "i8"}, {"min", least}});
      const std::string zero = graph_.AddConstant<int8_t>({}, {0});
      return {graph_.Add("quantized_conv",
                         {x.value, graph_.AddConstant(shape, levels), zero, zero,
                          graph_.AddConstant<float>({}, {scale})},
                         attributes),
              channels};
    }
    if (is_half_ && !in_f64_) attributes["precision"] = "f16";
    const std::string weights =
        in_f64_ ? Scaled<double>(shape, levels, scale) : Scaled<float>(shape, levels, scale);
    std::string y = graph_.Add("conv", {x.value, weights}, attributes);
    if (is_int8_) return {ToLevels(y, least), channels};
    return {rectifies ? graph_.Add("relu", {y}) : y, channels};
  }

  Image Add(const Image& a, const Image& b, bool rectifies) {
    const int64_t least = rectifies ? 0 : -128;
    if (is_int8_ && !in_f64_) {
      return {graph_.Add("quantized_add", {a.value, b.value},
                         {{"factors", Floats{1, 1}}, {"zero_points", Ints{0, 0}}, {"min", least}}),
              a.channels};
    }
    const std::string sum = graph_.Add("add", {a.value, b.value});
    if (is_int8_) return {ToLevels(sum, least), a.channels};
    return {rectifies ? graph_.Add("relu", {sum}) : sum, a.channels};
  }

  Image MaxPool(const Image& x) {
    const Attributes window = {
        {"kernel", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"pads", Ints(4, 1)}};
    return {graph_.Add("max_pool", {x.value}, window), x.channels};
  }

  // With `pools`, each output is the mean of four pixels.
  Graph Finish(const Image& x, bool pools) {
    const std::string y = Cast(x.value, "f32");
    graph_.AddOutput(pools ? graph_.Add("average_pool", {y}, {{"kernel", Ints{2, 2}}}) : y);
    return std::move(graph_);
  }

 private:
  std::string Cast(const std::string& x, const char* dtype) {
    return graph_.Add("cast", {x}, {{"dtype", dtype}});
  }

  std::string ToLevels(const std::string& x, int64_t least) {
    return graph_.Add("clip", {graph_.Add("round", {x})},
                      {{"min", static_cast<double>(least)}, {"max", 127.0}});
  }

  template <typename T>
  std::string Scaled(const Shape& shape, const std::vector<int8_t>& levels, float scale) {
    std::vector<T> weights(levels.begin(), levels.end());
    for (T& weight : weights) weight *= scale;
    return graph_.AddConstant(shape, weights);
  }

  const bool is_half_;
  const bool is_int8_;
  const bool in_f64_;
  Graph graph_;
  std::minstd_rand random_{1};
};

// These two have the layers of their namesakes, up to the classifier.
Graph MobileNetV2(Layers layers) {
  struct Stage {
    int64_t expansion, channels, blocks, stride;
  };
  constexpr Stage kStages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                               {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  Image x = layers.Conv(layers.Input(3), 32, 3, 2, true);
  for (const auto& [expansion, channels, blocks, stride] : kStages) {
    for (int64_t i = 0; i < blocks; ++i) {
      Image y = expansion == 1 ? x : layers.Conv(x, x.channels * expansion, 1, 1, true);
      y = layers.Conv(y, y.channels, 3, i == 0 ? stride : 1, true, y.channels);
      y = layers.Conv(y, channels, 1, 1, false);
      x = i == 0 ? y : layers.Add(x, y, false);
    }
  }
  return layers.Finish(layers.Conv(x, 1280, 1, 1, true), true);
}

Graph ResNet18(Layers layers) {
  Image x = layers.MaxPool(layers.Conv(layers.Input(3), 64, 7, 2, true));
  for (const int64_t channels : {64, 64, 128, 128, 256, 256, 512, 512}) {
    const int64_t stride = channels == x.channels ? 1 : 2;
    const Image y = layers.Conv(layers.Conv(x, channels, 3, stride, true), channels, 3, 1, false);
    x = layers.Add(stride == 1 ? x : layers.Conv(x, channels, 1, stride, false), y, true);
  }
  return layers.Finish(x, true);
}

void AddNetworks(const Arithmetic& arithmetic, std::vector<Trial>& trials) {
  for (const auto& [name, network] :
       {std::pair("MobileNetV2", &MobileNetV2), std::pair("ResNet-18", &ResNet18)}) {
    const auto make = [&arithmetic, build = network](bool in_f64) {
      return build({arithmetic, in_f64});
    };
    // The twin is slow, so the picture that is checked is small.
    trials.push_back({name,
                      arithmetic.name,
                      make,
                      {1, 3, 64, 64},
                      {1, 3, 224, 224},
                      arithmetic.network_tolerance});
  }
}

void AddConvolutions(const Arithmetic& arithmetic, std::vector<Trial>& trials) {
  struct Layer {
    const char* name;
    int64_t in, out, side, stride, groups;
  };
  constexpr Layer kLayers[] = {{"conv, 1 x 1", 200, 36, 1, 1, 1},
                               {"conv, 3 x 3", 24, 40, 3, 1, 1},
                               {"conv, grouped and strided", 18, 15, 5, 2, 3},
                               {"conv, depthwise", 22, 22, 3, 1, 22}};
  for (const Layer& layer : kLayers) {
    const auto make = [&arithmetic, layer](bool in_f64) {
      Layers layers(arithmetic, in_f64);
      const Image x = layers.Input(layer.in);
      return layers.Finish(layers.Conv(x, layer.out, layer.side, layer.stride, false, layer.groups),
                           false);
    };
    trials.push_back(
        {layer.name, arithmetic.name, make, {2, layer.in, 13, 17}, {}, arithmetic.layer_tolerance});
  }
}

// The operator's inputs are all the same tensor, of values from -4 to 4 that f16 holds exactly.
void AddOperator(const char* op, const Attributes& attributes, const char* dtype, int inputs,
                 std::vector<Trial>& trials) {
  const auto make = [=](bool in_f64) {
    Graph graph;
    std::string x = graph.AddInput();
    const bool is_float = dtype[0] == 'f';
    if (is_float) x = graph.Add("multiply", {x, graph.AddConstant<float>({}, {1.0F / 32})});
    x = graph.Add("cast", {x}, {{"dtype", in_f64 ? "f64" : dtype}});
    const std::string y = graph.Add(op, std::vector(inputs, x), attributes);
    graph.AddOutput(graph.Add("cast", {y}, {{"dtype", "f32"}}));
    return graph;
  };
  const double tolerance = dtype == std::string_view("f16") ? 2e-3 : 1e-5;
  trials.push_back({op, dtype, make, {2, 6, 37, 37}, {}, tolerance});
}

}  // namespace

std::vector<Trial> ListTrials() {
  std::vector<Trial> trials;
  for (const auto add : {AddNetworks, AddConvolutions}) {
    for (const Arithmetic* arithmetic : {&kF32, &kF16, &kInt8}) add(*arithmetic, trials);
  }
  const Attributes last = {{"axis", -1}};
  const Attributes window = {{"kernel", Ints{3, 2}}, {"pads", Ints(4, 1)}};
  for (const char* dtype : {"f32", "f16"}) {
    for (const char* op : {"add", "multiply", "matmul", "concat"})
      AddOperator(op, {}, dtype, 2, trials);
    for (const char* op :
         {"exp", "tanh", "sigmoid", "gelu", "sin", "floor", "softmax", "transpose"})
      AddOperator(op, {}, dtype, 1, trials);
    for (const char* op : {"sum", "mean", "max", "argmax", "cumsum"})
      AddOperator(op, last, dtype, 1, trials);
    for (const char* op : {"max_pool", "average_pool"}) AddOperator(op, window, dtype, 1, trials);
    AddOperator("pad", {{"pads", Ints(8, 1)}, {"mode", "reflect"}}, dtype, 1, trials);
    AddOperator("interpolate", {{"scales", Floats{1, 1, 2, 0.5}}, {"mode", "linear"}}, dtype, 1,
                trials);
  }
  for (const char* dtype : {"i32", "i64"}) {
    for (const char* op : {"multiply", "matmul"}) AddOperator(op, {}, dtype, 2, trials);
    for (const char* op : {"sum", "argmin"}) AddOperator(op, last, dtype, 1, trials);
  }
  return trials;
}

}  // namespace tensord
