// Scan describes a validated cumsum or cumprod. scan.cc builds it and calls the CPU or the OpenCL
// planner declared here, on the thread that plans the program.
#ifndef TENSORD_KERNELS_REDUCE_SCAN_H_
#define TENSORD_KERNELS_REDUCE_SCAN_H_

#include <optional>
#include <string>

#include "kernels/base/moves.h"
#include "kernels/base/operator.h"

namespace tensord::ops::scan {

// A line is the values along the scanned axis, its terms. Each line is scanned independently.
// Operand 0 is the input, and 1 the output.
struct Scan {
  // For example "cumsum_f32".
  std::string name() const {
    return std::string(is_product ? "cumprod_" : "cumsum_") + DTypeName(from);
  }
  GpuOperand source() const { return copy ? kScratchOperand : kInputOperand; }

  bool is_product;
  bool exclusive;
  DType from;
  DType to;
  Window lines;       // Where each starts, in the input's memory order. Operand 2 numbers them.
  Window::Dim terms;  // In the order in which they are taken.
  std::optional<Move> copy;  // If set, a copy to scratch, which is then the scan's input.
  int64_t copy_bytes;
};

// The output must not be empty.
CpuPlan PlanCpu(const Scan& scan, IsaSet isa);
StatusOr<GpuPlan> PlanGpu(const Scan& scan, const GpuLimits& limits);

}  // namespace tensord::ops::scan

#endif  // TENSORD_KERNELS_REDUCE_SCAN_H_
