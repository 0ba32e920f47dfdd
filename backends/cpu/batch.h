// CpuBatch interleaves the runs of executables that read the same weights, so that together they
// fetch each weight from memory once. In a stage that reads weights, each of its windows does the
// same share of every member's, and the later members find those weights in the core's cache. The
// members may have any shapes and any other nodes, and each gets exactly the result that it would
// get alone. The scheduler makes one as a batch starts; it never changes, and the workers read it.
#ifndef TENSORD_BACKENDS_CPU_BATCH_H_
#define TENSORD_BACKENDS_CPU_BATCH_H_

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/executable.h"

namespace tensord {

class CpuBatch {
 public:
  // They must outlive this.
  explicit CpuBatch(std::vector<const CpuExecutable*> members);

  // For each of the batch's stages.
  std::span<const int64_t> stage_windows() const { return windows_; }

  // Calls run(member, stage, window) for each of the members' windows in one of the batch's.
  template <typename Run>
  void ForEachPart(int stage, int64_t window, Run run) const {
    const int64_t all = windows_[stage];
    for (size_t i = 0; i < members_.size(); ++i) {
      const int own = stages_[stage * members_.size() + i];
      const int64_t count = own < 0 ? 0 : members_[i]->num_windows(own);
      if (is_shared_[stage]) {
        for (int64_t part = window * count / all; part < (window + 1) * count / all; ++part)
          run(i, own, part);
      } else if ((window -= count) < 0) {
        return run(i, own, window + count);
      }
    }
  }

 private:
  // Adds a stage in which each member does its `next` one, unless that is its `end`.
  bool AddStage(std::vector<int>& next, const std::vector<int>& end, bool is_shared);

  const std::vector<const CpuExecutable*> members_;
  std::vector<int> stages_;  // For each of the batch's stages, that of each member, or -1.
  std::vector<int64_t> windows_;
  // Whether the members read the same weights in it. If not, their windows follow each other.
  std::vector<bool> is_shared_;
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_CPU_BATCH_H_
