#include "server/scheduler/window_shares.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dcheck.h"

namespace tensord {

void WindowShares::Deal(int64_t windows, std::span<const double> speeds) {
  const double each = static_cast<double>(windows) / std::reduce(speeds.begin(), speeds.end());
  shares_.clear();
  shares_.reserve(speeds.size());
  int64_t begin = 0;
  double before = 0;
  for (const double speed : speeds) {
    before += speed;
    const int64_t end = std::min<int64_t>(std::llround(before * each), windows);
    shares_.push_back({begin, end});
    begin = end;
  }
  shares_.back().end = windows;
}

int64_t WindowShares::Claim(int thread) {
  Share& own = shares_[thread];
  if (own.size() == 0) {
    Share& largest = *std::ranges::max_element(shares_, {}, &Share::size);
    TD_DCHECK(largest.size() > 0);
    own = {largest.begin + largest.size() / 2, largest.end};
    largest.end = own.begin;
  }
  return own.begin++;
}

}  // namespace tensord
