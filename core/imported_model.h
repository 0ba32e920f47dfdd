// The result of importing a model file: a graph, and a description of its inputs and outputs. An
// importer makes it and the client's Model runs it. It is plain data with no lock of its own, and
// is here so that neither of the two depends on the other.
#ifndef TENSORD_CORE_IMPORTED_MODEL_H_
#define TENSORD_CORE_IMPORTED_MODEL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.h"
#include "core/graph.h"
#include "core/model_description.h"

namespace tensord::importer {

// The most values that a bound input may have.
inline constexpr int64_t kMaxBoundValues = 256;

// Starts the message of a refusal, in which the causes follow, separated by "; ".
inline constexpr std::string_view kMissingHeading = "the model needs what is not supported: ";

struct Imported {
  Graph graph;
  ModelDescription description;
  // Small inputs whose content decides a shape or a branch. With them made constants, the daemon
  // knows more of a run before it starts.
  std::vector<int> bound = {};
  // The files into which constants point.
  std::vector<std::shared_ptr<const Mapping>> mappings = {};
  // If the description has overridable constants: imports the model again, with those that are
  // named as further inputs.
  std::function<StatusOr<Imported>(const std::vector<std::string>&)> overriding = {};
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
