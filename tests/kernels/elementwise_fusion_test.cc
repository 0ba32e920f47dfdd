#include <numbers>

#include "absl/strings/str_join.h"
#include "harness.h"

namespace tensord {
namespace {

using enum DType;
using Name = std::string;

// Spells out a graph of one input, x, and one output.
struct Writer {
  Name operator()(const char* op, std::vector<Name> inputs, Attributes attributes = {}) {
    return graph.Add(op, std::move(inputs), std::move(attributes));
  }
  Name operator()(double scalar) {
    return graph.AddConstant<float>({}, {static_cast<float>(scalar)});
  }
  Name Row(const Shape& shape = {4}) { return graph.AddConstant<float>(shape, {1, -2, 3, 0.5}); }
  Name Mean(const Name& of, int axis = -1) {
    return graph.Add("mean", {of}, {{"axis", axis}, {"keep_dims", true}});
  }
  Name Cast(const Name& of, const char* dtype) {
    return graph.Add("cast", {of}, {{"dtype", dtype}});
  }
  Name Deviation(const Name& square, int axis = -1) {
    return graph.Add("sqrt", {graph.Add("add", {Mean(square, axis), (*this)(1e-3)})});
  }

  Graph graph;
  Name x = graph.AddInput();
};

struct Case {
  const char* name;
  const char* nodes;  // After optimizing.
  Name (*write)(Writer& w);
};

Name Ramp(Writer& w) { return w("clip", {w("add", {w.x, w(3)})}, {{"min", 0}, {"max", 6}}); }
Name ErfGate(Writer& w, double root) {
  return w("add", {w("erf", {w("divide", {w.x, w(root)})}), w(1)});
}

// clang-format off
const Case kIdioms[] = {
    {"silu", "silu", [](Writer& w) { return w("multiply", {w("sigmoid", {w.x}), w.x}); }},
    {"gate of another value", "chain", [](Writer& w) {
       return w("multiply", {w("sigmoid", {w("abs", {w.x})}), w.x}); }},
    {"gelu, halved last", "gelu", [](Writer& w) {
       return w("multiply", {w("multiply", {w.x, ErfGate(w, std::numbers::sqrt2)}), w(0.5)}); }},
    {"gelu, halved first", "gelu", [](Writer& w) {
       return w("multiply", {w("multiply", {w.x, w(0.5)}), ErfGate(w, std::numbers::sqrt2)}); }},
    {"not quite gelu", "chain", [](Writer& w) {
       return w("multiply", {w("multiply", {w.x, w(0.5)}), ErfGate(w, 1.41)}); }},
    {"gelu by tanh", "gelu", [](Writer& w) {
       const Name sum = w("add", {w.x, w("multiply", {w(0.044715), w("power", {w.x, w(3)})})});
       const Name gate = w("add", {w(1), w("tanh", {w("multiply", {sum, w(0.7978845608)})})});
       return w("multiply", {w("multiply", {w(0.5), w.x}), gate}); }},
    {"hard_sigmoid", "hard_sigmoid", [](Writer& w) { return w("divide", {Ramp(w), w(6)}); }},
    {"hard_swish by clip", "hard_swish", [](Writer& w) {
       return w("divide", {w("multiply", {w.x, Ramp(w)}), w(6)}); }},
    {"hard_swish by hard_sigmoid", "hard_swish", [](Writer& w) {
       return w("multiply", {w.x, w("divide", {Ramp(w), w(6)})}); }},
    {"a ramp that wraps", "chain", [](Writer& w) {
       const Name i = w.Cast(w("multiply", {w.x, w(1e6)}), "i16");
       const Name sum = w("add", {i, w.graph.AddConstant<int16_t>({}, {3})});
       return w("divide", {w("clip", {sum}, {{"min", 0}, {"max", 6}}), w(6)}); }},
    {"constants of other types", "hard_sigmoid", [](Writer& w) {
       return w("divide", {Ramp(w), w.graph.AddConstant<uint8_t>({}, {6})}); }},
    {"another slope", "chain", [](Writer& w) {
       return w("multiply", {w.x, w("hard_sigmoid", {w.x})}); }},
    {"relu", "relu", [](Writer& w) { return w("maximum", {w(0), w.x}); }},
    {"clip", "clip", [](Writer& w) { return w("minimum", {w("maximum", {w.x, w(-1)}), w(2)}); }},
    {"crossed bounds", "clip", [](Writer& w) {
       return w("maximum", {w("minimum", {w.x, w(-1)}), w(2)}); }},
    {"a bound that adds an axis", "maximum", [](Writer& w) {
       return w("maximum", {w.x, w.graph.AddConstant<float>({1, 1, 1, 1}, {0})}); }},
    {"idle casts", "silu", [](Writer& w) {
       return w("multiply", {w.Cast(w.Cast(w.x, "f32"), "f32"), w("sigmoid", {w.x})}); }},
    {"layer_norm", "layer_norm", [](Writer& w) {
       const Name d = w("subtract", {w.x, w.Mean(w.x)});
       const Name y = w("divide", {d, w.Deviation(w("power", {d, w(2)}))});
       return w("add", {w("multiply", {w.Row(), y}), w.Row()}); }},
    {"rms", "layer_norm", [](Writer& w) {
       const Name inverse = w("divide", {w(1), w.Deviation(w("multiply", {w.x, w.x}))});
       return w("multiply", {w("multiply", {w.x, inverse}), w.Row()}); }},
    {"a middle axis", "multiply mean chain divide", [](Writer& w) {
       return w("divide", {w.x, w.Deviation(w("multiply", {w.x, w.x}), 1)}); }},
};

const Case kChains[] = {
    {"normalize", "chain", [](Writer& w) {
       return w("divide", {w("subtract", {w.x, w.Row({4, 1})}), w.Row()}); }},
    {"floor alone", "floor", [](Writer& w) { return w("floor", {w.x}); }},
    {"a shared value", "chain", [](Writer& w) {
       const Name f = w("floor", {w.x});
       return w("select", {w("less", {f, w(0)}), w("exp", {f}), w("multiply", {f, f})}); }},
    {"a value that leaves", "exp mean chain", [](Writer& w) {
       const Name e = w("exp", {w.x});
       return w("abs", {w("divide", {e, w.Mean(e)})}); }},
    {"a smaller value", "mean tanh chain", [](Writer& w) {
       return w("abs", {w("add", {w.x, w("tanh", {w.Mean(w.x)})})}); }},
    {"rounding to f16", "chain", [](Writer& w) {
       const Name h = w.Cast(w.x, "f16");
       return w.Cast(w("subtract", {w("multiply", {h, h}), h}), "f32"); }},
    {"wrapping", "chain", [](Writer& w) {
       const Name i = w.Cast(w("multiply", {w.x, w(50)}), "i8");
       return w.Cast(w("divide", {w("multiply", {i, i}), i}, {{"dtype", "i8"}}), "f32"); }},
    {"bytes alone", "cast max chain", [](Writer& w) {
       const Name u = w.Cast(w.x, "i8");
       return w("maximum", {w("multiply", {w("bitwise_not", {u}), u}), w("max", {u})}); }},
    {"promotion", "chain", [](Writer& w) {
       const Name i = w.Cast(w("multiply", {w.x, w(50)}), "i8");
       return w("add", {w("divide", {i, w.Cast(w.x, "u16")}), w.x}); }},
    {"quantizing", "chain", [](Writer& w) {
       const Name scale = w.Row();
       const Name zero = w.graph.AddConstant<int8_t>({4}, {1, 2, 3, 120});
       return w("add", {w("dequantize", {w("quantize", {w.x, scale, zero}), scale, zero}), scale}); }},
    {"too many inputs", "chain chain", [](Writer& w) {
       Name y = w.x;
       for (int i = 0; i < 8; ++i) y = w("add", {y, w(i)});
       return y; }},
};
// clang-format on

class ElementwiseFusionTest : public BackendTest {
 protected:
  // Returns the steps that are left.
  std::vector<std::string> Compare(const Graph& graph, const Shape& shape, double tolerance) {
    const GuardedTensor x = RandomTensor(random_, Dense(kF32, shape), Random::Values::kModerate);
    const auto fused = backend().RunGraph(graph, {x}, true);
    // The other operators' OpenCL programs would take long to build, so idioms meet the reference.
    const auto plain =
        (tolerance == 0 ? backend() : Backend("reference")).RunGraph(graph, {x}, false);
    for (size_t i = 0; i < plain.outputs.size(); ++i) {
      EXPECT_TRUE(
          AreClose(fused.outputs[i].Values(), plain.outputs[i].Values(), tolerance, tolerance));
    }
    return fused.ops;
  }

