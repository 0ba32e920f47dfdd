// Passes over the Graph that an ONNX model was translated to: following results whose number of
// rows depends on the data, and folding declared extents. importer.cc runs the first after
// translation, and Translator uses both to decide an If, on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_ONNX_ANALYSIS_H_
#define TENSORD_IMPORTERS_ONNX_ANALYSIS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/graph.h"

namespace tensord::importer {

// Replaces a `shape` node of an input, or a `gather` from such a node, by a constant if the input
// declares every extent that the node gives. For an input of [?,1,4], a gather of the second extent
// is folded, but the whole shape is not.
void FoldDeclaredExtents(Graph& graph);

// ONNX's NonMaxSuppression returns as many rows as it keeps boxes. `nms` returns a fixed number of
// rows, and a count of those that hold results. The count also applies to any value that is
// computed from those rows one by one.
// This maps the name of each such value to its count's.
using Counts = std::map<std::string, std::string>;
// Nothing if some node needs the true number of rows.
std::optional<Counts> FindCounts(const Graph& graph);
// For such a graph: cuts the rows of each `nms` to its count.
void CutToCounts(Graph& graph);

// Where counted rows are the indices of a gather, sets those past the count to zero. They hold no
// results, so they could be out of range even in a valid model.
void MaskSpareIndices(Graph& graph, const Counts& counts);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_ANALYSIS_H_
