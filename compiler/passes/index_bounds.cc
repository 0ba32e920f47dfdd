#include "compiler/passes/index_bounds.h"

#include <numeric>

#include "core/errors.h"
#include "kernels/base/promotion.h"

namespace tensord {
namespace {

// Constants of more numbers than this are reduced by the kernels.
constexpr int64_t kFewNumbers = 1024;

// Applies the check to a constant, whose last axis goes through the extents. False if the value is
// no small constant.
StatusOr<bool> CheckNow(const GraphBuilder& builder, const IndexCheck& check, int value) {
  const std::optional<Ints> numbers = builder.Peek<int64_t>(value, kFewNumbers);
  for (size_t i = 0; numbers && i < numbers->size(); ++i)
    TD_RETURN_IF_ERROR(check.Apply(i % check.extents.size(), (*numbers)[i]));
  return numbers.has_value();
}

// Checks `value`, whose first `rank` axes are reduced.
Status AddCheck(GraphBuilder& builder, const Node& node, const std::string& label, IndexCheck check,
                int value, int rank, RunChecks& later) {
  const std::string& op = node.op->description.name;
  check.where = label.empty() ? op : label + ": " + op;
  check.dtype = builder.info(value).dtype();
  TD_ASSIGN_OR_RETURN(const bool is_done, CheckNow(builder, check, value));
  if (is_done) return {};
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  TD_ASSIGN_OR_RETURN(const int least, builder.AddOne("min", {{"axis", axes}}, {value}));
  TD_ASSIGN_OR_RETURN(const int greatest, builder.AddOne("max", {{"axis", axes}}, {value}));
  TD_ASSIGN_OR_RETURN(const bool has_greatest, CheckNow(builder, check, greatest));
  TD_ASSIGN_OR_RETURN(const bool has_least, CheckNow(builder, check, least));
  if (has_greatest && has_least) return {};
  later.checks.push_back(std::move(check));
  later.values.insert(later.values.end(), {least, greatest});
  return {};
}

}  // namespace

bool HasIndices(const Node& node) {
  if (node.is("gather") || node.is("gather_elements"))
    return node.attribute<std::string>("mode") == "raise";
  return node.is("check_indices") || node.is("scatter_elements") || node.is("scatter_nd");
}

Status RunChecks::AddForIndices(GraphBuilder& builder, const Node& node, const std::string& label) {
  const bool is_along_axis = node.attributes.contains("axis");
  const int indices = node.inputs[node.is("check_indices") ? 0 : 1];
  const TensorInfo& info = builder.info(indices);
  if (info.num_elements() == 0) return {};
  const Shape& shape = builder.info(node.inputs[0]).shape();
  IndexCheck check;
  if (is_along_axis) {
    const int64_t axis = node.attribute<int64_t>("axis");
    check.extents = {shape[axis < 0 ? axis + std::ssize(shape) : axis]};
  } else if (node.is("scatter_nd")) {
    check.extents = {shape.begin(), shape.begin() + info.shape().back()};
  } else {
    check.extents = node.attribute<Ints>("extents");
  }
  return AddCheck(builder, node, label, std::move(check), indices,
                  info.rank() - (is_along_axis ? 0 : 1), *this);
}

Status RunChecks::AddForExponents(GraphBuilder& builder, const Node& node,
                                  const std::string& label) {
  if (!node.is("power") || node.inputs.size() != 2 || node.attributes.contains("dtype")) return {};
  const DType base = builder.info(node.inputs[0]).dtype();
  const TensorInfo& exponents = builder.info(node.inputs[1]);
  if (!IsSignedInteger(exponents.dtype()) || exponents.quantization() ||
      exponents.num_elements() == 0 || base == DType::kComplex64 ||
      IsFloat(Promote(base, exponents.dtype()))) {
    return {};
  }
  // A FusedProgram makes no such checks.
  if (builder.constant(node.inputs[1]) == nullptr || builder.varies(node.inputs[1]))
    builder.Specialize();
  return AddCheck(builder, node, label,
                  {.extents = Ints(exponents.channels()), .of_exponents = true}, node.inputs[1],
                  exponents.rank(), *this);
}

}  // namespace tensord
