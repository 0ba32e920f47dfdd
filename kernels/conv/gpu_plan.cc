#include "kernels/conv/gpu_plan.h"

#include <algorithm>
#include <optional>

#include "core/errors.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/gpu_gemm.h"
#include "kernels/conv/gpu_launch.h"
#include "kernels/conv/gpu_pack.h"
#include "kernels/conv/wide.h"

namespace tensord::gemm {
namespace {

using Kind = GpuOperand::Kind;

constexpr int64_t kMaxPhases = 64;
// The kernels count outputs, and the parts of their sums, in 31 bits.
constexpr int64_t kMaxSums = int64_t{1} << 30;

// Whether packing would cost about as much as the GEMM, or be mostly zeros.
bool IsThin(const Gemm& p, const OpContext& context, const Packing& x) {
  if (p.depthwise) return p.taps() > kMaxChunkTerms;
  const bool packs_x = !context.is_private(0) || !x.is_needless();
  return p.depth * p.columns < 2 * kQuad || (p.rows() < kQuad && context.constant(1) == nullptr) ||
         (p.columns == 1 && p.taps() == 1 && packs_x);
}

bool RunsInHalf(const Gemm& p, const OpContext& context, const GpuLimits& limits) {
  const Constant* weights = context.constant(1);
  if (!limits.has_half || !AllowsHalfPrecision(context.attributes) || weights == nullptr ||
      p.depth * p.taps() > (p.depthwise ? kMostHalfTaps : kMostHalfTerms))
    return false;
  if (p.dtype != DType::kF32) return p.dtype == DType::kF16;
  // Weights that are broadcast could take long to look through.
  if (context.inputs[1].dense_size() > weights->size()) return false;
  const float greatest = Packing::OfWeights(p).GreatestMagnitude(*weights);
  return greatest >= kLeastHalfWeight && greatest <= kMostHalfValue;
}

// The plan of the kernels that read quads, if they suit the GEMM.
std::optional<GpuPlan> PlanPacked(Gemm whole, const OpContext& context, const GpuLimits& limits) {
  if (context.inputs[0].num_elements() == 0) return std::nullopt;
  if (whole.depth == 1 && whole.columns == 1 && whole.matrices.size() == 1)
    whole = AsDepthwise(std::move(whole));
  const Packing x = Packing::OfData(whole);
  if (!x.fits() || !Packing::OfWeights(whole).fits() || IsThin(whole, context, x))
    return std::nullopt;

  whole.in_half = RunsInHalf(whole, context, limits);
  if (!Packing::OfWeights(whole).fits()) return std::nullopt;

  GpuPlan plan;
  GpuOperand data = {Kind::kInput, 0};
  // Only memory of the daemon's own is known to be aligned.
  if (!context.is_private(0) || !x.is_needless()) {
    plan.launches.push_back(x.OnDevice(0, 0, limits));
    plan.scratch_bytes = x.bytes();
    data = {Kind::kScratch};
    whole.x = x.place();
  }
  const int64_t after_x = RoundUp(plan.scratch_bytes, kQuadBytes);
  std::vector<Gemm> phases = whole.transposed ? Phases(whole, kMaxPhases) : std::vector{whole};
  if (phases.empty()) return std::nullopt;

  const GpuMethod method = FastMethod(phases[0], limits);
  bool packs = data.kind == Kind::kScratch;
  bool merges = false;
  for (Gemm& phase : phases) {
    const Packing b = Packing::OfWeights(phase);
    GpuOperand weights = {Kind::kInput, 1};
    int64_t used = after_x;
    if (context.is_private(1) && b.is_needless()) {
      // They are read where they are.
    } else if (const Constant* constant = context.constant(1)) {
      weights = {Kind::kPacked, static_cast<int>(plan.packed.size())};
      plan.packed.push_back(b.OnHost(*constant));
      phase.b = b.place();
    } else {
      weights = {Kind::kScratch};
      plan.launches.push_back(b.OnDevice(1, used, limits));
      phase.b = b.place();
      phase.b.offset = std::exchange(used, used + b.bytes());
      plan.scratch_bytes = std::max(plan.scratch_bytes, used);
      packs = true;
    }
    merges = AddLaunches(InLongLines(phase), method, data, weights, used, limits, plan) || merges;
  }
  plan.kernel = absl::StrFormat("%s%s%s%s", packs ? "pack+" : "", MethodName(method),
                                whole.in_half ? "_half" : "", merges ? "+merge" : "");
  return plan;
}

GpuPlan PlanStrided(const Gemm& gemm, const GpuLimits& limits) {
  GpuPlan plan;
  const bool merges =
      AddLaunches(gemm, GpuMethod::kStrided, {Kind::kInput, 0}, {Kind::kInput, 1}, 0, limits, plan);
  plan.kernel = merges ? "strided+merge" : "strided";
  return plan;
}

StatusOr<GpuPlan> Plan(const char* op, const Gemm& gemm, const OpContext& context,
                       const GpuLimits& limits) {
  if (gemm.dtype == DType::kF64)
    return Error(StatusCode::kUnimplemented, "OpenCL has no arithmetic in f64");
  const int64_t outputs = context.outputs[0].num_elements();
  const int64_t terms = gemm.depth * gemm.taps();
  GpuPlan plan = {.kernel = "empty"};
  if (outputs > 0) {
    const int64_t most = kMaxSums / (terms / kMaxChunkTerms + 1);
    if (outputs > most) {
      return Error(StatusCode::kUnimplemented,
                   "it has %d outputs of %d terms each; OpenCL takes at most %d", outputs, terms,
                   most);
    }
    std::optional<GpuPlan> packed = PlanPacked(gemm, context, limits);
    plan = packed ? *std::move(packed) : PlanStrided(gemm, limits);
  }
  plan.kernel = absl::StrFormat("opencl/%s_%s/%s", op, DTypeName(gemm.dtype), plan.kernel);
  return plan;
}

}  // namespace

StatusOr<GpuPlan> PlanConvGpu(const OpContext& context, const GpuLimits& limits) {
  return Plan("conv", GemmOf(ConvOf(context, false)), context, limits);
}

StatusOr<GpuPlan> PlanConvTransposeGpu(const OpContext& context, const GpuLimits& limits) {
  return Plan("conv_transpose", GemmOf(ConvOf(context, true)), context, limits);
}

StatusOr<GpuPlan> PlanMatMulGpu(const OpContext& context, const GpuLimits& limits) {
  if (!SumsInF32(context.inputs)) return PlanWideGpu(context, limits);
  return Plan("matmul", GemmOf(MatMulOf(context)), context, limits);
}

}  // namespace tensord::gemm
