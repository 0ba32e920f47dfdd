// lstm, gru and rnn: descriptions and shape rules. Each takes its gates' sums over the input, which
// one matmul makes for all the steps at once, and adds those over the state, step by step.
#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_split.h"
#include "core/errors.h"
#include "core/text.h"
#include "kernels/recurrent/recurrence.h"

namespace tensord::ops::recurrent {

float Activation::operator()(float x) const {
  switch (kind) {
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kRelu:
      return x < 0 ? 0 : x;
    case Kind::kAffine:
      return alpha * x + beta;
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kThresholdedRelu:
      return x <= alpha ? 0 : x;
    case Kind::kScaledTanh:
      return alpha * std::tanh(beta * x);
    case Kind::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0F, 1.0F);
    case Kind::kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::kSoftsign:
      return x / (1 + std::abs(x));
    case Kind::kSoftplus:
      break;
  }
  return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x)));
}

namespace {

// In the order of Activation::Kind.
constexpr std::array<std::string_view, 11> kActivations = {
    "sigmoid",     "tanh",         "relu", "affine",   "leaky_relu", "thresholded_relu",
    "scaled_tanh", "hard_sigmoid", "elu",  "softsign", "softplus"};

constexpr int64_t kMaxHidden = 16384;
constexpr int64_t kMaxSteps = int64_t{1} << 24;

Status ParseActivations(const OpContext& context, Recurrence& r) {
  const std::vector<std::string> names =
      absl::StrSplit(context.Get<std::string>("activations"), ',');
  const int64_t count = r.directions * r.num_activations();
  if (std::ssize(names) != count && std::ssize(names) != r.num_activations()) {
    return InvalidArgument("%d activations were given; it takes %d, or as many for each direction",
                           names.size(), r.num_activations());
  }
  for (int64_t i = 0; i < count; ++i) {
    const size_t index = i % names.size();
    const auto* found = std::ranges::find(kActivations, names[index]);
    if (found == kActivations.end())
      return InvalidArgument("there is no activation %s", Quoted(names[index]));
    const auto number = [&](const char* name) {
      const auto* list = context.Find<Floats>(name);
      return list != nullptr && index < list->size() ? static_cast<float>((*list)[index]) : 0;
    };
    r.activations.push_back({static_cast<Activation::Kind>(found - kActivations.begin()),
                             number("alphas"), number("betas")});
  }
  return {};
}

Status CheckShapes(const Recurrence& r) {
  const int64_t width = r.num_gates() * r.hidden;
  std::vector<Shape> wanted = {{r.steps, r.batch, r.directions, width},
                               {r.directions, width, r.hidden},
                               {r.directions, r.batch, r.hidden}};
  if (r.cell == Cell::kLstm) wanted.push_back(wanted[kState]);
  if (r.cell == Cell::kGru) wanted.push_back({r.directions, r.hidden});
  wanted.insert(wanted.end(), {{r.batch}, {r.directions, 3 * r.hidden}});
  for (int i = 0; r.has_input(i); ++i) {
    const TensorInfo& input = r.inputs[i];
    const DType dtype = i == r.lengths_input() ? DType::kI32 : DType::kF32;
    if (input.shape() == wanted[i] && input.dtype() == dtype && input.channels() == 1) continue;
    return InvalidArgument("input %d is %s; it must be %s%s", i, input.ToString(), DTypeName(dtype),
                           ShapeToString(wanted[i]));
  }
  return {};
}

StatusOr<Recurrence> Parse(Cell cell, const OpContext& context) {
  const Shape& gates = context.inputs[kGates].shape();
  const Shape& weights = context.inputs[kWeights].shape();
  if (gates.size() != 4 || weights.size() != 3 || weights[2] < 1 || weights[2] > kMaxHidden ||
      std::max(gates[0], gates[1]) > kMaxSteps) {
    return InvalidArgument(
        "its gates are %s and its weights %s; they must have 4 and 3 axes, with from 1 to %d "
        "hidden "
        "units, and at most 2^24 steps and sequences",
        ShapeToString(gates), ShapeToString(weights), kMaxHidden);
  }
  const auto& direction = context.Get<std::string>("direction");
  const auto flag = [&](const char* name) {
    const bool* value = context.Find<bool>(name);
    return value != nullptr && *value;
  };
  Recurrence r = {.cell = cell,
                  .steps = gates[0],
                  .batch = gates[1],
                  .directions = direction == "bidirectional" ? 2 : 1,
                  .hidden = weights[2],
                  .is_reversed = direction == "reverse",
                  .clip = static_cast<float>(context.Get<double>("clip")),
                  .couples_gates = flag("couple_gates"),
                  .resets_after = flag("reset_after"),
                  .inputs = {context.inputs.begin(), context.inputs.end()},
                  .outputs = {context.outputs.begin(), context.outputs.end()}};
  if (!(r.clip >= 0)) return InvalidArgument("clip is %g; it must be at least 0", r.clip);
  TD_RETURN_IF_ERROR(CheckShapes(r));
  TD_RETURN_IF_ERROR(ParseActivations(context, r));
  return r;
}

Outputs Infer(Cell cell, const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const Recurrence r, Parse(cell, context));
  TD_ASSIGN_OR_RETURN(const TensorInfo y,
                      TensorInfo::Dense(DType::kF32, {r.steps, r.directions, r.batch, r.hidden}));
  std::vector<TensorInfo> outputs(cell == Cell::kLstm ? 3 : 2, r.inputs[kState].Packed());
  outputs[0] = y;
  return outputs;
}

