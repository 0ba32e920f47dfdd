#include "tools/onnxruntime/partitions.h"

#include <algorithm>
#include <span>

#include "tools/onnxruntime/model_writer.h"

namespace tensord::provider {
namespace {

using Nodes = std::span<const OrtNode* const>;

struct Attempt {
  std::shared_ptr<const tensord_model_t> model;  // Null if the nodes were refused.
  std::string refusal = {};
};

class Finder {
 public:
  Finder(const OrtGraph* graph, const tensord_client_t* client, int precision)
      : graph_(graph), client_(client), precision_(precision) {}

  // Takes the longest run that loads from the start of `nodes`, leaves the next node, and so on.
  void Split(Nodes nodes, Partitions& partitions) const {
    // Most models load whole. After a refusal, short tries keep the cost in proportion to the
    // result.
    for (size_t first_try = nodes.size(); !nodes.empty(); first_try = 1) {
      size_t good = 0;
      size_t bad = nodes.size() + 1;
      Attempt best;
      std::string refusal;
      for (size_t count = first_try; good + 1 < bad;
           count = std::min(2 * good + 1, (good + bad) / 2)) {
        Attempt attempt = Load(nodes.first(count));
        if (attempt.model != nullptr) {
          good = count;
          best = std::move(attempt);
        } else {
          bad = count;
          refusal = std::move(attempt.refusal);
        }
      }
      if (good > 0) partitions.taken.push_back({{nodes.begin(), nodes.begin() + good}, best.model});
      if (good == nodes.size()) return;
      partitions.refusals.push_back(std::string(Get(api->Node_GetOperatorType, nodes[good])) +
                                    " '" + Get(api->Node_GetName, nodes[good]) + "': " + refusal);
      nodes = nodes.subspan(good + 1);
    }
  }

 private:
  Attempt Load(Nodes nodes) const {
    std::string bytes;
    try {
      bytes = WriteModel(graph_, nodes);
    } catch (const std::runtime_error& error) {
      return {nullptr, error.what()};
    }
    tensord_error_t* error = nullptr;
    if (auto* model = tensord_model_parse(client_, bytes.data(), bytes.size(), precision_, &error))
      return {{model, tensord_model_destroy}};
    const int code = tensord_error_code(error);
    if (code != tensord_unimplemented && code != tensord_invalid_argument) Check(error);
    const Owned<tensord_error_t> owned(error, tensord_error_destroy);
    return {nullptr, tensord_error_message(error)};
  }

  const OrtGraph* graph_;
  const tensord_client_t* client_;
  int precision_;
};

bool HasProvider(const OrtNode* node) {
  const char* name = Get(api->Node_GetEpName, node);
  return name != nullptr && *name != '\0';
}

}  // namespace

Partitions FindPartitions(const OrtGraph* graph, const tensord_client_t* client, int precision) {
  const std::vector<const OrtNode*> nodes =
      List(api->Graph_GetNumNodes, api->Graph_GetNodes, graph);
  Partitions partitions;
  for (auto begin = nodes.begin(); begin != nodes.end();) {
    const auto end = std::find_if(begin, nodes.end(), HasProvider);
    Finder(graph, client, precision).Split({begin, end}, partitions);
    begin = std::find_if_not(end, nodes.end(), HasProvider);
  }
  return partitions;
}

void Check(tensord_error_t* error) {
  const Owned<tensord_error_t> owned(error, tensord_error_destroy);
  if (error != nullptr)
    throw std::runtime_error(std::string("tensord: ") + tensord_error_message(error));
}

}  // namespace tensord::provider
