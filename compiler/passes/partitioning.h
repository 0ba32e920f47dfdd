#ifndef TENSORD_COMPILER_PASSES_PARTITIONING_H_
#define TENSORD_COMPILER_PASSES_PARTITIONING_H_

#include "compiler/lowered_graph.h"
#include "core/tensor_info.h"
#include "kernels/base/isa.h"
#include "server/scheduler/job.h"

namespace tensord {

// Cuts a program wherever steps that have OpenCL kernels meet steps that have none. Each piece is
// placed on a device by itself; values that stay within a piece stay on its device. The program's
// last outputs, two for each of `checks`, are not the run's: they go to its arena.
StatusOr<Route> MakeRoute(const Sequence& program, std::vector<IndexCheck> checks, IsaSet isa,
                          const Weights& weights);

}  // namespace tensord

#endif  // TENSORD_COMPILER_PASSES_PARTITIONING_H_
