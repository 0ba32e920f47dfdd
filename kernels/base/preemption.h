// Cooperative preemption for loading and compiling, which run on the thread of a request and not on
// the scheduler's workers. Long loops that copy, hash, pack or plan call PreemptionPoint. The
// scheduler puts a PreemptionScope on such a thread, and its hook pauses the thread while other
// work should have the CPU. The hook is per thread.
#ifndef TENSORD_KERNELS_BASE_PREEMPTION_H_
#define TENSORD_KERNELS_BASE_PREEMPTION_H_

#include <cstdint>
#include <functional>

namespace tensord {

// About how many bytes to copy, hash or pack between two points.
inline constexpr int64_t kBytesBetweenPoints = int64_t{64} << 10;

// May block, if the thread has a PreemptionScope. Call it with no lock held that a run needs.
void PreemptionPoint();

// While it lives, PreemptionPoint on this thread calls `hook`.
class PreemptionScope {
 public:
  explicit PreemptionScope(std::function<void()> hook);
  PreemptionScope(const PreemptionScope&) = delete;
  PreemptionScope& operator=(const PreemptionScope&) = delete;
  ~PreemptionScope();

 private:
  const std::function<void()> hook_;
  const std::function<void()>* const outer_;
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_PREEMPTION_H_