Operator Make(Cell cell, OperatorDescription description, const char* activations) {
  using enum AttributeType;
  description.attributes.insert(
      description.attributes.end(),
      {Choice("direction", "Bidirectional has D = 2, and the others D = 1.",
              {"forward", "reverse", "bidirectional"}),
       {"activations", kString, "As in ONNX, in lower case with underscores, and joined by commas.",
        false, activations},
       {"alphas", kFloats, "One for each activation."},
       {"betas", kFloats, "One for each activation."},
       {"clip", kFloat, "The greatest magnitude of an activation's argument.", false, HUGE_VAL}});
  description.types = {DType::kF32};
  return {std::move(description), std::bind_front(Infer, cell),
          [cell](const OpContext& context, IsaSet isa) {
            return PlanSteps(*Parse(cell, context), context, isa);
          }};
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  return {
      Make(Cell::kLstm,
           {.name = "lstm",
            .help = "As rnn, for ONNX's LSTM, whose gates are input, output, forget and cell. "
                    "Peepholes are [D, 3 H].",
            .inputs = {"gates", "weights", "h", "c", "lengths", "peepholes"},
            .outputs = {"y", "last_h", "last_c"},
            .attributes = {{"couple_gates", kBool, "The forget gate is 1 less the input gate.",
                            false, false}},
            .optional_inputs = 2},
           "sigmoid,tanh,tanh"),
      Make(
          Cell::kGru,
          {.name = "gru",
           .help = "As rnn, for ONNX's GRU, whose gates are update, reset and hidden. The bias [D, "
                   "H] goes with the last one's product with the state.",
           .inputs = {"gates", "weights", "h", "bias", "lengths"},
           .outputs = {"y", "last_h"},
           .attributes = {{"reset_after", kBool, "Reset that product, and not the state.", false,
                           false}},
           .optional_inputs = 1},
          "sigmoid,tanh"),
      Make(Cell::kRnn,
           {.name = "rnn",
            .help =
                "Steps a state h [D, B, H] through the input's sums for G gates [T, B, D, G H], "
                "by weights [D, G H, H]. y is [T, D, B, H], and 0 past the i32 lengths. CPU only.",
            .inputs = {"gates", "weights", "h", "lengths"},
            .outputs = {"y", "last_h"},
            .optional_inputs = 1},
           "tanh")};
}

}  // namespace tensord::ops::recurrent
