// top_k: description, shape rule and reference.
#include "kernels/topk/top_k.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"

namespace tensord::ops::top_k {
namespace {

using enum TopK::Operand;

Outputs Infer(const OpContext& context) {
  const TensorInfo& input = context.inputs[0];
  TD_ASSIGN_OR_RETURN(const int axis, AxisOf(context));
  // The limit keeps the size of the scratch from overflowing.
  if (input.channels() != 1 || input.num_elements() > int64_t{1} << 48) {
    return InvalidArgument("input x is %s; it must hold single values, and at most 2^48",
                           input.ToString());
  }
  Shape shape = input.shape();
  const int64_t k = context.Get<int64_t>("k");
  if (k < 0 || k > shape[axis])
    return InvalidArgument("k is %d; it must be from 0 to the axis's extent, %d", k, shape[axis]);
  shape[axis] = k;
  TD_ASSIGN_OR_RETURN(TensorInfo values, WithShape(input, shape));
  TD_ASSIGN_OR_RETURN(TensorInfo indices, TensorInfo::Dense(DType::kI64, shape));
  return std::vector{std::move(values), std::move(indices)};
}

TopK Parse(const OpContext& context) {
  const TensorInfo& indices = context.outputs[1];
  Window rows = Window::Over(context.inputs[0], context.outputs[0]);
  rows.origin()[kIndices] = indices.offset();
  for (int i = 0; i < indices.rank(); ++i) rows.dim(i).strides[kIndices] = indices.strides()[i];
  const Window::Dim terms = rows.Remove(*AxisOf(context));
  rows = rows.InMemoryOrder(kX);
  rows.MakeDense(kNumber, 1);
  return {context.inputs[0].dtype(), context.Get<int64_t>("k"), context.Get<bool>("largest"), rows,
          terms};
}

// Sorts a copy of each row.
CpuPlan PlanReference(const TopK& top) {
  struct Term {
    long double value;  // On both architectures it holds any 64-bit integer.
    int64_t index;
  };
  const auto load = [dtype = top.dtype](const std::byte* from) -> long double {
    if (IsFloat(dtype) || SizeOf(dtype) < 8) return LoadAs<double>(dtype, from);
    uint64_t bits;
    std::memcpy(&bits, from, sizeof(bits));
    if (dtype == DType::kI64) return static_cast<int64_t>(bits);
    return bits;
  };
  const auto less = [](long double a, long double b) { return !std::isnan(a) && !(a >= b); };
  const auto precedes = [less, largest = top.largest](const Term& a, const Term& b) {
    if (less(a.value, b.value)) return !largest;
    return less(b.value, a.value) ? largest : a.index < b.index;
  };
  const int64_t length = top.terms.extent;
  const auto run = [=](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& row) {
      Term* terms = reinterpret_cast<Term*>(operands.scratch) + row[kNumber] * length;
      for (int64_t i = 0; i < length; ++i)
        terms[i] = {load(operands.inputs[0] + row[kX] + i * top.terms.strides[kX]), i};
      std::sort(terms, terms + length, precedes);
      for (int64_t i = 0; i < top.k; ++i) top.Write(operands, row, i, terms[i].index);
    });
  };
  return {.kernel = std::string("scalar/top_k_") + DTypeName(top.dtype),
          .loops = {{top.rows, CeilDiv(1024, length), run}},
          .scratch_bytes = top.rows.size() * length * static_cast<int64_t>(sizeof(Term))};
}

CpuPlan PlanCpu(const OpContext& context, IsaSet isa) {
  if (context.outputs[0].num_elements() == 0) return {.kernel = "scalar/top_k"};
  return isa.Has(kSimdIsa) ? PlanSelection(Parse(context)) : PlanReference(Parse(context));
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  OperatorDescription description = {
      .name = "top_k",
      .help =
          "Finds the k greatest values along an axis, in order. NaN is greatest, and ties go to "
          "the lower index. CPU only.",
      .outputs = {"values", "indices"},
      .attributes = {{"k", kInt, "How many to find.", true},
                     {"axis", kInt, "The axis to search.", false, int64_t{-1}},
                     {"largest", kBool, "If false, find the least.", false, true}}};
  std::ranges::copy_if(kAllDTypes, std::back_inserter(description.types),
                       [](DType dtype) { return IsFloat(dtype) || IsInteger(dtype); });
  return {{std::move(description), Infer, PlanCpu}};
}

}  // namespace tensord::ops::top_k
