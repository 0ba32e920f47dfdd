// tensord: starts the daemon, waits for a signal, and drains.
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "core/errors.h"
#include "core/text.h"
#include "server/options.h"
#include "server/session/engine.h"
#include "server/transport/grpc_server.h"
#include "server/transport/listeners.h"
#include "server/transport/local_server.h"

namespace tensord {
namespace {

// How long the runs in flight have to end.
constexpr std::chrono::seconds kDrainTime{3};

void Log(const std::string& message) {
  std::fprintf(stderr, "tensord: %s\n", Printable(message).c_str());
}

// Must come before any thread starts, since threads inherit it.
sigset_t BlockStopSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void RaiseDescriptorLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Scheduler::Options SchedulerOptions(const DaemonOptions& options) {
  Scheduler::Options result = {.topology = Topology::Detect()};
  result.policy.threads = options.threads > 0 ? options.threads : result.topology.threads;
  result.policy.max_batch = options.max_batch;
  result.gpu = {.enabled = options.opencl_device != "none",
                .device = {.name = options.opencl_device}};
  if (!options.cache_dir.empty()) {
    const std::filesystem::path cache = options.cache_dir;
    std::error_code error;
    std::filesystem::create_directories(cache, error);
    if (error)
      Log("cannot make " + Quoted(options.cache_dir) + " (" + error.message() +
          "); kernels will be compiled at each start");
    result.gpu.device.cache_directory = cache / "opencl";
    result.costs_file = cache / "costs";
  }
  return result;
}

Status Serve(const DaemonOptions& options) {
  const sigset_t stop_signals = BlockStopSignals();
  RaiseDescriptorLimit();
  TD_ASSIGN_OR_RETURN(std::unique_ptr<Listeners> listeners, Listeners::Open(options.socket));
  Engine engine(SchedulerOptions(options), DefaultLimits());
  TD_ASSIGN_OR_RETURN(std::unique_ptr<GrpcServer> grpc, GrpcServer::Start(engine, options.listen));
  TD_ASSIGN_OR_RETURN(
      std::unique_ptr<LocalServer> local,
      LocalServer::Start(engine, *listeners, std::bind_front(&GrpcServer::Adopt, grpc.get())));
  const std::string host = options.listen.substr(0, options.listen.rfind(':'));
  Log(absl::StrFormat("serving on unix:%s%s", options.socket,
                      host.empty() ? "" : absl::StrFormat(" and %s:%d", host, grpc->port())));

  int signal = 0;
  sigwait(&stop_signals, &signal);
  Log("draining");
  grpc->MarkDraining();
  if (!engine.scheduler().Drain(std::chrono::steady_clock::now() + kDrainTime)) {
    Log("the OpenCL driver is still busy; exiting without it");
    listeners.reset();
    std::_Exit(0);
  }
  return {};
}

}  // namespace
}  // namespace tensord

int main(int argc, char** argv) {
  tensord::DaemonOptions options;
  if (const std::optional<int> code = tensord::ParseDaemonOptions(argc, argv, options))
    return *code;
  const tensord::Status status = tensord::Serve(options);
  if (!status.ok()) tensord::Log(status.message());
  return status.ok() ? 0 : 1;
}
