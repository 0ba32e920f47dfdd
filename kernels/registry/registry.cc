#include "kernels/registry.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/errors.h"
#include "core/text.h"

namespace tensord {

#define TENSORD_OPERATORS(folder)    \
  namespace ops::folder {            \
  std::vector<Operator> Operators(); \
  }
#include "kernels/ops/list.inc"
#undef TENSORD_OPERATORS

std::span<const Operator> AllOperators() {
  static const auto* const kAll = [] {
    auto* all = new std::vector<Operator>;
#define TENSORD_OPERATORS(folder) \
  std::ranges::move(ops::folder::Operators(), std::back_inserter(*all));
#include "kernels/ops/list.inc"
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
