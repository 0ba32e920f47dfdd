// TopK describes a validated top_k, as rows of values ("terms") along the searched axis. top_k.cc
// builds it on the thread that plans the program, for the reference or for the tuned plan of
// selection.cc. The CPU workers read the plan's copy.
#ifndef TENSORD_KERNELS_TOPK_TOP_K_H_
#define TENSORD_KERNELS_TOPK_TOP_K_H_

#include <cstdint>
#include <cstring>

#include "core/dtype.h"
#include "core/window.h"
#include "kernels/base/cpu_plan.h"

namespace tensord::ops::top_k {

struct TopK {
  // The operands of `rows` and `terms`. kNumber counts the rows.
  enum Operand : uint8_t { kX, kValues, kIndices, kNumber };

  // Writes the value and the index of a row's term `index` to position `place` of the outputs.
  void Write(const CpuOperands& operands, const Window::Offsets& row, int64_t place,
             int64_t index) const {
    std::memcpy(operands.outputs[0] + row[kValues] + place * terms.strides[kValues],
                operands.inputs[0] + row[kX] + index * terms.strides[kX], SizeOf(dtype));
    std::memcpy(operands.outputs[1] + row[kIndices] + place * terms.strides[kIndices], &index,
                sizeof(index));
  }

  DType dtype;
  int64_t k;
  bool largest;
  Window rows;
  Window::Dim terms;
};

// The outputs must not be empty. Needs kSimdIsa.
CpuPlan PlanSelection(const TopK& top);

}  // namespace tensord::ops::top_k

#endif  // TENSORD_KERNELS_TOPK_TOP_K_H_
