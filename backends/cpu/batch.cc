#include "backends/cpu/batch.h"

#include <algorithm>

namespace tensord {

CpuBatch::CpuBatch(std::vector<const CpuExecutable*> members) : members_(std::move(members)) {
  std::vector<int> next(members_.size());
  std::vector<int> end(members_.size());
  for (size_t layer = 0; layer <= members_[0]->weight_stages().size(); ++layer) {
    const bool is_last = layer == members_[0]->weight_stages().size();
    for (size_t i = 0; i < members_.size(); ++i) {
      const std::vector<int>& own = members_[i]->weight_stages();
      end[i] = is_last || layer >= own.size() ? members_[i]->num_stages() : own[layer];
    }
    while (AddStage(next, end, false)) {
    }
    for (size_t i = 0; i < members_.size(); ++i)
      end[i] = std::min(end[i] + 1, members_[i]->num_stages());
    AddStage(next, end, true);
  }
}

bool CpuBatch::AddStage(std::vector<int>& next, const std::vector<int>& end, bool is_shared) {
  if (next == end) return false;
  int64_t windows = 0;
  for (size_t i = 0; i < members_.size(); ++i) {
    const int stage = stages_.emplace_back(next[i] < end[i] ? next[i]++ : -1);
    const int64_t own = stage < 0 ? 0 : members_[i]->num_windows(stage);
    windows = is_shared ? std::max(windows, own) : windows + own;
  }
  windows_.push_back(windows);
  is_shared_.push_back(is_shared);
  return true;
}

}  // namespace tensord
