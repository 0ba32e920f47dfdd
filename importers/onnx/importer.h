// Translates an ONNX model to a Graph. No shapes are inferred here: shape arithmetic becomes nodes
// and computed attributes, which the daemon folds for each set of input shapes.
#ifndef TENSORD_CLIENT_ONNX_IMPORTER_H_
#define TENSORD_CLIENT_ONNX_IMPORTER_H_

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "core/files.h"
#include "core/graph.h"
#include "core/model_description.h"

namespace tensord::importer {

// The newest opset whose meanings are known.
inline constexpr int64_t kNewestOpset = 29;
// The most values that an input may have, if they decide a shape.
inline constexpr int64_t kMaxBoundValues = 256;

// What the importer needs to know of the daemon.
struct Target {
  std::vector<OperatorDescription> operators;
  // The outputs of a graph whose inputs are all declared and static. It decides an If.
  std::function<StatusOr<std::vector<TensorInfo>>(const Graph&)> infer;
};

struct Imported {
  Graph graph;
  ModelDescription description;
  // The inputs that must be made constants before the graph is prepared.
  std::vector<int> bound = {};
  // The files into which constants point.
  std::vector<std::shared_ptr<const Mapping>> mappings = {};
};

// Unimplemented lists all that is missing; a damaged model is InvalidArgument.
StatusOr<Imported> ImportFile(const std::filesystem::path& path, const Target& target);
StatusOr<Imported> ImportBytes(std::string_view bytes, const Target& target);

}  // namespace tensord::importer

#endif  // TENSORD_CLIENT_ONNX_IMPORTER_H_
