// GpuExecutable is a LoweredGraph planned for one OpenCL device, with its kernels built and its
// weights in place. GpuWorker (server/executors) prepares one for a partition: on a compiling
// thread, or on the work thread if nothing needs building or uploading. Once made, it belongs to
// the work thread, where GpuRun launches it.
#ifndef TENSORD_BACKENDS_OPENCL_EXECUTABLE_H_
#define TENSORD_BACKENDS_OPENCL_EXECUTABLE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/opencl/api.h"
#include "backends/opencl/command_queue.h"
#include "backends/opencl/device.h"
#include "compiler/lowered_graph.h"
#include "compiler/memory_plan.h"
#include "core/host_tensor.h"
#include "core/status.h"
#include "kernels/base/gpu_plan.h"

namespace tensord {

// Where a kernel finds an operand: see TENSOR in prelude.cl.
struct GpuBinding {
  cl_mem buffer = nullptr;
  int64_t start = 0;
  int64_t pitch = 0;
};

class GpuExecutable {
 public:
  // Some drivers count work-groups in 16 bits, so a launch is a grid of at most this width, and of
  // fewer than 2^16 rows.
  static constexpr int64_t kGridWidth = 128;
  static constexpr int64_t kMaxGroupsPerLaunch = kGridWidth * 65000;

  struct Launch {
    // Enqueues groups [first, end) for `members` members of a batch.
    Status Enqueue(CommandQueue& queue, std::span<const GpuBinding> bindings, int64_t first,
                   int64_t end, int64_t members) const;

    GpuLaunch plan;
    size_t index_size = sizeof(cl_long);  // Of Index in prelude.cl.
    int node = 0;
    ClKernel kernel;
    ClMem params;
    // For each operand: its buffer, if it is a constant or packed.
    std::vector<GpuConstantPtr> constants;
    bool uses_tensors = false;    // An operand is an input or an output of the graph.
    double groups_per_slice = 1;  // How many fill a time slice of GpuRun. Learned from runs.
  };

  // Unless `may_take_long`, returns null if an OpenCL program is not in memory yet or the graph has
  // weights. `payer` is charged for new copies of weights, and `progress` is called after each
  // launch has been made ready. `device` must outlive the result, and `graph` its runs.
  // Thread-safe.
  static StatusOr<std::unique_ptr<GpuExecutable>> Prepare(
      GpuDevice& device, const LoweredGraph& graph, const GpuLimits& limits, bool may_take_long,
      const Weights& payer = {}, const std::function<void()>& progress = {});

  const LoweredGraph& graph() const { return graph_; }
  // How a value lies in device memory: as on the host, or packed.
  const TensorInfo& on_device(int value) const { return values_[value]; }
  bool keeps_strides(int value) const {
    return values_[value].strides() == graph_.values[value].strides();
  }
  const MemoryPlan& layout() const { return layout_; }
  std::span<Launch> launches() { return launches_; }
  // The kernel of each node.
  const std::vector<std::string>& kernels() const { return kernels_; }

  // Whether the last slice of the latest run took longer than a slice should.
  bool overran() const { return overran_; }
  void set_overran(bool overran) { overran_ = overran; }

 private:
  class Builder;

  GpuExecutable(const GpuDevice& device, const LoweredGraph& graph);

  const LoweredGraph& graph_;
  std::vector<TensorInfo> values_;
  MemoryPlan layout_;
  std::vector<Launch> launches_;
  std::vector<std::string> kernels_;
  bool overran_ = false;
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_EXECUTABLE_H_
