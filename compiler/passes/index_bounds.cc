#include "compiler/passes/index_bounds.h"

#include <numeric>

#include "core/errors.h"
#include "kernels/base/promotion.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

StatusOr<int> Reduce(GraphBuilder& builder, const char* name, int value, const Ints& axes) {
  TD_ASSIGN_OR_RETURN(const Operator* op, FindOperator(name));
  TD_ASSIGN_OR_RETURN(const std::vector<int> outputs, builder.Add(*op, {{"axis", axes}}, {value}));
  return outputs[0];
}

}  // namespace

StatusOr<std::optional<IndexBounds>> AddIndexBounds(GraphBuilder& builder, const Operator& op,
                                                    const Attributes& attributes,
                                                    const std::vector<int>& inputs) {
  const std::string& name = op.description.name;
  const bool gathers = (name == "gather" || name == "gather_elements") &&
                       std::get<std::string>(attributes.at("mode")) == "raise";
  if ((!gathers && name != "check_indices") || builder.info(inputs.back()).num_elements() == 0)
    return std::optional<IndexBounds>();
  IndexBounds bounds = {};
  Ints axes(builder.info(inputs.back()).rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (gathers) {
    const Shape& shape = builder.info(inputs[0]).shape();
    const int64_t axis = std::get<int64_t>(attributes.at("axis"));
    bounds.extents = {shape[axis < 0 ? axis + std::ssize(shape) : axis]};
  } else {
    bounds.extents = std::get<Ints>(attributes.at("extents"));
    axes.pop_back();
  }
  TD_ASSIGN_OR_RETURN(bounds.least, Reduce(builder, "min", inputs.back(), axes));
  TD_ASSIGN_OR_RETURN(bounds.greatest, Reduce(builder, "max", inputs.back(), axes));
  return std::optional(bounds);
}

StatusOr<std::optional<IndexBounds>> AddExponentBounds(GraphBuilder& builder, const Operator& op,
                                                       const Attributes& attributes,
                                                       const std::vector<int>& inputs) {
  if (op.description.name != "power" || inputs.size() != 2 || attributes.contains("dtype"))
    return std::optional<IndexBounds>();
  const DType base = builder.info(inputs[0]).dtype();
  const TensorInfo exponents = builder.info(inputs[1]);
  if (!IsSignedInteger(exponents.dtype()) || exponents.quantization() ||
      exponents.num_elements() == 0 || base == DType::kComplex64 ||
      IsFloat(Promote(base, exponents.dtype()))) {
    return std::optional<IndexBounds>();
  }
  Ints axes(exponents.rank());
  std::iota(axes.begin(), axes.end(), 0);
  IndexBounds bounds = {.extents = Ints(exponents.channels()), .of_exponents = true};
  TD_ASSIGN_OR_RETURN(bounds.least, Reduce(builder, "min", inputs[1], axes));
  TD_ASSIGN_OR_RETURN(bounds.greatest, Reduce(builder, "max", inputs[1], axes));
  return std::optional(bounds);
}

}  // namespace tensord
