#include "kernels/reduce/gpu_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace tensord {
namespace {

constexpr std::string_view kWideSource =
#include "kernels/base/wide.cl.inc"
    ;
constexpr std::string_view kLastStepSource =
#include "kernels/reduce/last_step.cl.inc"
    ;
constexpr std::string_view kKernelSource =
#include "kernels/reduce/reduction.cl.inc"
    ;

constexpr int64_t kStateBytes = kLocalBytesPerItem;
constexpr int64_t kShortRow = 32;
constexpr int64_t kLeastTermsPerItem = 16;
// Enough to fill a large GPU. It is not asked of the device, so sums do not change with a driver.
constexpr int64_t kWantedItems = int64_t{1} << 18;
constexpr int64_t kMaxChunks = 2048;

// As Params in last_step.cl.
struct GpuParams {
  GpuWindow kept;
  GpuWindow terms;
  int64_t rows = 1;
  int64_t lane_bits = 0;
  int64_t chunk = 0;
  int64_t chunks = 1;
  int64_t columns = 0;
  int64_t least;
  int64_t last_index;
  int64_t zero_point;

  int64_t mode;
  int64_t output_size;
  int64_t output_fraction_bits;
  int64_t divisor;
  int64_t offset;
  uint64_t gain_mantissa = 0;
  int64_t gain_exponent = 0;
  int64_t output_zero_point;
  int64_t lowest;
  int64_t highest;
  uint64_t empty_value;
};

GpuParams MakeParams(const Reduction& reduction) {
  const LastStep& last = reduction.last;
  GpuParams params = {
      .kept = GpuWindow(reduction.kept),
      .terms = GpuWindow(reduction.terms),
      .least = reduction.reducer == Reducer::kMin || reduction.reducer == Reducer::kArgMin ? 1 : 0,
      .last_index = reduction.last_index ? 1 : 0,
      .zero_point = reduction.zero_point,
      .mode = static_cast<int64_t>(last.mode),
      .output_size = SizeOf(last.output),
      .output_fraction_bits = FractionBits(last.output),
      .divisor = last.divisor,
      .offset = static_cast<int64_t>(last.offset),
      .output_zero_point = last.zero_point,
      .lowest = LowestOf(last.output),
      .highest = static_cast<int64_t>(HighestOf(last.output)),
      .empty_value =
          reduction.terms.size() == 0 ? std::bit_cast<uint64_t>(reduction.EmptyValue()) : 0};
  const Uint128 gain = (Uint128{static_cast<uint64_t>(std::ldexp(last.gain.mantissa, 63))} << 64) /
                       std::max<int64_t>(last.divisor, 1);
  const int shift = 64 - std::countl_zero(static_cast<uint64_t>(gain >> 64));
  params.gain_mantissa = static_cast<uint64_t>(gain >> shift);
  params.gain_exponent = last.gain.exponent - 127 + shift;
  return params;
}

// The log2 of `wanted`, rounded down, after clamping it to [1, most].
int64_t LaneBits(int64_t wanted, int64_t most) {
  return std::bit_width(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, most))) - 1;
}

// Whether to use reduce_quads, which loads four bytes at once. Loading one byte at a time costs
// more than the memory does.
bool TakesQuads(const Reduction& reduction) {
  constexpr int64_t kLongestRun = 64;  // RUN in reduction.cl.
  const Window::Dim row = reduction.kept.inner();
  return SizeOf(reduction.dtype) == 1 && row.strides[0] == 1 && row.extent >= 64 &&
         reduction.terms.rank() == 1 && reduction.terms.size() > 0 &&
         reduction.terms.size() <= kLongestRun;
}

Status CheckSupported(const Reduction& reduction) {
  const bool exact_sum = !IsFloat(reduction.dtype) && reduction.reducer <= Reducer::kSumSquare &&
                         reduction.wrap_bits() == 0;
  if (exact_sum && reduction.terms.size() > int64_t{1} << 31) {
    return Error(
        StatusCode::kUnimplemented,
        "an exact integer sum on OpenCL takes at most 2^31 terms, not %d; it runs on the CPU",
        reduction.terms.size());
  }
  return {};
}

}  // namespace

