#include "kernels/registry/registry.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/errors.h"
#include "core/text.h"

namespace tensord {

#define TENSORD_OPERATORS(group)     \
  namespace ops::group {             \
  std::vector<Operator> Operators(); \
  }
#include "kernels/registry/list.inc"
#undef TENSORD_OPERATORS

std::span<const Operator> AllOperators() {
  static const auto* const kAll = [] {
    auto* all = new std::vector<Operator>;
#define TENSORD_OPERATORS(group) \
  std::ranges::move(ops::group::Operators(), std::back_inserter(*all));
#include "kernels/registry/list.inc"
#undef TENSORD_OPERATORS
    std::ranges::sort(*all, {}, [](const Operator& op) { return op.description.name; });
    return all;
  }();
  return *kAll;
}

StatusOr<const Operator*> FindOperator(std::string_view name) {
  for (const Operator& op : AllOperators()) {
    if (op.description.name == name) return &op;
  }
  const auto name_of = [](std::string* out, const Operator& op) { *out += op.description.name; };
  return InvalidArgument("there is no operator %s; the operators are %s", Quoted(name),
                         absl::StrJoin(AllOperators(), ", ", name_of));
}

}  // namespace tensord
