// The OpenCL plan of softmax and the norms. The kernels are in normalization.cl.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "kernels/norm/normalization.h"

namespace tensord {
namespace {

using enum NormalizationLayout::Operand;

constexpr std::string_view kSource =
#include "kernels/norm/normalization.cl.inc"
    ;

constexpr int64_t kTermsPerItem = 8;    // The fewest that are worth a work-item.
constexpr int64_t kLongestShare = 256;  // With more for each work-item, groups are cut into chunks.
constexpr int64_t kMostChunks = 1024;

// As in normalization.cl.
struct List {
  int64_t origin = 0;
  int64_t stride = 0;
  int64_t fraction_bits = 0;
};

struct Params {
  GpuWindow groups;
  GpuWindow channels;
  int64_t kind;
  int64_t step = 0;
  int64_t terms;
  int64_t strides[2];
  int64_t chunks;
  int64_t chunk_length;
  int64_t partials_at = 0;
  int32_t team_bits;
  int32_t across;
  uint64_t epsilon;
  List lists[4] = {};
};

}  // namespace

GpuPlan PlanGpuNormalization(const Normalization& normalization, const GpuLimits& limits) {
  GpuPlan plan = {.kernel = "opencl/" + normalization.name()};
  if (normalization.output.num_elements() == 0) return plan;
  NormalizationLayout layout(normalization);
  const Window::Dim terms = layout.terms;
  const Window::Dim inner = layout.groups.inner();
  const bool measures = normalization.kind != Normalization::Kind::kBatch;

  // Neighbouring work-items should read neighbouring values.
  const bool across = inner.extent > 1 && std::abs(inner.strides[kX]) < std::abs(terms.strides[kX]);
  const auto power_of_two = [](int64_t n) {
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(n));
  };
  const int64_t group_size = limits.max_group_size;
  const int64_t side_by_side = across ? power_of_two(std::min<int64_t>(inner.extent, 16)) : 1;
  const int64_t team = std::min(power_of_two(CeilDiv(terms.extent, kTermsPerItem)),
                                CeilDiv(group_size, side_by_side));
  const int64_t chunk_length =
      measures ? std::max(team * kLongestShare, CeilDiv(terms.extent, kMostChunks))
               : team * kTermsPerItem;
  const int64_t chunks = CeilDiv(terms.extent, chunk_length);

  Window channels = layout.groups;
  channels.origin()[0] = layout.groups.origin()[kChannel];
  for (int i = 0; i < channels.rank(); ++i)
    channels.dim(i).strides[0] = channels.dim(i).strides[kChannel];
  Params params = {.groups = GpuWindow(layout.groups),
                   .channels = GpuWindow(channels),
                   .kind = static_cast<int64_t>(normalization.kind),
                   .terms = terms.extent,
                   .strides = {terms.strides[kX], terms.strides[kY]},
                   .chunks = chunks,
                   .chunk_length = chunk_length,
                   .team_bits = std::countr_zero<uint64_t>(team),
                   .across = across ? 1 : 0,
                   .epsilon = std::bit_cast<uint32_t>(static_cast<float>(normalization.epsilon))};
  // Every kernel argument needs a buffer, even one that is not used.
  std::vector<GpuOperand> operands(7, layout.x);
  operands[1] = layout.y;
  for (size_t i = 0; i < layout.parameters.size(); ++i) {
    const NormalizationLayout::Parameter& parameter = layout.parameters[i];
    params.lists[i] = {parameter.origin, parameter.stride, FractionBits(parameter.dtype)};
    operands[3 + i] = parameter.memory;
  }

  for (const auto& [move, size] : layout.before) AddMoveLaunches(move, size, limits, plan.launches);
  const auto launch = [&](int64_t step) {
    params.step = step;
    const int64_t teams = group_size / team;
    plan.launches.push_back(
        {.program = {TypeOptions(normalization.output.dtype()), {RealSource(), kSource}},
         .kernel = measures ? "normalize_groups" : "batch_norm",
         .operands = operands,
         .params = ParamBytes(params),
         .group_size = group_size,
         .groups = CeilDiv(layout.groups.size() * chunks, teams),
         .values_per_group = (measures ? 3 : 1) * teams * std::min(chunk_length, terms.extent)});
  };
  if (measures && chunks > 1) {
    params.partials_at = layout.Reserve(3 * sizeof(float) * layout.groups.size() * chunks);
    operands[2] = kScratchOperand;
    launch(1);
    launch(2);
  } else {
    launch(0);
  }
  if (layout.after) AddMoveLaunches(layout.after->move, layout.after->size, limits, plan.launches);
  plan.kernel += across ? "/across" : "/along";
  plan.scratch_bytes = layout.scratch_bytes;
  return plan;
}

}  // namespace tensord
