// The OpenCL plan of matmul for the types of wide.h. The kernel is in wide.cl.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "kernels/base/widening.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/gpu_launch.h"
#include "kernels/conv/wide.h"

namespace tensord::gemm {
namespace {

constexpr std::string_view kSource =
#include "kernels/conv/wide.cl.inc"
    ;

// As in wide.cl.
struct Params {
  GpuWindow factors;
  GpuWindow addends;
  GpuWindow outputs;
  int64_t strides[2];
  int64_t begin;
  int64_t end;
  int64_t terms;
  int32_t types[3];
  int32_t num_addends;
};

// A position for each output element, with its offsets in the operands `first` and `second`.
GpuWindow WindowOf(const MatMulProblem& p, const MatrixStrides& first,
                   const MatrixStrides& second) {
  Window window({first.offset, second.offset});
  for (size_t i = 0; i < p.batch.size(); ++i)
    window.Append({p.batch[i], {first.batch[i], second.batch[i]}});
  window.Append({p.m, {first.row, second.row}});
  window.Append({p.n, {first.column, second.column}});
  return GpuWindow(window.Collapsed());
}

}  // namespace

StatusOr<GpuPlan> PlanWideGpu(const OpContext& context, const GpuLimits& limits) {
  using enum GpuOperand::Kind;
  const DType dtype = context.outputs[0].dtype();
  const bool doubles = dtype == DType::kF64;
  GpuPlan plan = {.kernel = absl::StrFormat("opencl/matmul_%s/wide", DTypeName(dtype))};
  MatMulProblem p = MatMulOf(context);
  const int64_t outputs = p.num_outputs();
  if (outputs == 0) return plan;
  const int64_t a_stride = std::exchange(p.a.column, 0);
  const int64_t b_stride = std::exchange(p.b.row, 0);
  Params params = {
      .factors = WindowOf(p, p.a, p.b),
      .addends = WindowOf(p, p.bias, p.residual),
      .outputs = WindowOf(p, p.y, p.y),
      .strides = {a_stride, b_stride},
      .terms = p.k,
      .types = {static_cast<int32_t>(context.inputs[0].dtype()),
                static_cast<int32_t>(context.inputs[1].dtype()), static_cast<int32_t>(dtype)},
      .num_addends = static_cast<int32_t>(context.inputs.size()) - kBiasInput};
  // Scratch stands in for absent operands, and holds the partial sums between the launches of a
  // deep GEMM.
  if (p.k > kMaxChunkTerms) plan.scratch_bytes = outputs * int64_t{sizeof(uint64_t)};
  const auto addend = [&](int input) {
    return input < std::ssize(context.inputs) ? GpuOperand{kInput, input} : kScratchOperand;
  };
  do {
    params.begin = std::exchange(params.end, std::min(params.end + kMaxChunkTerms, p.k));
    plan.launches.push_back(
        {.program = WideningProgram(kSource, doubles),
         .kernel = "wide",
         .operands = {{kInput, 0},
                      {kInput, 1},
                      addend(kBiasInput),
                      addend(kResidualInput),
                      kScratchOperand,
                      kOutputOperand},
         .params = ParamBytes(params),
         .group_size = limits.tuned_group_size,
         .groups = CeilDiv(outputs, limits.tuned_group_size),
         .values_per_group = limits.tuned_group_size * (1 + params.end - params.begin) *
                             (doubles ? kEmulationCost : 1)});
  } while (params.end < p.k);
  return plan;
}

}  // namespace tensord::gemm
