// nonzero: description, shape rule and CPU plan. Each chunk of the input is counted, the counts are
// summed, and then each chunk writes its positions.
#include "core/arithmetic.h"
#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/operator.h"

namespace tensord::ops::nonzero {
namespace {

constexpr int64_t kChunk = 32768;
constexpr int64_t kMaxElements = int64_t{1} << 32;

Outputs Infer(const OpContext& context) {
  const TensorInfo& x = context.inputs[0];
  if (x.rank() != 1 || x.channels() != 1 || x.num_elements() > kMaxElements)
    return InvalidArgument("input x is %s; it must be a vector of at most 2^32 elements",
                           x.ToString());
  return std::vector{*TensorInfo::Dense(DType::kI64, x.shape()),
                     *TensorInfo::Dense(DType::kI64, {})};
}

CpuPlan PlanCpu(const OpContext& context, IsaSet /*isa*/) {
  const int64_t size = context.inputs[0].num_elements();
  const int64_t chunks = CeilDiv(size, kChunk);
  // Calls visit(position) for each element of the chunk that is set.
  const auto scan = [size, offset = context.inputs[0].offset(),
                     stride = context.inputs[0].strides()[0]](const CpuOperands& operands,
                                                              int64_t chunk, auto visit) {
    for (int64_t i = chunk * kChunk; i < std::min(size, (chunk + 1) * kChunk); ++i) {
      if (LoadElement<bool>(operands.inputs[0] + offset + i * stride)) visit(i);
    }
  };
  // Where each chunk's positions start, and then where the last one's end.
  const auto starts = [](const CpuOperands& operands) {
    return reinterpret_cast<int64_t*>(operands.scratch);
  };
  const auto count = [=](const CpuOperands& operands, const Window& tile) {
    int64_t found = 0;
    scan(operands, tile.origin()[0], [&](int64_t) { ++found; });
    starts(operands)[tile.origin()[0] + 1] = found;
  };
  const auto sum = [=, offset = context.outputs[1].offset()](const CpuOperands& operands,
                                                             const Window&) {
    starts(operands)[0] = 0;
    for (int64_t i = 0; i < chunks; ++i) starts(operands)[i + 1] += starts(operands)[i];
    StoreElement(starts(operands)[chunks], operands.outputs[1] + offset);
  };
  const auto write = [=, offset = context.outputs[0].offset(),
                      stride = context.outputs[0].strides()[0]](const CpuOperands& operands,
                                                                const Window& tile) {
    const auto store = [&](int64_t index, int64_t position) {
      StoreElement(position, operands.outputs[0] + offset + index * stride);
    };
    const int64_t chunk = tile.origin()[0];
    int64_t next = starts(operands)[chunk];
    // A client may have changed the input since it was counted.
    const int64_t end = starts(operands)[chunk + 1];
    scan(operands, chunk, [&](int64_t position) {
      if (next < end) store(next++, position);
    });
    while (next < end) store(next++, 0);
    for (int64_t i = std::max(chunk * kChunk, starts(operands)[chunks]);
         i < std::min(size, (chunk + 1) * kChunk); ++i)
      store(i, -1);
  };
  return {"scalar/nonzero",
          {{Window::Counting(chunks), 1, count},
           {Window(), 1, sum},
           {Window::Counting(chunks), 1, write}},
          (chunks + 1) * int64_t{sizeof(int64_t)}};
}

}  // namespace

std::vector<Operator> Operators() {
  return {{{.name = "nonzero",
            .help = "Gives the positions at which a vector is true, `count` of them, and then -1. "
                    "CPU only.",
            .outputs = {"positions", "count"},
            .types = {DType::kBool}},
           Infer,
           PlanCpu}};
}

}  // namespace tensord::ops::nonzero
