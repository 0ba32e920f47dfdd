#include "server/program/tuner.h"

#include <algorithm>

#include "core/errors.h"
#include "server/program/plan.h"

namespace tensord {
namespace {

constexpr int kRounds = 9;  // Timed rounds, after an untimed one that compiles.
constexpr int64_t kSmallestGroup = 16;

// Its input is one broadcast value and its output is small, so the time is the kernels' and not the
// transfers'.
StatusOr<Plan> MakeTrialPlan() {
  Graph graph;
  std::string value = graph.AddInput();
  for (int i = 0; i < 4; ++i)
    value = graph.Add("max", {graph.Add("floor", {value})}, {{"axis", -1}});
  graph.AddOutput(value);
  TD_ASSIGN_OR_RETURN(CheckedProgram program, CheckedProgram::FromGraph(graph));
  TD_ASSIGN_OR_RETURN(const TensorInfo input,
                      TensorInfo::Strided(DType::kF32, {1024, 8, 8, 8, 8}, {16, 0, 0, 0, 0}));
  return Plan::Make(std::make_shared<const CheckedProgram>(std::move(program)), {&input, 1}, {},
                    {});
}

}  // namespace

StatusOr<std::map<int64_t, Duration>> TuneGroupSize(Scheduler& scheduler, ClientId client) {
  const GpuExecutor::Report report = scheduler.gpu().report(Condition::TimePoint::max());
  const std::shared_ptr<GpuWorker> worker = scheduler.gpu().worker();
  if (report.health != GpuExecutor::Health::kReady || worker == nullptr)
    return Status(StatusCode::kFailedPrecondition, "there is no OpenCL device to tune");
  TD_ASSIGN_OR_RETURN(const Plan plan, MakeTrialPlan());
  Job::Tensors tensors;
  for (const TensorInfo& info : plan.tensors) {
    TD_ASSIGN_OR_RETURN(Mapping memory, Mapping::Anonymous(info.total_size()));
    tensors.push_back({std::make_shared<const Mapping>(std::move(memory))});
  }

  std::map<int64_t, std::shared_ptr<const ExecutionPlan>> executions;
  const int64_t largest = report.worker.max_group_size;
  for (int64_t size = std::min(kSmallestGroup, largest); size <= largest; size *= 2) {
    ExecutionPlan execution = plan.execution;
    const Partition& whole = *plan.execution.partitions[0];
    auto partition = std::make_shared<Partition>(
        Subgraph{whole.graph, whole.tensors, whole.gpu_support}, IsaSet());
    partition->gpu_group_size = size;
    execution.partitions[0] = std::move(partition);
    executions[size] = std::make_shared<const ExecutionPlan>(std::move(execution));
  }
  // The sizes take turns, so that a change of clock speed touches all alike.
  std::map<int64_t, std::vector<Duration>> samples;
  for (int round = 0; round <= kRounds; ++round) {
    for (const auto& [size, execution] : executions) {
      const JobResult result =
          scheduler.Run(client, execution, tensors, {Device::kGpu, Priority::kBackground});
      TD_RETURN_IF_ERROR(result.status);
      if (round > 0) samples[size].push_back(result.ran);
    }
  }
  std::map<int64_t, Duration> medians;
  for (auto& [size, times] : samples) {
    std::ranges::sort(times);
    medians[size] = times[times.size() / 2];
  }
  worker->SetGroupSize(
      std::ranges::min_element(medians, {}, [](const auto& entry) { return entry.second; })->first);
  return medians;
}

}  // namespace tensord
