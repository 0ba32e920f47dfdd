// Converters for the operators that call subgraphs.

#include "importers/common/compose.h"
#include "importers/tflite/converters.h"

namespace tensord::importer::tflite {
namespace {

Values StoredFrom(Node& n, int first) {
  Values values;
  for (int i = first; i < n.num_inputs(); ++i) values.push_back(n.Stored(i));
  return values;
}

Operands If(Node& n, Builder& b, const char* /*op*/) {
  const auto& options = n.options<schema::IfOptions>();
  const Values inputs = StoredFrom(n, 1);
  const Values outputs = b.If(
      n.Stored(0), [&] { return n.Call(options.then_subgraph(), inputs); },
      [&] { return n.Call(options.else_subgraph(), inputs); });
  return {outputs.begin(), outputs.end()};
}

Operands While(Node& n, Builder& b, const char* /*op*/) {
  const auto& options = n.options<schema::WhileOptions>();
  const auto goes_on = [&](const Values& carried) {
    const Values results = n.Call(options.condition_subgraph(), carried);
    return results.size() == 1 ? results[0] : n.Invalid("its condition must have one output");
  };
  const Values first = StoredFrom(n, 0);
  const Values outputs =
      b.Loop(b.List({INT64_MAX}), goes_on(first), first, [&](const Values& parameters) {
        Values next = n.Call(options.body_subgraph(), {parameters.begin() + 1, parameters.end()});
        next.insert(next.begin(), goes_on(next));
        return next;
      });
  return {outputs.begin(), outputs.end()};
}

constexpr Converter kConverters[] = {
    {"IF", If},
    {"WHILE", While},
};

}  // namespace

std::span<const Converter> ControlConverters() { return kConverters; }

}  // namespace tensord::importer::tflite
