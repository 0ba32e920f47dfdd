// Converters for the parts of transformers. Attention is spelled out as exporters spell it, and the
// daemon fuses it where it can.
#include <cmath>

#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

// [B, S, heads * D] as [B, heads, S, D].
Value SplitHeads(Builder& b, Value x, int64_t heads) {
  const Value count = b.List({std::max<int64_t>(heads, 1)});
  const Value shape =
      Join(b, {ShapeOf(b, x, 0, 2), count, b.Op("divide", {Extent(b, x, 2), count})});
  return Transpose(b, Reshape(b, x, shape), {0, 2, 1, 3});
}

Value JoinHeads(Builder& b, Value x) {
  const Value y = Transpose(b, x, {0, 2, 1, 3});
  return Reshape(b, y, Join(b, {ShapeOf(b, y, 0, 2), Product(b, ShapeOf(b, y, 2))}));
}

// `change(x)` if `like` has three axes, and otherwise x.
template <typename Change>
Value IfJoined(Builder& b, Value like, Value x, Change change) {
  return b.If(
      b.With("equal", RankOf(b, like), 3), [&] { return Values{change(x)}; },
      [&] { return Values{x}; })[0];
}

// [B, H, ...] with each head repeated, to make `heads` of them.
Value RepeatHeads(Builder& b, Value x, Value heads) {
  const Value rest = ShapeOf(b, x, 2);
  const Value times = b.Op("divide", {heads, Extent(b, x, 1)});
  const Value all = Expand(b, Unsqueeze(b, x, 2), Join(b, {ShapeOf(b, x, 0, 2), times, rest}));
  return Reshape(b, all, Join(b, {Extent(b, x, 0), heads, rest}));
}

// What is added to the scores: 0 or a mask's number, and -infinity where a query may not look. Null
// if there is nothing.
Value AttentionBias(Node& n, Builder& b, Value q, Value k) {
  const Value keys = Extent(b, k, 2);
  const Value never = b.Scalar(-HUGE_VAL, q->dtype);
  const auto as_bias = [&](Value allowed) {
    return b.Op("select", {allowed, b.Scalar(0, q->dtype), never});
  };
  Value bias = n.Optional(3);
  if (bias != nullptr) {
    bias = bias->dtype == DType::kBool ? as_bias(bias) : b.Cast(bias, q->dtype);
    const Value lacking = b.With("maximum", b.Op("subtract", {keys, Extent(b, bias, -1)}), 0);
    bias = b.Op("pad", {bias}, {{"axes", Ints{-1}}, {"value", -HUGE_VAL}},
                {{"pads", Join(b, {b.List({0}), lacking})}});
  }
  const auto restrict = [&](Value allowed) {
    bias = bias != nullptr ? b.Op("add", {bias, as_bias(allowed)}) : as_bias(allowed);
  };
  const Value lengths =
      n.Optional(6) != nullptr ? Reshape(b, n.Input(6), b.List({-1, 1, 1, 1})) : nullptr;
  const Value offset = n.Optional(4) != nullptr ? Extent(b, n.Input(4), 2)
                       : lengths != nullptr     ? b.Op("subtract", {lengths, Extent(b, q, 2)})
                                                : b.List({0});
  // How far each key lies behind each query.
  const Value behind =
      b.Op("subtract",
           {b.Op("add", {Unsqueeze(b, Iota(b, Extent(b, q, 2)), 1), offset}), Iota(b, keys)});
  if (n.Flag("is_causal")) restrict(b.With("greater_equal", behind, 0));
  if (const int64_t left = n.Int("left_window_size", -1); left >= 0)
    restrict(b.Op("less_equal", {behind, b.List({left})}));
  if (const int64_t right = n.Int("right_window_size", -1); right >= 0)
    restrict(b.Op("greater_equal", {behind, b.List({-right})}));
  if (lengths != nullptr) restrict(b.Op("less", {Iota(b, keys), lengths}));
  return bias;
}

