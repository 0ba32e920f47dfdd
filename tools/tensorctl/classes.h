// A classifier's answer, in words.
#ifndef TENSORD_TOOLS_TENSORCTL_CLASSES_H_
#define TENSORD_TOOLS_TENSORCTL_CLASSES_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord {

// Whether it is floats along one axis.
bool IsScores(const TensorInfo& info);

struct RankedClass {
  int64_t index = 0;
  float score = 0;
  double probability = 0;  // The score if all lie in [0, 1], and otherwise their softmax.
  std::string label;
};

// The best `count`, best first. `labels` is empty or has one for each score.
StatusOr<std::vector<RankedClass>> RankClasses(std::span<const float> scores,
                                               std::vector<std::string> labels, int64_t count);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_CLASSES_H_
