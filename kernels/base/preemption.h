// Places where loading and planning can pause, so that a scheduler can share the CPU with them.
#ifndef TENSORD_KERNELS_BASE_PREEMPTION_H_
#define TENSORD_KERNELS_BASE_PREEMPTION_H_

#include <cstdint>
#include <functional>

namespace tensord {

// About how many bytes to copy, hash or pack between two points.
inline constexpr int64_t kBytesBetweenPoints = int64_t{64} << 10;

// May block, if the thread has a PreemptionScope. Call it with no lock held that a run needs.
void PreemptionPoint();

// While it lives, this thread's points call `hook`.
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
