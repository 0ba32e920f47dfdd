// Passes over a translated Graph.
#ifndef TENSORD_CLIENT_ONNX_ANALYSIS_H_
#define TENSORD_CLIENT_ONNX_ANALYSIS_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/graph.h"

namespace tensord::importer {

// Drops the nodes and constants that no output needs, and if asked, the inputs too.
void Prune(Graph& graph, bool inputs_too = false);

// Makes constants of the `shape` nodes of inputs, and of the `gather` nodes of those, that give
// only extents which the inputs declare: of [?,1,4], the second extent but not the whole shape.
void FoldDeclaredExtents(Graph& graph);

// The inputs whose values, and not just shapes, reach a computed attribute.
std::vector<int> FindBoundInputs(const Graph& graph);

// Suppression gives a fixed number of rows, of which a count says how many hold results. That count
// carries over to whatever is made from the rows one by one.
struct Counts {
  // From a value's name to its count's.
  std::map<std::string, std::string> of;
  // An output of each node that needs the true number of rows.
  std::vector<std::string> refused;
  // The outputs of the gathers whose indices were computed from rows. The rows past the count are
  // -1, which is in range, but what is computed from them may not be.
  std::set<std::string> gathered_blindly;
};
Counts FindCounts(const Graph& graph);

}  // namespace tensord::importer

#endif  // TENSORD_CLIENT_ONNX_ANALYSIS_H_
