// What every importer does to its graph once the nodes are there, on the thread that loads the
// model.
#ifndef TENSORD_IMPORTERS_COMMON_FINISH_H_
#define TENSORD_IMPORTERS_COMMON_FINISH_H_

#include <vector>

#include "importers/common/builder.h"

namespace tensord::importer {

// Makes these the graph's outputs.
void AddOutputs(Builder& builder, const Values& values);

// Drops the nodes and constants that no output needs, and if asked, the inputs too.
void Prune(Graph& graph, bool inputs_too = false);

// The inputs that are settings, and not data: small ones whose values, with shapes and constants
// alone, decide a computed attribute; and single integers that so decide a branch.
std::vector<int> FindBoundInputs(const Graph& graph);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_COMMON_FINISH_H_
