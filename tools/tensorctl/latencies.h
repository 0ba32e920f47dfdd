// Latencies is a histogram of round-trip times, accurate to 0.3%, which `bench` and `ping` measure
// with. It is plain data, so that the client processes of `bench` can send it through a socket. Not
// thread-safe.
#ifndef TENSORD_TOOLS_TENSORCTL_LATENCIES_H_
#define TENSORD_TOOLS_TENSORCTL_LATENCIES_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "core/status.h"

namespace tensord {

class Latencies {
 public:
  // Times call() again and again, at least once, for `seconds`.
  Status Measure(double seconds, const std::function<Status()>& call);
  void Add(std::chrono::nanoseconds latency);
  // Adds another client's, measured at the same time.
  void Merge(const Latencies& other);

  // In microseconds.
  double Percentile(double percent) const;
  int64_t count() const { return count_; }
  double per_second() const { return static_cast<double>(count_) / seconds_; }

  // The fields p50_us, p99_us, runs_per_s and runs, without braces; and the same for a person.
  std::string JsonFields() const;
  std::string Summary() const;

 private:
  static constexpr int kPerDoubling = 128;
  std::array<int64_t, size_t{48}* kPerDoubling> buckets_ = {};
  int64_t count_ = 0;
  double seconds_ = 0;
};

// "12.3 us" or "4.56 ms".
std::string FormatMicroseconds(double microseconds);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_LATENCIES_H_
