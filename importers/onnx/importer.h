// The ONNX importer's entry point: it translates a model to a Graph. No shapes are inferred here:
// shape arithmetic becomes nodes and computed attributes, which the daemon folds for each set of
// input shapes. Model::Load and Model::Parse call it (importers/load.cc), in the client's process
// and on the caller's thread. Imports share no state, so several may run at once.
#ifndef TENSORD_IMPORTERS_ONNX_IMPORTER_H_
#define TENSORD_IMPORTERS_ONNX_IMPORTER_H_

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include "core/graph.h"
#include "core/imported_model.h"

namespace tensord::importer {

// The newest opset whose meanings are known.
inline constexpr int64_t kNewestOpset = 29;

// What the importer needs to know of the daemon.
struct Target {
  std::vector<OperatorDescription> operators;
  // Infers the output shapes of a graph whose inputs are all declared and static. The importer uses
  // it to find out which branch an If takes.
  std::function<StatusOr<std::vector<TensorInfo>>(const Graph&)> infer;
  // Whether the layers of f32 may be computed in f16.
  bool allows_half = false;
};

// Both fail with Unimplemented, listing all that is unsupported, or with InvalidArgument for a
// damaged model.
StatusOr<Imported> ImportFile(const std::filesystem::path& path, const Target& target);
StatusOr<Imported> ImportBytes(std::string_view bytes, const Target& target);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_IMPORTER_H_
