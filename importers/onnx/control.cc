// Converters for If, Loop and Scan.
#include <algorithm>

#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

Values If(Node& n, Builder& b, const char* /*op*/) {
  return b.If(
      n.Input(0), [&] { return n.Call("then_branch", {}); },
      [&] { return n.Call("else_branch", {}); });
}

Values Loop(Node& n, Builder& b, const char* /*op*/) {
  constexpr int64_t kEndless = INT64_MAX;
  const Value trips = n.Optional(0);
  const Value condition = n.Optional(1);
  const Value yes = b.Scalar(1, DType::kBool);
  Values carried;
  for (int i = 2; i < n.num_inputs(); ++i) carried.push_back(n.Input(i));
  Values outputs = b.Loop(trips != nullptr ? trips : b.List({kEndless}),
                          condition != nullptr ? condition : yes, carried, [&](Values parameters) {
                            // The body runs only while its condition is true.
                            parameters.insert(parameters.begin() + 1, yes);
                            return n.Call("body", parameters);
                          });
  // After no trip, only the body's declarations may tell the shape of a row.
  for (size_t i = carried.size(); i < outputs.size(); ++i) {
    Ints none = n.DeclaredResult("body", static_cast<int>(i) + 1);
    const Value rows = outputs[i];
    if (none.empty() || rows->is_unknown) continue;
    none.insert(none.begin(), 0);
    outputs[i] = b.If(
        b.Op("logical_and",
             {b.With("equal", RankOf(b, rows), 1), b.With("equal", Extent(b, rows, 0), 0)}),
        [&] { return Values{Expand(b, b.Scalar(0, rows->dtype), b.List(none))}; },
        [&] { return Values{rows}; })[0];
  }
  return outputs;
}

// Axis 0 of `x` moved to `axis`.
Value MoveFirstAxis(Builder& b, Value x, int64_t axis) {
  if (axis == 0) return x;
  const Value rank = RankOf(b, x);
  const Value next = b.Op("add", {b.List({axis}), axis < 0 ? b.With("add", rank, 1) : b.List({1})});
  return b.Op("transpose", {x}, {},
              {{"axes", Join(b, {Iota(b, next, b.List({1})), b.List({0}), Iota(b, rank, next)})}});
}

Values Scan(Node& n, Builder& b, const char* /*op*/) {
  const Values inputs = n.AllInputs();
  const int64_t count = n.Int("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    return {n.Invalid("num_scan_inputs is out of range")};
  const Values states(inputs.begin(), inputs.end() - count);
  const Values sequences(inputs.end() - count, inputs.end());
  const auto setting = [&](const char* name, size_t index) {
    const Ints list = n.List(name).value_or(Ints());
    return index < list.size() ? std::clamp<int64_t>(list[index], -2 * kMaxRank, 2 * kMaxRank) : 0;
  };
  const Value length =
      Reshape(b, Extent(b, sequences[0], setting("scan_input_axes", 0)), b.List({}));
  const Value yes = b.Scalar(1, DType::kBool);
  Values outputs = b.Loop(length, yes, states, [&](const Values& parameters) {
    Values arguments(parameters.begin() + 1, parameters.end());
    for (size_t i = 0; i < sequences.size(); ++i) {
      const Value index = setting("scan_input_directions", i) == 0
                              ? parameters[0]
                              : b.Op("subtract", {b.With("subtract", length, 1), parameters[0]});
      arguments.push_back(
          b.Op("gather", {sequences[i], index}, {{"axis", setting("scan_input_axes", i)}}));
    }
    Values results = n.Call("body", arguments);
    results.insert(results.begin(), yes);
    return results;
  });
  n.Ignore({"scan_output_axes", "scan_output_directions"});  // There may be no such outputs.
  for (size_t i = 0; states.size() + i < outputs.size(); ++i) {
    Value& rows = outputs[states.size() + i];
    if (setting("scan_output_directions", i) != 0) rows = Reverse(b, rows, 0);
    rows = MoveFirstAxis(b, rows, setting("scan_output_axes", i));
  }
  return outputs;
}

// A scan of log(exp(a) + exp(b)), in a form that cannot overflow.
Values LogCumSumExp(Node& n, Builder& b, const char* /*op*/) {
  const int64_t axis = std::clamp<int64_t>(n.Int("axis", 0), -2 * kMaxRank, 2 * kMaxRank);
  const Value x = Widen(b, n.Input(0));
  const Value yes = b.Scalar(1, DType::kBool);
  const Values results = b.Loop(
      Extent(b, x, axis), yes, {b.Scalar(-HUGE_VAL, x->dtype)}, [&](const Values& parameters) {
        const Value sum = parameters[1];
        const Value term = b.Op("gather", {x, parameters[0]}, {{"axis", axis}, {"mode", "fill"}});
        // Equal infinities have no difference.
        const Value gap = b.Op("select", {b.Op("equal", {sum, term}), b.Scalar(0, x->dtype),
                                          b.Op("abs", {b.Op("subtract", {sum, term})})});
        const Value next = b.Op(
            "add", {b.Op("maximum", {sum, term}), b.Op("softplus", {b.Op("negative", {gap})})});
        return Values{yes, next, next};
      });
  return {b.Cast(MoveFirstAxis(b, results[1], axis), n.Input(0)->dtype)};
}

// A value is always a tensor here, so it is known whether there is one.
Values OptionalHasElement(Node& n, Builder& b, const char* /*op*/) {
  return {b.Scalar(n.Optional(0) != nullptr ? 1 : 0, DType::kBool)};
}

constexpr Converter kConverters[] = {
    {"If", If},
    {"LogCumSumExp", LogCumSumExp},
    {"Loop", Loop},
    {"OptionalHasElement", OptionalHasElement},
    {"Scan", Scan, nullptr, 9},
};

}  // namespace

std::span<const Converter> ControlConverters() { return kConverters; }

}  // namespace tensord::importer
