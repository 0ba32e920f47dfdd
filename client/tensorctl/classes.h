// A classifier's answer, in words.
#ifndef TENSORD_CLIENT_TENSORCTL_CLASSES_H_
#define TENSORD_CLIENT_TENSORCTL_CLASSES_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"
#include "core/tensor_info.h"

namespace tensord {

// A label on each line, or a JSON or Python list of them. It drops WordNet's ids and line numbers.
// The labels are safe to print.
StatusOr<std::vector<std::string>> ParseLabels(std::string_view file);

// Whether it is floats along one axis.
bool IsScores(const TensorInfo& info);

struct RankedClass {
  int64_t index = 0;
  float score = 0;
  double probability = 0;  // The score if all lie in [0, 1], and otherwise their softmax.
  std::string label;
};

// The best `count`, best first. `labels` is empty or has one for each score, but for a first class
// "background" that only one side has.
StatusOr<std::vector<RankedClass>> RankClasses(std::span<const float> scores,
                                               std::vector<std::string> labels, int64_t count);

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSORCTL_CLASSES_H_