StatusOr<GpuPlan> PlanGpuReduction(const Reduction& reduction, std::string_view source,
                                   const char* options, const GpuLimits& limits) {
  TD_RETURN_IF_ERROR(CheckSupported(reduction));
  GpuPlan plan = {.kernel = "opencl/" + reduction.name() + "/"};
  GpuParams params = MakeParams(reduction);
  int64_t outputs = reduction.kept.size();
  const int64_t terms = reduction.terms.size();
  const auto launch = [&](const char* name, int64_t group_size, int64_t chunks,
                          int64_t terms_each) {
    plan.kernel += plan.launches.empty() ? name : std::string("+") + name;
    plan.launches.push_back(
        {.program = {absl::StrFormat("%s %s -DKERNEL_%s%s", TypeOptions(reduction.dtype), options,
                                     name, reduction.dtype == DType::kBool ? " -DIS_BOOL" : ""),
                     {kWideSource, kLastStepSource, source, kKernelSource}},
         .kernel = std::string("reduce_") + name,
         .operands = {kInputOperand, kOutputOperand, kScratchOperand},
         .params = ParamBytes(params),
         .group_size = group_size,
         .groups = CeilDiv(outputs, params.rows) * chunks,
         .values_per_group = params.rows * std::max<int64_t>(terms_each, 1)});
  };

  const int64_t group = limits.max_group_size;
  const bool rows = outputs == 1 || std::abs(reduction.terms.inner().strides[0]) <
                                        reduction.kept.inner().strides[0];
  // Along an outer axis, the outputs alone can fill the device.
  const int64_t short_row = rows || outputs < kWantedItems ? kShortRow : 4 * kShortRow;
  if (outputs == 0 || terms <= short_row) {
    params.rows = limits.tuned_group_size;
    if (TakesQuads(reduction)) {
      Window quads = reduction.kept;
      Window::Dim& row = quads.dim(quads.rank() - 1);
      params.columns = row.extent;
      row = {CeilDiv(row.extent, 4), {4, 4 * row.strides[1]}};
      params.kept = GpuWindow(quads);
      outputs = quads.size();
      launch("quads", limits.tuned_group_size, 1, 4 * terms);
      return plan;
    }
    launch("short", limits.tuned_group_size, 1, terms);
    return plan;
  }

  const int64_t width = rows ? kGpuVectorBytes / SizeOf(reduction.dtype) : 1;
  const int64_t most_lanes = terms / kLeastTermsPerItem;
  if (rows) {
    // With rows to spare, fewer lanes each mean less merging; eight vectors still fill a cache
    // line.
    params.lane_bits = LaneBits(std::max<int64_t>(std::min(most_lanes, 2 * kWantedItems / outputs),
                                                  std::min<int64_t>(8, terms / width)),
                                group);
    params.rows = group >> params.lane_bits;
  } else {
    // A group stays wide enough to read whole cache lines.
    const int64_t narrowest = std::min({outputs, group, int64_t{32}});
    params.lane_bits = LaneBits(std::min(most_lanes, kWantedItems / outputs), group / narrowest);
    params.rows = std::min(outputs, group >> params.lane_bits);
  }
  const int64_t lanes = int64_t{1} << params.lane_bits;
  const int64_t chunks = std::clamp<int64_t>(
      std::min(kWantedItems / (outputs * lanes), most_lanes / lanes), 1, kMaxChunks);
  params.chunk = RoundUp(CeilDiv(terms, chunks), lanes * width);
  params.chunks = CeilDiv(terms, params.chunk);
  launch(rows ? "long" : "outer", group, params.chunks, params.chunk);

  if (params.chunks > 1) {
    plan.scratch_bytes = outputs * params.chunks * kStateBytes;
    params.lane_bits = LaneBits(params.chunks / 2, group);
    params.rows = group >> params.lane_bits;
    launch("merge", group, 1, params.chunks);
  }
  return plan;
}

}  // namespace tensord
