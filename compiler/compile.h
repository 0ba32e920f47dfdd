// The compiler's entry point: from a program and the shapes and strides of its tensors to graphs
// that the backends can make executables of. It applies the shape rules, folds constants, runs the
// passes and partitions the result. The program cache calls it for each new set of shapes, on the
// thread of the request; calls share no state but the store of weights.
#ifndef TENSORD_COMPILER_COMPILE_H_
#define TENSORD_COMPILER_COMPILE_H_

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/binding.h"
#include "compiler/fused_program.h"
#include "compiler/passes/partitioning.h"
#include "compiler/program.h"
#include "core/status.h"
#include "core/tensor_info.h"
#include "kernels/base/isa.h"
#include "kernels/base/weights.h"

namespace tensord {

struct CompileOptions {
  IsaSet isa = {};
  Weights weights = {};  // Where folded and packed constants are kept, and who pays.
  // The kind of OpenCL device that there is, or may come to be.
  std::optional<GpuLimits> gpu = GpuLimits();
  bool isolates_nodes = false;          // Makes each node a partition, so that it can be timed.
  std::span<const Literal> bound = {};  // For each of the program's bound values.
  // From earlier calls for the program. The first that suits the shapes spares most of the work.
  std::span<const std::shared_ptr<const FusedProgram>> fused = {};
};

struct CompiledProgram {
  // The inputs, then the outputs, each with its lowest byte at 0.
  std::vector<TensorInfo> tensors;
  PartitionedGraph graph;
  std::shared_ptr<const FusedProgram> fused;  // The one that was used or made, if any.
  // For a segment: the content of each output that is a small constant.
  std::vector<std::optional<Literal>> known;
  // Each input and output that may be the same elements, since no node reads the input once the
  // output has been written.
  std::vector<std::pair<int, int>> aliases;
};

// The program must have no flow. With no `outputs`, they are dense. Errors name the node or the
// tensor at fault.
StatusOr<CompiledProgram> Compile(const CheckedProgram& program, std::span<const TensorInfo> inputs,
                                  std::span<const TensorInfo> outputs,
                                  const CompileOptions& options);

// Whether the `given` outputs have the number, types and shapes of those `wanted`. An empty `given`
// passes too.
Status CheckOutputs(const CheckedProgram& program, std::span<const TensorInfo> given,
                    std::span<const TensorInfo> wanted);
// Checks that, and returns the dense `wanted` with the strides of those that are given.
StatusOr<std::vector<TensorInfo>> PlaceOutputs(const CheckedProgram& program,
                                               std::span<const TensorInfo> given,
                                               std::vector<TensorInfo> wanted);

}  // namespace tensord

#endif  // TENSORD_COMPILER_COMPILE_H_
