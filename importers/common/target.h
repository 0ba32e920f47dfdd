// Target is what an importer needs to know of the daemon. Model::Load makes one for each import
// (importers/load.cc), on the caller's thread.
#ifndef TENSORD_IMPORTERS_COMMON_TARGET_H_
#define TENSORD_IMPORTERS_COMMON_TARGET_H_

#include <functional>
#include <vector>

#include "core/graph.h"

namespace tensord::importer {

struct Target {
  std::vector<OperatorDescription> operators;
  // Infers the output shapes of a graph whose inputs are all declared and static. The ONNX importer
  // uses it to find out which branch an If takes.
  std::function<StatusOr<std::vector<TensorInfo>>(const Graph&)> infer;
  // Whether the layers of f32 may be computed in f16.
  bool allows_half = false;
};

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_COMMON_TARGET_H_
