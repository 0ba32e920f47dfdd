// The CPU plan of cumsum and cumprod. Terms are taken strictly in order, in f64 or in 64-bit
// integers, and the lines are divided among the threads. Long lines take several parallel loops, so
// that no window runs long, and keep their totals in the scratch in between.
#include <algorithm>
#include <cstdlib>
#include <functional>

#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "core/element.h"
#include "kernels/base/widening.h"
#include "kernels/reduce/scan.h"

namespace tensord::ops::scan {
namespace {

constexpr int64_t kWindowValues = int64_t{1} << 16;
constexpr int64_t kBufferValues = 2048;
constexpr int64_t kMostLines = 512;  // That are scanned side by side.
constexpr int64_t kMostPasses = 4096;
constexpr int64_t kShortLine = 16;

template <typename Wide>
void ScanOneLine(const Scan& scan, const CpuOperands& operands, const Window::Offsets& line) {
  using Signed = std::conditional_t<std::is_integral_v<Wide>, int64_t, Wide>;
  Wide total = scan.is_product ? 1 : 0;
  for (int64_t i = 0; i < scan.terms.extent; ++i) {
    const auto term = static_cast<Wide>(LoadAs<Signed>(
        scan.from, MemoryOf(operands, scan.source()) + (line[0] + i * scan.terms.strides[0])));
    const Wide before = total;
    total = scan.is_product ? total * term : total + term;
    StoreAs(scan.to, scan.exclusive ? before : total,
            operands.outputs[0] + (line[1] + i * scan.terms.strides[1]));
  }
}

ParallelLoop ReferenceLoop(const Scan& scan) {
  const auto one = IsFloat(scan.to) ? ScanOneLine<double> : ScanOneLine<uint64_t>;
  return {scan.lines, CeilDiv(kWindowValues / 8, scan.terms.extent),
          [scan, one](const CpuOperands& operands, const Window& tile) {
            tile.ForEach(0, [&](const Window::Offsets& line) { one(scan, operands, line); });
          }};
}

// Terms [begin, end) of each line, `width` lines at a time.
struct Stretch {
  int64_t begin;
  int64_t end;
  int64_t width;
};

// Replaces values[term][line] by running totals, which go on from `totals`.
template <typename Wide, typename Combine>
void Accumulate(Wide* __restrict values, int64_t terms, int64_t lines, bool exclusive,
                Wide* __restrict totals) {
  const auto take = [exclusive](Wide& value, Wide& total) {
    const Wide before = std::exchange(total, Combine()(total, value));
    value = exclusive ? before : total;
  };
  if (lines == 1) {
    Wide total = *totals;
    for (int64_t i = 0; i < terms; ++i) take(values[i], total);
    *totals = total;
    return;
  }
  for (int64_t i = 0; i < terms; ++i) {
    for (int64_t j = 0; j < lines; ++j) take(values[i * lines + j], totals[j]);
  }
}

template <typename Wide>
void ScanLines(const Scan& scan, const Stretch& stretch, const CpuOperands& operands,
               const Window::Offsets& at, const Window::Dim& lines) {
  const auto accumulate =
      scan.is_product ? Accumulate<Wide, std::multiplies<>> : Accumulate<Wide, std::plus<>>;
  const auto saved = [&] {
    return reinterpret_cast<Wide*>(operands.scratch + scan.copy_bytes) + at[2];
  };
  Wide totals[kMostLines];
  if (stretch.begin > 0) {
    std::copy_n(saved(), lines.extent, totals);
  } else {
    std::fill_n(totals, lines.extent, scan.is_product ? 1 : 0);
  }
  Wide values[kBufferValues];
  const int64_t most = kBufferValues / lines.extent;
  for (int64_t term = stretch.begin; term < stretch.end; term += most) {
    const int64_t count = std::min(most, stretch.end - term);
    const auto runs = [&](DType dtype, int i) -> Runs {
      if (lines.extent == 1) return {dtype, 1, count, 0, scan.terms.strides[i], 0};
      return {dtype, count, lines.extent, scan.terms.strides[i], lines.strides[i], lines.extent};
    };
    Widen(runs(scan.from, 0),
          MemoryOf(operands, scan.source()) + (at[0] + term * scan.terms.strides[0]), values);
    accumulate(values, count, lines.extent, scan.exclusive, totals);
    Narrow(runs(scan.to, 1), values, operands.outputs[0] + (at[1] + term * scan.terms.strides[1]));
  }
  if (stretch.end < scan.terms.extent) std::copy_n(totals, lines.extent, saved());
}

void ScanTile(const Scan& scan, const Stretch& stretch, const CpuOperands& operands,
              const Window& tile) {
  const auto scan_lines = IsFloat(scan.to) ? ScanLines<double> : ScanLines<uint64_t>;
  const Window::Dim row = tile.inner();
  tile.ForEach(1, [&](const Window::Offsets& start) {
    for (int64_t first = 0; first < row.extent; first += stretch.width) {
      Window::Offsets at = start;
      for (size_t i = 0; i < at.size(); ++i) at[i] += first * row.strides[i];
      scan_lines(scan, stretch, operands, at,
                 {std::min(stretch.width, row.extent - first), row.strides});
    }
  });
}

}  // namespace

CpuPlan PlanCpu(const Scan& scan, IsaSet isa) {
  TD_DCHECK(scan.terms.extent > 0);
  CpuPlan plan = {.kernel = "scalar/" + scan.name(), .scratch_bytes = scan.copy_bytes};
  if (scan.copy) plan.loops.push_back(MoveLoop({*scan.copy}, SizeOf(scan.from), isa));
  if (!isa.Has(kSimdIsa)) {
    plan.loops.push_back(ReferenceLoop(scan));
    return plan;
  }
  const Window::Dim row = scan.lines.inner();
  const int64_t terms = scan.terms.extent;
  const bool across =
      terms < kShortLine || std::abs(row.strides[0]) < std::abs(scan.terms.strides[0]);
  const int64_t width = across ? std::min(row.extent, kMostLines) : 1;
  const int64_t length = std::max(kWindowValues / width, CeilDiv(terms, kMostPasses));
  if (length < terms) plan.scratch_bytes += scan.lines.size() * int64_t{sizeof(double)};
  const auto shared = std::make_shared<const Scan>(scan);
  for (int64_t begin = 0; begin < terms; begin += length) {
    const Stretch stretch = {begin, std::min(begin + length, terms), width};
    plan.loops.push_back({scan.lines, std::max(kWindowValues / (stretch.end - begin), width),
                          [shared, stretch](const CpuOperands& operands, const Window& tile) {
                            ScanTile(*shared, stretch, operands, tile);
                          }});
  }
  plan.kernel += width > 1 ? "/across" : "/along";
  return plan;
}

}  // namespace tensord::ops::scan