Values Attention(Node& n, Builder& b, const char* /*op*/) {
  const auto with_heads = [&](int input, const char* count) {
    if (!n.Has(count)) return n.Input(input);
    return IfJoined(b, n.Input(0), n.Input(input),
                    [&](Value x) { return SplitHeads(b, x, n.Int(count)); });
  };
  const auto after_past = [&](int input) {
    const Value fresh = with_heads(input, "kv_num_heads");
    const Value past = n.Optional(input + 3);
    return past != nullptr ? b.Op("concat", {past, fresh}, {{"axis", 2}}) : fresh;
  };
  const Value q = with_heads(0, "q_num_heads");
  const Value k = after_past(1);
  const Value v = after_past(2);
  const DType dtype = q->dtype;
  const Value heads = Extent(b, q, 1);
  // As ONNX defines it, q and k each take the root of the scale, so that 16 bits do not overflow.
  const Value scale = n.Has("scale") ? b.Scalar(n.Float("scale", 1), DType::kF64)
                                     : b.With("power", b.Cast(Extent(b, q, 3), DType::kF64), -0.5);
  const Value root = b.Op("sqrt", {b.Op("abs", {scale})});
  const Value keys =
      b.Op("multiply", {Transpose(b, RepeatHeads(b, k, heads), {0, 1, 3, 2}), b.Cast(root, dtype)});
  const Value queries =
      b.Op("multiply", {q, b.Cast(b.Op("multiply", {root, b.Op("sign", {scale})}), dtype)});
  Values stages = {b.Op("matmul", {queries, keys})};

  const double cap = n.Float("softcap", 0);
  stages.push_back(cap > 0
                       ? b.With("multiply", b.Op("tanh", {b.With("divide", stages[0], cap)}), cap)
                       : stages[0]);
  const Value bias = AttentionBias(n, b, q, k);
  stages.push_back(bias != nullptr ? b.Op("add", {stages[1], bias}) : stages[1]);
  const Value scores = b.Cast(stages[2], n.Type("softmax_precision", dtype));
  Value weights = b.Cast(SoftmaxAlong(b, scores, -1), dtype);
  Value y = b.Op("matmul", {weights, b.Cast(RepeatHeads(b, v, heads), dtype)});
  if (bias != nullptr) {
    // A query that may look nowhere gives zeros.
    const Value is_blind =
        b.With("equal", b.Op("max", {bias}, {{"axis", Ints{-1}}, {"keep_dims", true}}), -HUGE_VAL);
    for (Value* x : {&weights, &y}) *x = b.Op("select", {is_blind, b.Scalar(0, dtype), *x});
  }
  stages.push_back(weights);
  const int64_t stage = n.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) return {n.Invalid("qk_matmul_output_mode is out of range")};
  if (n.Has("q_num_heads"))
    y = IfJoined(b, n.Input(0), y, [&](Value x) { return JoinHeads(b, x); });
  return {y, k, v, stages[stage]};
}

Values RotaryEmbedding(Node& n, Builder& b, const char* /*op*/) {
  Value x = n.Input(0);
  const int64_t heads = n.Int("num_heads", 0);
  if (heads > 0) x = IfJoined(b, x, x, [&](Value joined) { return SplitHeads(b, joined, heads); });
  const auto angles = [&](int input) {
    const Value positions = n.Optional(3);
    return Unsqueeze(
        b, positions != nullptr ? b.Op("gather", {n.Input(input), positions}) : n.Input(input), 1);
  };
  const int64_t given = n.Int("rotary_embedding_dim", 0);
  const Value turned = given > 0 ? b.List({given}) : Extent(b, x, 3);
  const Value half = b.With("divide", turned, 2);
  // The two numbers of each pair go along an axis of their own.
  const int64_t axis = n.Flag("interleaved") ? 4 : 3;
  const Value outer = ShapeOf(b, x, 0, 3);
  const Value pairs =
      Reshape(b, SliceAxis(b, x, 3, nullptr, turned),
              Join(b, {outer, axis == 4 ? half : b.List({2}), axis == 4 ? b.List({2}) : half}));
  const Values parts = b.Ops("split", {pairs}, {{"parts", 2}, {"axis", axis}}, {}, 2);
  const Value cosine = Unsqueeze(b, angles(1), axis);
  const Value sine = Unsqueeze(b, angles(2), axis);
  const auto times = [&](Value factor, int part) {
    return b.Op("multiply", {factor, parts[part]});
  };
  const Value rotated = b.Op("concat",
                             {b.Op("subtract", {times(cosine, 0), times(sine, 1)}),
                              b.Op("add", {times(sine, 0), times(cosine, 1)})},
                             {{"axis", axis}});
  const Value y =
      b.Op("concat",
           {Reshape(b, rotated, Join(b, {outer, turned})), SliceAxis(b, x, 3, turned, nullptr)},
           {{"axis", 3}});
  return {heads > 0 ? IfJoined(b, n.Input(0), y, [&](Value split) { return JoinHeads(b, split); })
                    : y};
}

