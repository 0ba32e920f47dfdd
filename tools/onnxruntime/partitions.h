// Finds the parts of ONNX Runtime's graph that the daemon can run, by loading them. provider.cc
// calls it, on the thread that makes a session.
#ifndef TENSORD_TOOLS_ONNXRUNTIME_PARTITIONS_H_
#define TENSORD_TOOLS_ONNXRUNTIME_PARTITIONS_H_

#include <memory>
#include <string>
#include <vector>

#include "tensord/c.h"
#include "tools/onnxruntime/ort_api.h"

namespace tensord::provider {

// Nodes that follow each other in the graph's order, so no path leaves them and comes back.
struct Partition {
  std::vector<const OrtNode*> nodes;
  std::shared_ptr<const tensord_model_t> model;
};

struct Partitions {
  std::vector<Partition> taken;
  std::vector<std::string> refusals;  // Why each other node is left.
};

// Throws if the daemon cannot be asked, or has no room.
Partitions FindPartitions(const OrtGraph* graph, const tensord_client_t* client, int precision);

// Throws the error, if there is one, and destroys it.
void Check(tensord_error_t* error);

}  // namespace tensord::provider

#endif  // TENSORD_TOOLS_ONNXRUNTIME_PARTITIONS_H_