  void Expect(std::span<const Case> cases, double tolerance) {
    for (const Case& c : cases) {
      SCOPED_TRACE(c.name);
      const std::string_view nodes = c.nodes;
      if (backend().is_opencl() && nodes != "chain") continue;
      Writer w;
      w.graph.AddOutput(c.write(w));
      EXPECT_EQ(absl::StrJoin(Compare(w.graph, {Scaled(77), 4, 4}, tolerance), " "), nodes);
    }
  }

  Random random_{1};
};

TEST_P(ElementwiseFusionTest, IdiomsBecomeOneOperator) { Expect(kIdioms, 1e-5); }

TEST_P(ElementwiseFusionTest, ChainsKeepEveryBit) { Expect(kChains, 0); }

TEST_P(ElementwiseFusionTest, AScaleStaysAlongItsAxis) {
  Writer w;
  const Name stored = w.graph.AddConstant<int8_t>({4, 1}, {1, 2, 3, 4});
  w.graph.AddOutput(w("dequantize", {stored, w("abs", {w.x})}, {{"axis", 0}}));
  EXPECT_EQ(Compare(w.graph, {4}, 0).size(), 2);
}

TEST_P(ElementwiseFusionTest, RandomGraphsKeepEveryBit) {
  for (int i = 0; i < Scaled(60); ++i) {
    Writer w;
    std::vector<Name> values = {w.x, w.Row(), w.Row({4, 1})};
    const auto recent = [&] {
      return values[std::max<int64_t>(std::ssize(values) - 1 - random_.Int(0, 1 + i % 12), 0)];
    };
    for (int64_t left = random_.Int(2, 60); left > 0; --left) {
      const auto* unary = random_.Pick<const char*>({"negative", "round", "tanh", "softsign"});
      const auto* binary = random_.Pick<const char*>({"add", "subtract", "prelu"});
      const auto* dtype = random_.Pick<const char*>({"bf16", "u8", "i16", "bool"});
      values.push_back(random_.Chance(0.6)   ? w(binary, {recent(), recent()})
                       : random_.Chance(0.7) ? w(unary, {recent()})
                                             : w.Cast(w.Cast(recent(), dtype), "f32"));
      if (left == 1 || random_.Chance(0.05)) w.graph.AddOutput(w("add", {values.back(), w.x}));
    }
    Compare(w.graph, {random_.Int(0, 80), 4, 4}, 0);
  }
}

INSTANTIATE_FOR_BACKENDS(ElementwiseFusionTest);

TEST(LongChainTest, IsCutIntoPieces) {
  Writer w;
  Name y = w.x;
  for (int i = 0; i < 31 * 500; ++i) y = w("negative", {y});
  w.graph.AddOutput(y);
  const GuardedTensor x(Dense(kF32, {2}), {3, -4});
  const auto result = Backend("reference").RunGraph(w.graph, {x}, true);
  EXPECT_EQ(result.ops, std::vector<std::string>(500, "chain"));
  EXPECT_TRUE(SameValues(result.outputs[0].Values(), {3, -4}));
}

}  // namespace
}  // namespace tensord
