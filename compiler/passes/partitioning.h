#ifndef TENSORD_SERVER_PROGRAM_ROUTE_H_
#define TENSORD_SERVER_PROGRAM_ROUTE_H_

#include "core/tensor_info.h"
#include "kernels/cpu/isa.h"
#include "kernels/sequence.h"
#include "server/scheduler/job.h"

namespace tensord {

// Cuts a program wherever steps that have OpenCL kernels meet steps that have none. Each piece is
// placed on a device by itself; values that stay within a piece stay on its device. The program's
// last outputs, two for each of `checks`, are not the run's: they go to its arena.
StatusOr<Route> MakeRoute(const Sequence& program, std::vector<IndexCheck> checks, IsaSet isa,
                          const Weights& weights);

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_ROUTE_H_
