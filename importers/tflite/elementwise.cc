// Converters for the operators that work element by element, in whichever order the axes are, and
// for reductions.
#include <algorithm>
#include <numeric>

#include "importers/common/compose.h"
#include "importers/tflite/converters.h"

namespace tensord::importer::tflite {
namespace {

// The real values of all the inputs, in one order of axes.
struct Aligned {
  Values values;
  bool channels_first = false;
};

Aligned Align(Node& n, Builder& b, int count) {
  Aligned inputs;
  bool fit = true;
  for (int i = 0; i < count; ++i) {
    if (n.IsChannelsFirst(i)) {
      inputs.channels_first = true;
    } else {
      // A file gives no axes to a tensor whose rank is unknown, as it does to a scalar.
      const size_t rank = n.DeclaredShape(i).size();
      fit = fit && rank <= 4 && (rank > 0 || n.Stored(i)->is_fixed);
    }
  }
  inputs.channels_first = inputs.channels_first && fit;
  for (int i = 0; i < count; ++i) {
    const size_t rank = n.IsChannelsFirst(i) ? 4 : n.DeclaredShape(i).size();
    Value x = n.Real(i, inputs.channels_first && rank == 4);
    if (inputs.channels_first && rank > 0 && rank < 4) {
      Ints axes(4 - rank);
      std::iota(axes.begin(), axes.end(), 0);
      x = Transpose(b, b.Op("expand_dims", {x}, {{"axis", axes}}), {0, 3, 1, 2});
    }
    inputs.values.push_back(x);
  }
  return inputs;
}

template <typename Function>
Operands Map(Node& n, Builder& b, int count, Function function) {
  const Aligned inputs = Align(n, b, count);
  return {{function(inputs.values), inputs.channels_first}};
}

template <int Count>
Operands Plain(Node& n, Builder& b, const char* op) {
  return Map(n, b, Count, [&](const Values& x) { return b.Op(op, x); });
}

// Translator::Define does the work, by the type and the quantization of the output.
Operands Requantize(Node& n, Builder& b, const char* /*op*/) {
  return Map(n, b, 1, [](const Values& x) { return x[0]; });
}

Operands Cast(Node& n, Builder& b, const char* /*op*/) {
  const bool channels_first = n.IsChannelsFirst(0);
  const Value x = n.Stored(0, channels_first);
  return {
      {IsFloat(x->dtype) && n.IsOutputQuantized() ? b.Cast(x, DType::kI32) : x, channels_first}};
}

template <typename Options>
Operands Arithmetic(Node& n, Builder& b, const char* op) {
  return Map(n, b, 2, [&](const Values& x) {
    return Activate(b, b.Op(op, x), n.options<Options>().activation());
  });
}

template <int Min, int Max>
Operands Clip(Node& n, Builder& b, const char* op) {
  return Map(n, b, 1, [&](const Values& x) {
    return b.Op(op, x, {{"min", double{Min}}, {"max", double{Max}}});
  });
}

Operands LeakyRelu(Node& n, Builder& b, const char* op) {
  const double alpha = n.options<schema::LeakyReluOptions>().alpha();
  return Map(n, b, 1, [&](const Values& x) { return b.Op(op, x, {{"alpha", alpha}}); });
}

Operands Gelu(Node& n, Builder& b, const char* op) {
  const bool approximate = n.options<schema::GeluOptions>().approximate();
  return Map(n, b, 1, [&](const Values& x) { return b.Op(op, x, {{"approximate", approximate}}); });
}

Operands Rsqrt(Node& n, Builder& b, const char* op) {
  return Map(n, b, 1, [&](const Values& x) { return b.Op("reciprocal", {b.Op(op, x)}); });
}

Operands Square(Node& n, Builder& b, const char* op) {
  return Map(n, b, op != nullptr ? 2 : 1, [&](const Values& x) {
    const Value root = op != nullptr ? b.Op(op, x) : x[0];
    return b.Op("multiply", {root, root});
  });
}

Operands FloorDiv(Node& n, Builder& b, const char* op) {
  return Map(n, b, 2, [&](const Values& x) {
    if (IsFloat(x[0]->dtype)) return b.Op("floor", {b.Op(op, x)});
    return b.Op(op, {b.Op("subtract", {x[0], b.Op("mod", x)}), x[1]});
  });
}

Operands AddN(Node& n, Builder& b, const char* op) {
  return Map(n, b, std::max(n.num_inputs(), 1), [&](const Values& x) {
    return std::accumulate(x.begin() + 1, x.end(), x[0], [&](Value sum, Value next) {
      return b.Op(op, {sum, next});
    });
  });
}

// A condition of one axis chooses along the first.
Operands SelectRows(Node& n, Builder& b, const char* op) {
  const Value condition = n.Stored(0);
  const Value more = b.Op("subtract", {RankOf(b, n.Real(1)), RankOf(b, condition)});
  return {b.Op(op, {AppendAxes(b, condition, more), n.Real(1), n.Real(2)})};
}

Operands Reduce(Node& n, Builder& b, const char* op) {
  const bool keeps = n.options<schema::ReducerOptions>().keep_dims();
  Value axes = n.List(1);
  bool channels_first = false;
  if (std::optional<Ints> known = IntsOf(axes)) {
    if (known->empty()) return {n.Real(0)};
    const auto rank = std::ssize(n.DeclaredShape(0));
    for (int64_t& axis : *known) axis += axis < 0 && axis >= -rank ? rank : 0;
    std::ranges::sort(*known);
    known->erase(std::unique(known->begin(), known->end()), known->end());
    channels_first = n.IsChannelsFirst(0) && (keeps || known == Ints{1, 2});
    if (channels_first) std::ranges::transform(*known, known->begin(), ChannelsFirstAxis);
    axes = b.List(*known);
  }
  return {{b.Op(op, {n.Real(0, channels_first)}, {{"keep_dims", keeps}}, {{"axis", axes}}),
           channels_first && keeps}};
}

Operands ArgExtreme(Node& n, Builder& b, const char* op) {
  return {b.Op(op, {n.Stored(0)}, {{"dtype", "i64"}}, {{"axis", n.List(1)}})};
}

Operands Cumsum(Node& n, Builder& b, const char* op) {
  const auto& options = n.options<schema::CumsumOptions>();
  return {b.Op(op, {n.Real(0)},
               {{"exclusive", options.exclusive()}, {"reverse", options.reverse()}},
               {{"axis", n.List(1)}})};
}

constexpr Converter kConverters[] = {
    {"ABS", Plain<1>, "abs"},
    {"ADD", Arithmetic<schema::AddOptions>, "add"},
    {"ADD_N", AddN, "add"},
    {"ARG_MAX", ArgExtreme, "argmax"},
    {"ARG_MIN", ArgExtreme, "argmin"},
    {"BITWISE_XOR", Plain<2>, "bitwise_xor"},
    {"CAST", Cast},
    {"CEIL", Plain<1>, "ceil"},
    {"COS", Plain<1>, "cos"},
    {"CUMSUM", Cumsum, "cumsum"},
    {"DENSIFY", Requantize},
    {"DEQUANTIZE", Requantize},
    {"DIV", Arithmetic<schema::DivOptions>, "divide"},
    {"ELU", Plain<1>, "elu"},
    {"EQUAL", Plain<2>, "equal"},
    {"EXP", Plain<1>, "exp"},
    {"FLOOR", Plain<1>, "floor"},
    {"FLOOR_DIV", FloorDiv, "divide"},
    {"FLOOR_MOD", Plain<2>, "mod"},
    {"GELU", Gelu, "gelu"},
    {"GREATER", Plain<2>, "greater"},
    {"GREATER_EQUAL", Plain<2>, "greater_equal"},
    {"HARD_SWISH", Plain<1>, "hard_swish"},
    {"LEAKY_RELU", LeakyRelu, "leaky_relu"},
    {"LESS", Plain<2>, "less"},
    {"LESS_EQUAL", Plain<2>, "less_equal"},
    {"LOG", Plain<1>, "log"},
    {"LOGICAL_AND", Plain<2>, "logical_and"},
    {"LOGICAL_NOT", Plain<1>, "logical_not"},
    {"LOGICAL_OR", Plain<2>, "logical_or"},
    {"LOGISTIC", Plain<1>, "sigmoid"},
    {"MAXIMUM", Plain<2>, "maximum"},
    {"MEAN", Reduce, "mean"},
    {"MINIMUM", Plain<2>, "minimum"},
    {"MUL", Arithmetic<schema::MulOptions>, "multiply"},
    {"NEG", Plain<1>, "negative"},
    {"NOT_EQUAL", Plain<2>, "not_equal"},
    {"POW", Plain<2>, "power"},
    {"PRELU", Plain<2>, "prelu"},
    {"QUANTIZE", Requantize},
    {"REDUCE_ALL", Reduce, "min"},
    {"REDUCE_ANY", Reduce, "max"},
    {"REDUCE_MAX", Reduce, "max"},
    {"REDUCE_MIN", Reduce, "min"},
    {"REDUCE_PROD", Reduce, "prod"},
    {"RELU", Plain<1>, "relu"},
    {"RELU6", Clip<0, 6>, "clip"},
    {"RELU_0_TO_1", Clip<0, 1>, "clip"},
    {"RELU_N1_TO_1", Clip<-1, 1>, "clip"},
    {"RIGHT_SHIFT", Plain<2>, "shift_right"},
    {"ROUND", Plain<1>, "round"},
    {"RSQRT", Rsqrt, "sqrt"},
    {"SELECT", SelectRows, "select"},
    {"SELECT_V2", Plain<3>, "select"},
    {"SIGN", Plain<1>, "sign"},
    {"SIN", Plain<1>, "sin"},
    {"SQRT", Plain<1>, "sqrt"},
    {"SQUARE", Square},
    {"SQUARED_DIFFERENCE", Square, "subtract"},
    {"SUB", Arithmetic<schema::SubOptions>, "subtract"},
    {"SUM", Reduce, "sum"},
    {"TANH", Plain<1>, "tanh"},
};

}  // namespace

Value Activate(Builder& b, Value x, schema::Activation activation) {
  using enum schema::Activation;
  switch (activation) {
    case NONE:
      return x;
    case RELU:
      return b.Op("relu", {x});
    case RELU6:
      return b.Op("clip", {x}, {{"min", 0.0}, {"max", 6.0}});
    case RELU_N1_TO_1:
      return b.Op("clip", {x}, {{"min", -1.0}, {"max", 1.0}});
    default:
      b.Refuse("with the fused activation " + std::to_string(static_cast<int>(activation)));
      return x;
  }
}

std::span<const Converter> ElementwiseConverters() { return kConverters; }

}  // namespace tensord::importer::tflite
