// What the targets of both importers check.
#include "importers/import.h"

#include <algorithm>
#include <set>

#include "core/text.h"
#include "fuzz.h"
#include "kernels/registry/registry.h"

namespace tensord::fuzz {
namespace {

importer::Target TargetOfRegistry() {
  importer::Target target;
  for (const Operator& op : AllOperators()) target.operators.push_back(op.description);
  return target;
}

}  // namespace

void DamageAndImport(Draw& draw, std::string file) {
  static const importer::Target kTarget = TargetOfRegistry();
  while (draw.Below(8) == 7) {
    const size_t at = draw.Any<uint16_t>() % (file.size() + 1);
    const std::string other = draw.Bytes(1 + draw.Below(4));
    file.replace(at, other.size(), other);
  }
  const StatusOr<importer::Imported> model = importer::ImportBytes(file, kTarget);
  const std::string& message = model.status().message();
  Require(Printable(message) == message, "a message holds raw bytes");
  if (!model.ok()) return;

  const Graph& graph = model->graph;
  std::set<std::string> defined;
  const auto define = [&](const std::string& name) {
    Require(defined.insert(name).second, name + " is defined twice");
  };
  const auto use = [&](const std::string& name) {
    Require(defined.contains(name), name + " is not defined");
  };
  for (const Graph::Input& input : graph.inputs) define(input.name);
  for (const Graph::Constant& constant : graph.constants) {
    define(constant.name);
    Graph().AddConstant(constant.info, constant.data.get());  // Reads every byte.
  }
  for (const Graph::Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, use);
    for (const auto& [attribute, value] : node.computed) use(value);
    std::ranges::for_each(node.outputs, define);
  }
  std::ranges::for_each(graph.outputs, use);
  Require(graph.inputs.size() == model->description.inputs.size(), "an input has no port");
}

}  // namespace tensord::fuzz
