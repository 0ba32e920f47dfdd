// The table of all operators, by name. The compiler looks up each node's operator here, and the
// daemon lists them for clients. The table is built from list.inc at first use and never changes,
// so any thread may read it.
#ifndef TENSORD_KERNELS_REGISTRY_REGISTRY_H_
#define TENSORD_KERNELS_REGISTRY_REGISTRY_H_

#include <span>
#include <string_view>

#include "core/status.h"
#include "kernels/base/operator.h"

namespace tensord {

// Sorted by name. They live as long as the process.
std::span<const Operator> AllOperators();

StatusOr<const Operator*> FindOperator(std::string_view name);

}  // namespace tensord

#endif  // TENSORD_KERNELS_REGISTRY_REGISTRY_H_
