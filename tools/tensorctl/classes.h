// Ranks a classifier's scores, to give the best classes with their labels and probabilities.
// `tensorctl run` calls it, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_CLASSES_H_
#define TENSORD_TOOLS_TENSORCTL_CLASSES_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord {

// Whether the tensor could be a classifier's output: exactly one extent is above 1, and none is 0.
bool IsScores(const Shape& shape);

struct RankedClass {
  int64_t index = 0;
  float score = 0;
  double probability = 0;  // The score if all lie in [0, 1], and otherwise their softmax.
  std::string label;
};

// The best `count` classes, best first. `scores` must not be empty. `labels` is empty or has one
// for each score.
StatusOr<std::vector<RankedClass>> RankClasses(std::span<const float> scores,
                                               std::vector<std::string> labels, int64_t count);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_CLASSES_H_
