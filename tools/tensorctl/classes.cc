#include "tools/tensorctl/classes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dcheck.h"
#include "core/errors.h"

namespace tensord {

bool IsScores(const Shape& shape) {
  return std::ranges::count(shape, 1) + 1 == std::ssize(shape) && std::ranges::max(shape) > 1;
}

StatusOr<std::vector<RankedClass>> RankClasses(std::span<const float> scores,
                                               std::vector<std::string> labels, int64_t count) {
  TD_DCHECK(!scores.empty());
  labels.resize(scores.size());
  if (std::ranges::any_of(scores, [](float x) { return std::isnan(x); }))
    return InvalidArgument("the scores hold NaN, so no class is the best");
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
  const double best = scores[order.front()];
  const bool are_probabilities = best <= 1 && scores[order.back()] >= 0;
  const auto weight = [best](double score) { return score == best ? 1 : std::exp(score - best); };
  double total = 0;
  for (const float score : scores) total += weight(score);

  std::vector<RankedClass> ranked;
  for (const int64_t i : std::span(order).first(std::min(count, std::ssize(order)))) {
    ranked.push_back(
        {i, scores[i], are_probabilities ? scores[i] : weight(scores[i]) / total, labels[i]});
  }
  return ranked;
}

}  // namespace tensord
