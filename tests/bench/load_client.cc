// One client process for sharing.py: sums a matrix again and again, and prints its latencies.
//
//   load_client TARGET|own ROWS DEPTH PAUSE_US realtime|normal|background SECONDS cpu|gpu
//
// With `own` it uses no daemon, but the same kernels on a pool of its own, a thread for each core.
// It prints "ready", and starts when a line arrives on standard input.
#include <deque>
#include <iostream>
#include <thread>

#include "client/client.h"
#include "server/program/plan.h"
#include "server/scheduler/scheduler.h"
#include "tools/tensorctl/latencies.h"

namespace tensord {
namespace {

struct Settings {
  std::string target;
  TensorInfo input;
  int depth;
  std::chrono::microseconds pause;
  RunOptions options;
  double seconds;
};

// Each call returns when one more run has ended.
std::function<Status()> DaemonRuns(const Settings& settings) {
  const Client client = Client::Connect(settings.target).value();
  const Tensor x = client.Allocate(settings.input).value();
  std::ranges::fill(x.values<float>(), 1.0F);
  const auto runs = std::make_shared<std::deque<PendingRun>>();
  return [=, sum = client.Operator("sum", {{"axis", 1}})] {
    while (std::ssize(*runs) < settings.depth)
      runs->push_back(sum.Submit({x}, {}, settings.options));
    Status status = runs->front().Wait().status();
    runs->pop_front();
    return status;
  };
}

std::function<Status()> OwnPoolRuns(const TensorInfo& input) {
  const Topology topology = Topology::Detect();
  const auto scheduler = std::make_shared<Scheduler>(
      Scheduler::Options{{topology.threads}, topology, {.enabled = false}});
  const auto program = std::make_shared<const CheckedProgram>(
      CheckedProgram::FromOperator("sum", {{"axis", 1}}).value());
  const Plan plan = Plan::Make(program, {&input, 1}, {}, {IsaSet::Detect()}).value();
  Job::Tensors tensors;
  for (const TensorInfo& info : plan.tensors)
    tensors.push_back(
        {std::make_shared<const Mapping>(Mapping::Anonymous(info.total_size()).value())});
  std::fill_n(reinterpret_cast<float*>(tensors[0].data()), input.num_elements(), 1.0F);
  return [=, execution = std::make_shared<const ExecutionPlan>(plan.execution)] {
    return scheduler->Run({}, execution, tensors, {}).status;
  };
}

void Measure(const Settings& settings) {
  const std::function<Status()> run =
      settings.target == "own" ? OwnPoolRuns(settings.input) : DaemonRuns(settings);
  run().OrThrow();
  std::cout << "ready" << std::endl;
  std::cin.get();
  Latencies latencies;
  const auto end =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(settings.seconds);
  for (auto start = std::chrono::steady_clock::now(); start < end;
       start = std::chrono::steady_clock::now()) {
    run().OrThrow();
    latencies.Add(std::chrono::steady_clock::now() - start);
    std::this_thread::sleep_for(settings.pause);
  }
  std::cout << R"({"p50_us": )" << latencies.Percentile(50) << R"(, "p99_us": )"
            << latencies.Percentile(99) << R"(, "runs": )" << latencies.count() << "}" << std::endl;
}

}  // namespace
}  // namespace tensord

int main(int argc, char** argv) {
  using tensord::Priority;
  const std::vector<std::string> words(argv, argv + argc);
  const std::string& priority = words.at(5);
  tensord::Measure(
      {.target = words.at(1),
       .input =
           tensord::TensorInfo::Dense(tensord::DType::kF32, {std::stoi(words.at(2)), 1024}).value(),
       .depth = std::stoi(words.at(3)),
       .pause = std::chrono::microseconds(std::stoi(words.at(4))),
       .options = {.device = words.at(7) == "gpu" ? tensord::Device::kGpu : tensord::Device::kCpu,
                   .priority = priority == "realtime" ? Priority::kRealtime
                               : priority == "normal" ? Priority::kNormal
                                                      : Priority::kBackground},
       .seconds = std::stod(words.at(6))});
}
