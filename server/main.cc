// The daemon's entry point. It builds the engine and the transports, feeds systemd's watchdog until
// SIGTERM or SIGINT comes, and then lets the runs in flight end.
#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>

#include "core/errors.h"
#include "core/text.h"
#include "server/base/log.h"
#include "server/crash_record.h"
#include "server/gpu_arrival.h"
#include "server/options.h"
#include "server/service_manager.h"
#include "server/session/engine.h"
#include "server/transport/grpc_server.h"
#include "server/transport/http_server.h"
#include "server/transport/listeners.h"
#include "server/transport/local_server.h"
#include "server/transport/metrics.h"

namespace tensord {
namespace {

using namespace std::chrono_literals;

// How long the runs in flight have to end.
constexpr std::chrono::seconds kDrainTime{3};

// Must come before any thread starts, since threads inherit the signal mask.
sigset_t BlockStopSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A write past the limit on a file's size fails instead.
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

// Has crashes recorded once the OpenCL driver is loaded. If the last daemon crashed, loading is put
// off for 60 times --gpu-retry, and that doubles with each crash in a row.
void GuardAgainstCrashes(int record, GpuExecutor::Options& gpu) {
  const CrashRecord last = ReadCrashRecord(record);
  gpu.loading = [record, count = last.count] { ArmCrashRecord(record, count); };
  if (last.cause.empty()) return;
  gpu.hold_off_reason =
      "the last daemon crashed with the OpenCL driver loaded (" + last.cause + ")";
  gpu.hold_off = 60 * gpu.retry * (1 << std::clamp(last.count - 1, 0, 7));
}

std::string WithPort(const std::string& address, int port) {
  return absl::StrFormat("%s:%d", address.substr(0, address.rfind(':')), port);
}

std::string StatusLine(const GpuExecutor::Report& gpu) {
  if (gpu.health == GpuExecutor::Health::kReady)
    return "Serving on the CPU and " + gpu.worker.facts.name;
  return gpu.reason.empty() ? "Serving on the CPU" : "Serving on the CPU alone: " + gpu.reason;
}

// Whether the daemon should end, so that systemd starts one that can use a GPU which has appeared.
bool ShouldMakeWayForGpu(GpuArrival& arrival, GpuExecutor& gpu, bool is_activated) {
  const GpuExecutor::Report report = gpu.report({});
  const bool lacks_gpu =
      report.health == GpuExecutor::Health::kNone ||
      (report.health == GpuExecutor::Health::kReady && report.worker.facts.is_cpu());
  const std::optional<std::string> path = lacks_gpu ? arrival.Look() : std::nullopt;
  if (!path) return false;
  Log(is_activated ? Severity::kInfo : Severity::kWarning,
      *path + " has appeared or changed; " +
          (is_activated ? "restarting to try it" : "restart tensord to use it"));
  return is_activated;
}

// Feeds the watchdog while all goes well. Returns at a stop signal, or when `each_second` says so.
void Watch(const sigset_t& stop_signals, ServiceManager& manager, Engine& engine,
           LocalServer& local, const std::function<bool()>& each_second) {
  const std::chrono::nanoseconds wanted = manager.watchdog_period();
  const timespec period = wanted > 0s && wanted < 1s ? timespec{0, wanted.count()} : timespec{1, 0};
  int64_t sessions = 0;
  do {
    const bool responsive = local.Responsive();
    if (engine.scheduler().Progressing() && responsive) ServiceManager::FeedWatchdog();
    manager.SetStatus(StatusLine(engine.scheduler().gpu().report({})));
    if (!each_second()) return;
    // glibc would keep the memory of clients that have gone.
    const int64_t now = engine.sessions();
    sessions = std::max(sessions, now);
    if (now * 2 < sessions) {
      malloc_trim(0);
      sessions = now;
    }
  } while (sigtimedwait(&stop_signals, nullptr, &period) < 0);
}

Status Serve(DaemonOptions& options) {
  const sigset_t stop_signals = BlockStopSignals();
  // Mesa lists a GPU only if its driver is named here. The last two may be on without that.
  setenv("RUSTICL_ENABLE", "panfrost,v3d,freedreno,asahi,radeonsi", /*overwrite=*/0);
  // Before Mesa 25.2, cl_khr_fp16 has to be asked for.
  setenv("RUSTICL_FEATURES", "fp16", /*overwrite=*/0);
  GpuArrival arrival;
  RaiseDescriptorLimit();
  ServiceManager manager;
  std::vector<UniqueFd> inherited = manager.TakeSockets();
  const bool activated = !inherited.empty();
  TD_ASSIGN_OR_RETURN(
      std::unique_ptr<Listeners> listeners,
      activated ? Listeners::Inherit(std::move(inherited)) : Listeners::Open(options.socket));
  std::string serving = "serving on unix:" + listeners->path();
  if (!options.listen.empty()) {
    TD_ASSIGN_OR_RETURN(const int port,
                        listeners->ListenTcp(options.listen, Protocol::kRemoteGrpc));
    serving += " and " + WithPort(options.listen, port);
  }
  if (!options.listen_http.empty()) {
    TD_ASSIGN_OR_RETURN(const int port, listeners->ListenTcp(options.listen_http, Protocol::kHttp));
    serving += ", and HTTP on " + WithPort(options.listen_http, port);
  }
  const int crash_record = activated ? manager.LastingFile() : listeners->lock();
  GuardAgainstCrashes(crash_record, options.engine.scheduler.gpu);
  std::error_code ignored;  // CheckCache says what is wrong.
  std::filesystem::create_directories(options.engine.cache_directory, ignored);

  Connections connections;
  Engine engine(options.engine);
  // Clears the record on every return from this function, since even an error is not a crash.
  const std::shared_ptr<void> disarm(nullptr, [=](void*) { ClearCrashRecord(crash_record); });
  TD_ASSIGN_OR_RETURN(const std::unique_ptr<GrpcServer> grpc,
                      GrpcServer::Start(engine, options.access, connections,
                                        options.engine.scheduler.topology.memory / 8));
  std::unique_ptr<MetricsServer> metrics;
  if (!options.metrics.empty()) {
    TD_ASSIGN_OR_RETURN(metrics, MetricsServer::Start(engine, connections, options.metrics));
    Log(Severity::kInfo,
        "metrics are at http://" + WithPort(options.metrics, metrics->port()) + "/metrics");
  }
  std::unique_ptr<HttpServer> http;
  if (!options.listen_http.empty()) {
    TD_ASSIGN_OR_RETURN(
        http, HttpServer::Start(engine, options.access, connections, 3 * options.silence_timeout));
  }
  const auto adopt = [&](UniqueFd connection, Protocol protocol) {
    if (protocol == Protocol::kHttp) return http->Adopt(std::move(connection));
    grpc->Adopt(std::move(connection), protocol == Protocol::kRemoteGrpc);
  };
  TD_ASSIGN_OR_RETURN(const std::unique_ptr<LocalServer> local,
                      LocalServer::Start({engine, *listeners, options.access, connections, adopt}));
  Log(Severity::kInfo, serving);
  if (const Status cache = engine.CheckCache(); !cache.ok())
    Log(Severity::kWarning, "kernels will be compiled at each start: " + cache.message());
  ServiceManager::SayReady();

  Watch(stop_signals, manager, engine, *local, [&] {
    grpc->DropSilentPeers(options.silence_timeout);
    local->DropStalledCalls(options.silence_timeout);
    engine.Tidy();
    return !options.engine.scheduler.gpu.enabled ||
           !ShouldMakeWayForGpu(arrival, engine.scheduler().gpu(), activated);
  });
  Log(Severity::kInfo, "draining");
  ServiceManager::SayStopping();
  local->StopAccepting();
  grpc->MarkDraining();
  engine.model_store().StopRestoring();
  if (!engine.scheduler().Drain(std::chrono::steady_clock::now() + kDrainTime)) {
    Log(Severity::kWarning, "the OpenCL driver is still busy; exiting without it");
    ClearCrashRecord(crash_record);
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
  if (!status.ok()) tensord::Log(tensord::Severity::kError, status.message());
  return status.ok() ? 0 : 1;
}