// A loop over the tokens, which carries a matrix [B, H, key depth, value depth].
Values LinearAttention(Node& n, Builder& b, const char* /*op*/) {
  n.Ignore({"chunk_size"});
  const std::string rule = n.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t value_heads = n.Int("v_num_heads", 0);
  const int64_t state_heads = value_heads > 0 ? value_heads : n.Int("kv_num_heads");
  const Value query_heads = b.List({value_heads > 0 ? value_heads : n.Int("q_num_heads")});
  const Value q =
      RepeatHeads(b, SplitHeads(b, Widen(b, n.Input(0)), n.Int("q_num_heads")), query_heads);
  const Value k = RepeatHeads(b, SplitHeads(b, Widen(b, n.Input(1)), n.Int("kv_num_heads")),
                              b.List({state_heads}));
  const Value v = SplitHeads(b, Widen(b, n.Input(2)), state_heads);
  const Value decay = rule.starts_with("gated")
                          ? b.Op("exp", {SplitHeads(b, Widen(b, n.Input(4)), state_heads)})
                          : nullptr;
  const Value rate = rule.ends_with("delta")
                         ? Unsqueeze(b, Transpose(b, Widen(b, n.Input(5)), {0, 2, 1}), 3)
                         : nullptr;
  const Value past = n.Optional(3);
  const Value first =
      past != nullptr ? Widen(b, past)
                      : Expand(b, b.Scalar(0, q->dtype),
                               Join(b, {ShapeOf(b, v, 0, 2), Extent(b, k, 3), Extent(b, v, 3)}));
  const Value yes = b.Scalar(1, DType::kBool);
  const Values results = b.Loop(Extent(b, q, 2), yes, {first}, [&](const Values& parameters) {
    const Value now = Unsqueeze(b, parameters[0], 0);
    const auto row = [&](Value x) { return b.Op("gather", {x, now}, {{"axis", 2}}); };
    const auto column = [&](Value x) { return Transpose(b, row(x), {0, 1, 3, 2}); };
    Value state = parameters[1];
    Value value = row(v);
    if (decay != nullptr) state = b.Op("multiply", {state, column(decay)});
    if (rate != nullptr)
      value =
          b.Op("multiply", {row(rate), b.Op("subtract", {value, b.Op("matmul", {row(k), state})})});
    state = b.Op("add", {state, b.Op("multiply", {column(k), value})});
    Values next = {yes, state,
                   b.Op("squeeze", {b.Op("matmul", {row(q), RepeatHeads(b, state, query_heads)})},
                        {{"axis", Ints{2}}})};
    if (n.num_outputs() > 2) next.push_back(state);
    return next;
  });
  const double given = n.Float("scale", 0);
  const Value scale = given != 0 ? b.Scalar(given, q->dtype)
                                 : b.With("power", b.Cast(Extent(b, q, 3), q->dtype), -0.5);
  const DType state_type = (past != nullptr ? past : n.Input(0))->dtype;
  Values outputs = {
      b.Cast(b.Op("multiply", {JoinHeads(b, Transpose(b, results[1], {1, 2, 0, 3})), scale}),
             n.Input(0)->dtype),
      b.Cast(results[0], state_type)};
  if (results.size() > 2)
    outputs.push_back(b.Cast(Transpose(b, results[2], {1, 0, 2, 3, 4}), state_type));
  return outputs;
}

Values CausalConvWithState(Node& n, Builder& b, const char* op) {
  const Value x = n.Input(0);
  const Value weights = n.Input(1);
  const int64_t dilation = n.Int("dilation", 1);
  const Value history =
      b.Op("multiply", {b.With("subtract", Extent(b, weights, 2), 1), b.List({dilation})});
  const Value past = n.Optional(3) != nullptr ? n.Input(3)
                                              : Expand(b, b.Scalar(0, x->dtype),
                                                       Join(b, {ShapeOf(b, x, 0, 2), history}));
  const Value all = b.Op("concat", {past, x}, {{"axis", 2}});
  const Value length = Extent(b, x, 2);
  const bool is_gated = n.Choice("activation", {"none", "silu", "swish"}) != "none";
  const auto convolve = [&] {
    const Value y = b.Op(op, {all, weights, n.Optional(2)}, {{"dilations", Ints{dilation}}},
                         {{"groups", Extent(b, x, 1)}});
    return Values{is_gated ? b.Op("silu", {y}) : y};
  };
  return {b.If(b.With("greater", length, 0), convolve, [&] { return Values{x}; })[0],
          SliceAxis(b, all, 2, length, nullptr)};
}

// Each row meets every group's weights, which are then read once, and the chosen results are kept.
Values GroupedMatMul(Node& n, Builder& b, const char* op) {
  const Value weights = n.Flag("transB") ? Transpose(b, n.Input(1), {0, 2, 1}) : n.Input(1);
  Value all = Transpose(b, b.Op(op, {n.Input(0), weights}), {1, 0, 2});
  if (const Value bias = n.Optional(3)) all = b.Op("add", {all, bias});
  const Value indices = Expand(b, Unsqueeze(b, n.Input(2), 2), Extent(b, all, 2));
  return {b.Op("gather_elements", {all, indices}, {{"axis", 1}})};
}

constexpr Converter kConverters[] = {
    {"Attention", Attention, nullptr, 23},
    {"CausalConvWithState", CausalConvWithState, "conv"},
    {"GroupedMatMul", GroupedMatMul, "matmul"},
    {"LinearAttention", LinearAttention},
    {"RotaryEmbedding", RotaryEmbedding},
};

}  // namespace

std::span<const Converter> AttentionConverters() { return kConverters; }

}  // namespace tensord::importer
