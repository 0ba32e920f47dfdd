#include "tools/tensorctl/bench.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <list>

#include "core/errors.h"
#include "core/files.h"
#include "core/text.h"
#include "tools/tensorctl/job.h"
#include "tools/tensorctl/latencies.h"
#include "tools/tensorctl/made_up_inputs.h"
#include "tools/tensorctl/profile.h"

namespace tensord {
namespace {

// What a client process sends to the parent: once when it has warmed up, and once when it has
// measured.
struct Report {
  StatusCode code = StatusCode::kOk;
  int early_exit = -1;
  std::array<char, 2048> text = {};  // The error, or the last run's kernel.
  int64_t on_gpu = 0;
  int64_t batch_members = 0;
  Latencies latencies;
};

Status Measure(const Command& command, bool is_first, int socket, Report& report) {
  TD_ASSIGN_OR_RETURN(const LoadedJob job, LoadJob(command));
  if (is_first) PrintNotes(job);
  TD_ASSIGN_OR_RETURN(RunResult last, job.program.Run(job.inputs, {}, command.options));
  TD_ASSIGN_OR_RETURN(const CallDescription call, job.program.Describe(InfosOf(job.inputs)));
  const Tensors outputs = call.outputs.empty() ? Tensors() : last.outputs;
  const auto run = [&]() -> Status {
    TD_ASSIGN_OR_RETURN(last, job.program.Run(job.inputs, outputs, command.options));
    report.on_gpu += last.device != Device::kCpu ? 1 : 0;
    report.batch_members += last.batch_size;
    return {};
  };
  TD_RETURN_IF_ERROR(
      Latencies().Measure(std::min(command.seconds / 4, 0.25) / command.clients, run));
  char go = 0;
  if (send(socket, &report, sizeof(report), MSG_NOSIGNAL) < 0 || recv(socket, &go, 1, 0) != 1)
    return SystemError("the parent has gone");
  report = {};
  TD_RETURN_IF_ERROR(report.latencies.Measure(command.seconds, run));
  last.kernel.copy(report.text.data(), report.text.size() - 1);
  return {};
}

class ClientProcess {
 public:
  ClientProcess() = default;
  ClientProcess(const ClientProcess&) = delete;
  ClientProcess& operator=(const ClientProcess&) = delete;
  ~ClientProcess() {
    if (pid_ <= 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  Status Start(const Command& command, bool is_first) {
    std::array<int, 2> ends = {};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      return SystemError("cannot make a socket for a client");
    socket_ = UniqueFd(ends[0]);
    const UniqueFd other(ends[1]);
    pid_ = fork();
    if (pid_ != 0) return pid_ > 0 ? Status() : SystemError("cannot start a client");

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Report report;
    try {
      const Status status = Measure(command, is_first, other.get(), report);
      report.code = status.code();
      status.message().copy(report.text.data(), report.text.size() - 1);
    } catch (const EarlyExit& exit) {
      report.early_exit = exit.code;
    }
    send(other.get(), &report, sizeof(report), MSG_NOSIGNAL);
    _exit(0);
  }

  void Go() const { send(socket_.get(), "", 1, MSG_NOSIGNAL); }

  StatusOr<Report> Receive() const {
    Report report;
    if (recv(socket_.get(), &report, sizeof(report), MSG_WAITALL) != sizeof(report))
      return Status(StatusCode::kInternal, "a client process died");
    if (report.early_exit >= 0) throw EarlyExit{report.early_exit};
    if (report.code != StatusCode::kOk) return Status(report.code, report.text.data());
    return report;
  }

 private:
  pid_t pid_ = 0;
  UniqueFd socket_;
};

}  // namespace

Status BenchCommand(const Command& command) {
  if (command.profile) return ProfileCommand(command);
  // The clients start one at a time, so that a mistake in the command is reported only once.
  std::list<ClientProcess> clients;
  for (int i = 0; i < command.clients; ++i) {
    TD_RETURN_IF_ERROR(clients.emplace_back().Start(command, i == 0));
    TD_RETURN_IF_ERROR(clients.back().Receive().status());
  }
  for (const ClientProcess& client : clients) client.Go();
  Report all;
  for (const ClientProcess& client : clients) {
    TD_ASSIGN_OR_RETURN(const Report report, client.Receive());
    all.latencies.Merge(report.latencies);
    all.on_gpu += report.on_gpu;
    all.batch_members += report.batch_members;
    all.text = report.text;
  }

  const auto runs = static_cast<double>(all.latencies.count());
  const double gpu_share = static_cast<double>(all.on_gpu) / runs;
  const double batch = static_cast<double>(all.batch_members) / runs;
  const std::string kernel = Printable(all.text.data());
  if (command.json) {
    absl::PrintF(R"({%s, "clients": %d, "gpu_share": %.3f, "mean_batch": %.2f, "kernel": %s}%c)",
                 all.latencies.JsonFields(), command.clients, gpu_share, batch, JsonString(kernel),
                 '\n');
  } else {
    const bool is_long = std::ranges::count(kernel, ' ') > 3;
    absl::PrintF("%s; %.0f%% on the gpu, mean batch %.1f, last by %s\n", all.latencies.Summary(),
                 100 * gpu_share, batch,
                 is_long ? kernel.substr(0, kernel.find(' ')) + " and others" : kernel);
  }
  return {};
}

Status PingCommand(const Command& command) {
  ClientOptions by_grpc = command.client;
  by_grpc.use_ring = false;
  TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, by_grpc));
  const auto ping = [&client] { return client.Ping(); };
  Latencies latencies;
  TD_RETURN_IF_ERROR(Latencies().Measure(0.1, ping));
  TD_RETURN_IF_ERROR(latencies.Measure(1, ping));
  absl::PrintF("%s\n", command.json ? "{" + latencies.JsonFields() + "}" : latencies.Summary());
  return {};
}

}  // namespace tensord
