// The OpenCL plan of cumsum and cumprod. The kernels are in scan.cl.
#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "kernels/base/widening.h"
#include "kernels/reduce/scan.h"

namespace tensord::ops::scan {
namespace {

constexpr std::string_view kSource =
#include "kernels/reduce/scan.cl.inc"
    ;

// Shorter chunks would cost more to join than to scan.
constexpr int64_t kLeastChunk = 256;
constexpr int64_t kTotalBytes = 16;

// As in scan.cl.
struct Params {
  GpuWindow lines;
  int64_t terms;
  int64_t strides[2];
  int64_t chunks;
  int64_t chunk_length;
  int64_t totals_at;
  int32_t from;
  int32_t to;
  int32_t is_product;
  int32_t exclusive;
};

}  // namespace

StatusOr<GpuPlan> PlanGpu(const Scan& scan, const GpuLimits& limits) {
  const bool doubles = scan.from == DType::kF64 || scan.to == DType::kF64;
  // One work-item goes through a chunk, and one through the totals of a line's chunks.
  const int64_t terms = scan.terms.extent;
  const int64_t length = std::max(kLeastChunk, static_cast<int64_t>(std::sqrt(terms)));
  const Params params = {GpuWindow(scan.lines),
                         terms,
                         {scan.terms.strides[0], scan.terms.strides[1]},
                         CeilDiv(terms, length),
                         length,
                         scan.copy_bytes,
                         static_cast<int32_t>(scan.from),
                         static_cast<int32_t>(scan.to),
                         scan.is_product ? 1 : 0,
                         scan.exclusive ? 1 : 0};
  GpuPlan plan = {.kernel = "opencl/" + scan.name(), .scratch_bytes = scan.copy_bytes};
  if (scan.copy) AddMoveLaunches(*scan.copy, SizeOf(scan.from), limits, plan.launches);
  const bool is_cut = params.chunks > 1;
  const auto launch = [&](const char* kernel, int64_t items, int64_t steps) {
    plan.launches.push_back(
        {.program = WideningProgram(kSource, doubles),
         .kernel = kernel,
         // Every kernel argument needs a buffer, even one that is not used.
         .operands = {scan.source(), is_cut ? kScratchOperand : scan.source(), kOutputOperand},
         .params = ParamBytes(params),
         .group_size = limits.tuned_group_size,
         .groups = CeilDiv(items, limits.tuned_group_size),
         .values_per_group = limits.tuned_group_size * 2 * steps * (doubles ? kEmulationCost : 1)});
  };
  const int64_t chunks = scan.lines.size() * params.chunks;
  if (is_cut) {
    plan.kernel += "/chunks";
    plan.scratch_bytes += chunks * kTotalBytes;
    launch("total_chunks", chunks, length);
    launch("scan_totals", scan.lines.size(), params.chunks);
  }
  launch("scan_chunks", chunks, std::min(length, terms));
  return plan;
}

}  // namespace tensord::ops::scan
