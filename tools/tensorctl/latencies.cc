#include "tools/tensorctl/latencies.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"

namespace tensord {

Status Latencies::Measure(double seconds, const std::function<Status()>& call) {
  const auto start = std::chrono::steady_clock::now();
  do {
    const auto before = std::chrono::steady_clock::now();
    TD_RETURN_IF_ERROR(call());
    const auto after = std::chrono::steady_clock::now();
    Add(after - before);
    seconds_ = std::chrono::duration<double>(after - start).count();
  } while (seconds_ < seconds);
  return {};
}

void Latencies::Add(std::chrono::nanoseconds latency) {
  const double doublings = std::log2(static_cast<double>(std::max<int64_t>(latency.count(), 1)));
  ++buckets_[std::min(static_cast<size_t>(doublings * kPerDoubling), buckets_.size() - 1)];
  ++count_;
}

void Latencies::Merge(const Latencies& other) {
  for (size_t i = 0; i < buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
  count_ += other.count_;
  seconds_ = std::max(seconds_, other.seconds_);
}

double Latencies::Percentile(double percent) const {
  auto left = static_cast<int64_t>(std::ceil(static_cast<double>(count_) * percent / 100));
  size_t bucket = 0;
  while (bucket + 1 < buckets_.size() && (left -= buckets_[bucket]) > 0) ++bucket;
  return std::exp2((static_cast<double>(bucket) + 0.5) / kPerDoubling) / 1000;
}

std::string Latencies::JsonFields() const {
  return absl::StrFormat(R"("p50_us": %.3f, "p99_us": %.3f, "runs_per_s": %.3f, "runs": %d)",
                         Percentile(50), Percentile(99), per_second(), count_);
}

std::string Latencies::Summary() const {
  return absl::StrFormat("p50 %s, p99 %s, %.0f runs/s", FormatMicroseconds(Percentile(50)),
                         FormatMicroseconds(Percentile(99)), per_second());
}

std::string FormatMicroseconds(double microseconds) {
  return microseconds < 1000 ? absl::StrFormat("%.1f us", microseconds)
                             : absl::StrFormat("%.2f ms", microseconds / 1000);
}

}  // namespace tensord
