#include "kernels/base/preemption.h"

#include <utility>

namespace tensord {
namespace {

thread_local const std::function<void()>* current = nullptr;

}  // namespace

void PreemptionPoint() {
  if (current != nullptr) (*current)();
}

PreemptionScope::PreemptionScope(std::function<void()> hook)
    : hook_(std::move(hook)), outer_(std::exchange(current, &hook_)) {}

PreemptionScope::~PreemptionScope() { current = outer_; }

}  // namespace tensord
