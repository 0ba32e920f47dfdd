#ifndef TENSORD_BACKENDS_CPU_EXECUTABLE_H_
#define TENSORD_BACKENDS_CPU_EXECUTABLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/lowered_graph.h"
#include "kernels/base/cpu_plan.h"
#include "kernels/base/isa.h"

namespace tensord {

// A Sequence planned for the CPU, as stages. Each stage has windows that may run at once, and
// starts when the one before has ended. Immutable.
class CpuSequence {
 public:
  // A pass takes under 1 KB, and an operator may plan thousands.
  static constexpr int64_t kMaxPasses = int64_t{1} << 16;

  // `sequence` must outlive this.
  CpuSequence(const Sequence& sequence, IsaSet isa, const Weights& weights = {});

  // If there are more than kMaxPasses, they are not all kept, and it must not be run.
  int64_t num_passes() const { return num_passes_; }
  int num_stages() const { return static_cast<int>(stages_.size()); }
  // At least 1.
  int64_t num_windows(int stage) const { return stages_[stage].windows; }
  // Memory that a run needs besides its inputs and outputs, aligned to 64.
  int64_t work_bytes() const { return layout_.size; }
  // The kernel of each step.
  const std::vector<std::string>& kernels() const { return kernels_; }
  // The constants that runs read as they are, not packed. This pins them.
  const std::vector<const Constant*>& constants_read() const { return constants_read_; }

  // `tensors` holds the inputs, then the outputs.
  void RunWindow(int stage, int64_t window, std::span<const HostTensor> tensors,
                 std::byte* work) const;

 private:
  struct Pass {
    int step;
    CpuPass work;
  };
  // One pass, or several so small that together they make one window.
  struct Stage {
    size_t begin;
    size_t end;
    int64_t windows;
  };

  void Run(const Pass& pass, const Window& window, std::span<const HostTensor> tensors,
           std::byte* work) const;

  const Sequence& sequence_;
  int64_t num_passes_ = 0;
  std::vector<Pass> passes_;
  std::vector<Stage> stages_;
  std::vector<std::string> kernels_;
  std::vector<const Constant*> constants_read_;
  std::vector<std::shared_ptr<void>> pins_;
  WorkLayout layout_;
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_CPU_EXECUTABLE_H_
