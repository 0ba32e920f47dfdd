#include "server/executors/gpu_flight.h"

#include "core/errors.h"

namespace tensord {

void GpuFlight::Board(GpuWorker& worker) {
  std::vector<GpuRun::Member> aboard;
  for (Member& member : members_) {
    const GpuRun::Member tensors(member.tensors.data(), member.tensors.size());
    if (member.refusal.ok() && member.budget != nullptr) {
      member.refusal =
          member.budget->Reserve(GpuRun::DeviceBytes(worker.device(), *prepared_->graph, tensors));
    }
    if (member.refusal.ok()) aboard.push_back(tensors);
  }
  if (aboard.empty()) return;
  run_ = std::make_unique<GpuRun>(worker.device(), *prepared_->graph, std::move(aboard), &gate_);
}

StatusOr<GpuFlight::Progress> GpuFlight::Advance(GpuWorker& worker, std::chrono::nanoseconds slice,
                                                 std::chrono::nanoseconds& spent) {
  const bool first = prepared_ == nullptr;
  if (first) {
    TD_ASSIGN_OR_RETURN(prepared_, worker.Prepare(partition_));
    if (prepared_ == nullptr) return Progress::kUnbuilt;
  }
  // Preparing happens once, so it is no part of what a run costs.
  const auto start = std::chrono::steady_clock::now();
  if (first) Board(worker);
  const StatusOr<bool> done = run_ != nullptr ? run_->Advance(slice) : true;
  spent += std::chrono::steady_clock::now() - start;
  if (!done.ok()) return done.status();
  return *done ? Progress::kDone : Progress::kMore;
}

void GpuFlight::Land() {
  for (Member& member : members_) member.tensors.clear();
}

}  // namespace tensord
