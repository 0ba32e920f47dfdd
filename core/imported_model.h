// The result of importing a model file: a graph, and a description of its inputs and outputs. An
// importer makes it and the client's Model runs it. It is plain data with no lock of its own, and
// is here so that neither of the two depends on the other.
#ifndef TENSORD_CORE_IMPORTED_MODEL_H_
#define TENSORD_CORE_IMPORTED_MODEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/files.h"
#include "core/graph.h"
#include "core/model_description.h"

namespace tensord::importer {

// The most values that an input may have, if they decide a shape.
inline constexpr int64_t kMaxBoundValues = 256;

struct Imported {
  Graph graph;
  ModelDescription description;
  // The inputs whose content decides a shape. They must be made constants before the graph is
  // prepared.
  std::vector<int> bound = {};
  // The files into which constants point.
  std::vector<std::shared_ptr<const Mapping>> mappings = {};
};

// The descriptions of the graph's inputs, or nothing if one is undeclared or has a dynamic extent.
inline std::optional<std::vector<TensorInfo>> StaticInputs(const Graph& graph) {
  std::vector<TensorInfo> inputs;
  for (const Graph::Input& input : graph.inputs) {
    if (!input.info || input.info->is_dynamic()) return std::nullopt;
    inputs.push_back(*input.info);
  }
  return inputs;
}

}  // namespace tensord::importer

#endif  // TENSORD_CORE_IMPORTED_MODEL_H_
