// Passes over the Graph that an ONNX model was translated to: removing dead nodes, finding the
// inputs that decide shapes, and following results whose number of rows depends on the data.
// importer.cc runs them after translation, and Translator uses some to decide an If, on the thread
// that loads the model.
#ifndef TENSORD_IMPORTERS_ONNX_ANALYSIS_H_
#define TENSORD_IMPORTERS_ONNX_ANALYSIS_H_

#include <map>
#include <string>
#include <vector>

#include "core/graph.h"

namespace tensord::importer {

// Drops the nodes and constants that no output needs, and if asked, the inputs too.
void Prune(Graph& graph, bool inputs_too = false);

// Replaces a `shape` node of an input, or a `gather` from such a node, by a constant if the input
// declares every extent that the node gives. For an input of [?,1,4], a gather of the second extent
// is folded, but the whole shape is not.
void FoldDeclaredExtents(Graph& graph);

// The inputs whose values, and not just shapes, reach a computed attribute.
std::vector<int> FindBoundInputs(const Graph& graph);

// ONNX's NonMaxSuppression returns as many rows as it keeps boxes. `nms` returns a fixed number of
// rows, and a count of those that hold results. The count also applies to any value that is
// computed from those rows one by one.
struct Counts {
  // From a value's name to its count's.
  std::map<std::string, std::string> of;
  // The first output of each node that needs the true number of rows, and so is not supported.
  std::vector<std::string> refused;
};
Counts FindCounts(const Graph& graph);

// Where counted rows are the indices of a gather, sets those past the count to zero. They hold no
// results, so they could be out of range even in a valid model.
void MaskSpareIndices(Graph& graph, const Counts& counts);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_ANALYSIS_H_
