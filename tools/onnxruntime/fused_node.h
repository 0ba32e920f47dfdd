// Runs one partition in the daemon, as the single node that ONNX Runtime has made of it.
// provider.cc makes one for each. Any number of threads may run it.
#ifndef TENSORD_TOOLS_ONNXRUNTIME_FUSED_NODE_H_
#define TENSORD_TOOLS_ONNXRUNTIME_FUSED_NODE_H_

#include <memory>
#include <vector>

#include "tensord/c.h"
#include "tools/onnxruntime/ort_api.h"

namespace tensord::provider {

// Both functions throw on failure.
class FusedNode {
 public:
  FusedNode(const OrtNode* node, std::shared_ptr<const tensord_model_t> model,
            std::shared_ptr<const tensord_options_t> options);

  void Run(OrtKernelContext* context) const;

 private:
  const std::shared_ptr<const tensord_model_t> model_;
  const std::shared_ptr<const tensord_options_t> options_;
  // For each input and output of the model, its place among the node's.
  std::vector<size_t> inputs_;
  std::vector<size_t> outputs_;
};

}  // namespace tensord::provider

#endif  // TENSORD_TOOLS_ONNXRUNTIME_FUSED_NODE_H_
