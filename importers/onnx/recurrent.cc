// Converters for LSTM, GRU and RNN.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "core/text.h"
#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

struct Activation {
  const char* onnx;
  const char* name;
  // How many of alpha and beta it has, and their defaults.
  int settings = 0;
  double alpha = 0;
  double beta = 0;
};
constexpr Activation kActivations[] = {{"sigmoid", "sigmoid"},
                                       {"tanh", "tanh"},
                                       {"relu", "relu"},
                                       {"affine", "affine", 2, 1},
                                       {"leakyrelu", "leaky_relu", 1, 0.01},
                                       {"thresholdedrelu", "thresholded_relu", 1, 1},
                                       {"scaledtanh", "scaled_tanh", 2, 1, 1},
                                       {"hardsigmoid", "hard_sigmoid", 2, 0.2, 0.5},
                                       {"elu", "elu", 1, 1},
                                       {"softsign", "softsign"},
                                       {"softplus", "softplus"}};

// ONNX lists an alpha or a beta only for the activations that have one.
void AddActivations(Node& n, Builder& b, size_t most, Attributes& attributes) {
  const Floats given[] = {FloatsOf(n.Constant("activation_alpha")).value_or(Floats()),
                          FloatsOf(n.Constant("activation_beta")).value_or(Floats())};
  size_t taken[2] = {};
  Floats settings[2];
  std::string names;
  for (const std::string& name : n.Strings("activations")) {
    const auto* found =
        std::ranges::find(kActivations, absl::AsciiStrToLower(name), &Activation::onnx);
    if (found == std::end(kActivations)) return b.Refuse("with the activation " + Quoted(name));
    if (settings[0].size() == most) break;
    names += (names.empty() ? "" : ",") + std::string(found->name);
    for (int i = 0; i < 2; ++i) {
      const bool is_given = found->settings > i && taken[i] < given[i].size();
      settings[i].push_back(is_given ? given[i][taken[i]++] : i == 0 ? found->alpha : found->beta);
    }
  }
  if (!names.empty())
    attributes.merge(
        Attributes{{"activations", names}, {"alphas", settings[0]}, {"betas", settings[1]}});
}

Values WithWeights(Node& n, Builder& b, const char* op, Value weights, Value recurrence) {
  const bool is_lstm = std::string_view(op) == "lstm";
  const bool is_gru = std::string_view(op) == "gru";
  const bool is_batch_first = n.Flag("layout");
  n.Ignore({"hidden_size", "output_sequence"});  // The weights and the outputs tell.
  const std::string direction = n.Choice("direction", {"forward", "reverse", "bidirectional"});
  Attributes attributes = {{"direction", direction}, {"clip", n.Float("clip", HUGE_VAL)}};
  AddActivations(n, b,
                 size_t{is_lstm  ? 3U
                        : is_gru ? 2U
                                 : 1U} *
                     (direction == "bidirectional" ? 2 : 1),
                 attributes);
  if (is_lstm) attributes["couple_gates"] = n.Flag("input_forget");
  if (is_gru) attributes["reset_after"] = n.Flag("linear_before_reset");

  const auto in_order = [&](Value x) { return is_batch_first ? Transpose(b, x, {1, 0, 2}) : x; };
  const Value x = Widen(b, in_order(n.Input(0)));
  const Value directions = Extent(b, recurrence, 0);
  const Value hidden = Extent(b, recurrence, 2);
  const auto zeros = [&](const Values& extents) {
    return Expand(b, b.Scalar(0, x->dtype), Join(b, extents));
  };

  // Both halves of the bias go with the input's product, but for the last gate of a GRU.
  Value bias = Widen(b, n.Optional(3));
  Value last_bias = zeros({directions, hidden});
  const Value columns = Product(b, ShapeOf(b, weights, 0, 2));
  if (bias != nullptr) {
    Values halves = b.Ops("split", {bias}, {{"parts", 2}, {"axis", 1}}, {}, 2);
    if (is_gru) {
      const Values parts = b.Ops("split", {halves[1]}, {{"parts", 3}, {"axis", 1}}, {}, 3);
      halves[1] =
          b.Op("concat", {parts[0], parts[1], std::exchange(last_bias, parts[2])}, {{"axis", 1}});
    }
    bias = Reshape(b, b.Op("add", halves), columns);
  }
  const Value matrix =
      Transpose(b, Reshape(b, weights, Join(b, {columns, Extent(b, weights, 2)})), {1, 0});
  const Value gates = Reshape(b, b.Op("matmul", {x, matrix, bias}),
                              Join(b, {ShapeOf(b, x, 0, 2), ShapeOf(b, weights, 0, 2)}));

  const auto state = [&](int input) {
    const Value given = n.Optional(input);
    return given != nullptr ? Widen(b, in_order(given))
                            : zeros({directions, Extent(b, x, 1), hidden});
  };
  Values inputs = {gates, recurrence, state(5)};
  if (is_lstm || is_gru) inputs.push_back(is_lstm ? state(6) : last_bias);
  inputs.push_back(b.Cast(n.Optional(4), DType::kI32));
  if (const Value peepholes = is_lstm ? n.Optional(7) : nullptr) {
    if (inputs.back() == nullptr)
      inputs.back() = Expand(b, b.Cast(Extent(b, x, 0), DType::kI32), Extent(b, x, 1));
    inputs.push_back(Widen(b, peepholes));
  }
  Values outputs = b.Ops(op, inputs, attributes, {}, is_lstm ? 3 : 2);
  for (Value& output : outputs) {
    output = &output != outputs.data() ? in_order(output)
             : is_batch_first          ? Transpose(b, output, {2, 0, 1, 3})
                                       : output;
    output = b.Cast(output, n.Input(0)->dtype);
  }
  return outputs;
}

Values Recurrent(Node& n, Builder& b, const char* op) {
  return WithWeights(n, b, op, Widen(b, n.Input(1)), Widen(b, n.Input(2)));
}

constexpr Converter kConverters[] = {
    {"GRU", Recurrent, "gru", 3},
    {"LSTM", Recurrent, "lstm"},
    {"RNN", Recurrent, "rnn"},
};

}  // namespace

Values QuantizedLstm(Node& n, Builder& b, const char* op) {
  // The levels are transposed. Each direction has one scale and zero point, or one for each column.
  const auto real = [&](int input, int parameters) {
    const Value levels = b.Cast(n.Input(input), DType::kF32);
    const Value shape = Join(b, {Extent(b, levels, 0), b.List({1, -1})});
    const Value zero = Reshape(b, b.Cast(n.Input(parameters + 1), DType::kF32), shape);
    return SwapLastAxes(b, b.Op("multiply", {b.Op("subtract", {levels, zero}),
                                             Reshape(b, n.Input(parameters), shape)}));
  };
  return WithWeights(n, b, op, real(1, 8), real(2, 10));
}

std::span<const Converter> RecurrentConverters() { return kConverters; }

}  // namespace tensord::importer
