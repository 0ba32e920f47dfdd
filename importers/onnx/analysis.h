// Passes over a translated Graph.
#ifndef TENSORD_IMPORTERS_ONNX_ANALYSIS_H_
#define TENSORD_IMPORTERS_ONNX_ANALYSIS_H_

#include <map>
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
};
Counts FindCounts(const Graph& graph);

// Where rows are the indices of a gather, makes those past the count zero. They hold no results, so
// they may be out of range in a valid model.
void MaskSpareIndices(Graph& graph, const Counts& counts);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_ANALYSIS_H_
