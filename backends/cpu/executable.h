// CpuExecutable is a LoweredGraph planned for the CPU, as a list of stages. A stage has windows
// (tiles of a parallel loop) that may run at once, and starts when the stage before has ended. Each
// partition makes one on the thread of the request. It is then immutable, and serves many runs at
// once: the CPU workers call RunWindow, or for a small job the thread that submits it.
#ifndef TENSORD_BACKENDS_CPU_EXECUTABLE_H_
#define TENSORD_BACKENDS_CPU_EXECUTABLE_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/lowered_graph.h"
#include "compiler/memory_plan.h"
#include "core/host_tensor.h"
#include "kernels/base/cpu_plan.h"
#include "kernels/base/isa.h"

namespace tensord {

// When a node's first window began and its last one ended, in a run that is profiled.
struct NodeClock {
  using Time = std::chrono::steady_clock::time_point;

  std::atomic<Time> begin = Time::max();
  std::atomic<Time> end = Time::min();
};

class CpuExecutable {
 public:
  // A parallel loop takes under 1 KB, and an operator may plan thousands.
  static constexpr int64_t kMaxLoops = int64_t{1} << 16;

  // The constants of `graph` must outlive this.
  CpuExecutable(const LoweredGraph& graph, IsaSet isa, const Weights& weights = {});
  CpuExecutable(const CpuExecutable&) = delete;
  CpuExecutable& operator=(const CpuExecutable&) = delete;

  // If this is more than kMaxLoops, some loops were dropped, and the executable must not be run.
  int64_t num_loops() const { return num_loops_; }
  int num_stages() const { return static_cast<int>(stages_.size()); }
  // At least 1.
  int64_t num_windows(int stage) const { return stages_[stage].windows; }
  // Memory that a run needs besides its inputs and outputs, aligned to 64.
  int64_t work_bytes() const { return work_bytes_; }
  double multiply_adds() const { return multiply_adds_; }
  // The kernel of each node.
  const std::vector<std::string>& kernels() const { return kernels_; }
  // The constants that runs read directly, and not through a packed copy. The executable pins them,
  // so that they are not paged out.
  const std::vector<const Constant*>& constants_read() const { return constants_read_; }

  // If fetching weights takes much of the time: the stages that fetch them, and a number that is
  // equal for executables that read the same weights in the same order. Otherwise empty and 0.
  const std::vector<int>& weight_stages() const { return weight_stages_; }
  uint64_t weights_key() const { return weights_key_; }

  // `tensors` holds the inputs, then the outputs. `work` is the run's own block of work_bytes().
  // `clocks` is null, or has one for each node.
  void RunWindow(int stage, int64_t window, std::span<const HostTensor> tensors, std::byte* work,
                 NodeClock* clocks = nullptr) const;

 private:
  // Where a node finds an input or an output.
  struct Operand {
    const Constant* constant;  // Or else
    int tensor;                // the run's own, or if this is -1,
    int64_t offset;            // a place in its work memory.
  };
  struct Operands {
    size_t first;  // In `operands_`.
    int inputs;
    int outputs;
    int64_t scratch;
  };
  struct Planned {
    const CpuPlan* plan = nullptr;
    int64_t packed_weights = 0;
  };
  struct Loop {
    int node;
    const ParallelLoop* work;  // In `plans_`.
  };
  // One parallel loop, or several so small that together they make one window.
  struct Stage {
    size_t begin;
    size_t end;
    int64_t windows;
  };

  Planned PlanNode(const LoweredGraph& graph, const Node& node, IsaSet isa, const Weights& weights);
  // Adds a node's loops. Returns its stage with the most windows, or -1.
  int AddLoops(const LoweredGraph& graph, int node, const std::vector<ParallelLoop>& loops,
               int64_t& stage_bytes);
  void PlaceOperands(const LoweredGraph& graph, const MemoryPlan& layout);
  void Run(const Loop& loop, const Window& window, std::span<const HostTensor> tensors,
           std::byte* work) const;

  int64_t num_loops_ = 0;
  double multiply_adds_ = 0;
  // Nodes that do the same to the same shapes, as in each layer of a transformer, share one.
  std::deque<CpuPlan> plans_;
  std::vector<Loop> loops_;
  std::vector<Stage> stages_;
  std::vector<int> weight_stages_;
  uint64_t weights_key_ = 0;
  std::vector<std::string> kernels_;
  std::vector<const Constant*> constants_read_;
  std::vector<std::shared_ptr<void>> pins_;
  std::vector<Operand> operands_;
  std::vector<Operands> nodes_;
  int64_t work_bytes_ = 0;
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_CPU_EXECUTABLE_H_
