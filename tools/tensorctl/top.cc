#include "tools/tensorctl/top.h"

#include <pwd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>
#include <span>
#include <thread>

#include "absl/strings/str_join.h"
#include "client/connection.h"
#include "core/text.h"
#include "tools/tensorctl/console.h"
#include "tools/tensorctl/latencies.h"
#include "tools/tensorctl/models.h"

namespace tensord {
namespace {

using Counts = v1::StatsReply::Client;

struct Sample {
  v1::StatsReply stats;
  v1::InfoReply info;
};

// Over one interval. Loads are in percent: of all CPU workers, and of the GPU.
struct ClientRow {
  v1::ClientIdentity identity;
  int64_t in_flight;
  int64_t errors;
  double runs_per_s;
  double cpu;
  double gpu;
  double batch;
  double p50_us;
  double p99_us;
};
struct DeviceRow {
  std::string name;
  std::string state;
  int64_t queued;
  double load;
  double runs_per_s;
  double batch;
};
struct ModelRow {
  v1::StatsReply::Model model;
  double runs_per_s;
  double busy;  // In percent of one core's or the GPU's time.
};
struct Screen {
  std::vector<DeviceRow> devices;
  std::vector<ClientRow> clients;  // The busiest first.
  std::vector<ModelRow> models;    // The busiest first, and then the largest.
  std::string weight_shortage;
};

double Ratio(double a, double b) { return b > 0 ? a / b : 0; }

// A percentile of the latencies between two samples, in microseconds. It is the middle of a bucket
// of the daemon's histogram, so within a tenth of the true value.
double Percentile(const Counts& now, const Counts& before, double fraction) {
  auto left =
      static_cast<int64_t>(std::ceil(fraction * static_cast<double>(now.runs() - before.runs())));
  for (int i = 0; left > 0 && i < now.latencies_size(); ++i) {
    left -= now.latencies(i) - (i < before.latencies_size() ? before.latencies(i) : 0);
    if (left <= 0) return std::exp2((i - 0.5) / 4);
  }
  return 0;
}

std::vector<ModelRow> CompareModels(const v1::StatsReply& before, const v1::StatsReply& now) {
  const auto nanoseconds = static_cast<double>(now.time_ns() - before.time_ns());
  std::map<std::string, v1::StatsReply::Model> earlier;
  for (const v1::StatsReply::Model& model : before.models()) earlier[model.program()] = model;
  std::vector<ModelRow> rows;
  for (const v1::StatsReply::Model& model : now.models()) {
    v1::StatsReply::Model& old = earlier[model.program()];
    if (old.runs() > model.runs()) old.Clear();  // It was dropped, and loaded again.
    rows.push_back(
        {model, 1e9 * Ratio(static_cast<double>(model.runs() - old.runs()), nanoseconds),
         100 * Ratio(static_cast<double>(model.busy_ns() - old.busy_ns()), nanoseconds)});
  }
  std::ranges::stable_sort(rows, std::greater(), [](const ModelRow& row) {
    return std::pair(row.busy, row.model.weight_bytes());
  });
  return rows;
}

Screen Compare(const Sample& before, const Sample& now) {
  const auto nanoseconds = static_cast<double>(now.stats.time_ns() - before.stats.time_ns());
  const double threads = now.info.cpu().threads();
  const auto counter = [](const Sample& sample, const std::string& name) {
    const auto found = sample.info.counters().find(name);
    return found == sample.info.counters().end() ? 0 : found->second;
  };
  const auto rise = [&](const std::string& name) {
    return counter(now, name) - counter(before, name);
  };
  const auto device = [&](const std::string& name, const std::string& state, double units) {
    return DeviceRow{name,
                     state,
                     static_cast<int64_t>(counter(now, name + "_queued")),
                     100 * Ratio(1000 * rise(name + "_busy_us"), nanoseconds * units),
                     1e9 * Ratio(rise(name + "_runs"), nanoseconds),
                     Ratio(rise(name + "_runs"), rise(name + "_batches"))};
  };
  const v1::InfoReply::OpenCl& opencl = now.info.opencl();
  Screen screen = {
      {device("cpu", absl::StrFormat("%.0f threads", threads), threads),
       device("gpu", opencl.state() == "ready" ? opencl.device() : opencl.state(), 1)}};

  screen.models = CompareModels(before.stats, now.stats);
  screen.weight_shortage = now.info.weight_shortage();

  std::map<uint64_t, Counts> earlier;
  for (const Counts& client : before.stats.clients()) earlier[client.serial()] = client;
  for (const Counts& client : now.stats.clients()) {
    if (client.identity().pid() == static_cast<uint32_t>(getpid()) && client.runs() == 0) continue;
    const Counts& old = earlier[client.serial()];
    const auto runs = static_cast<double>(client.runs() - old.runs());
    screen.clients.push_back(
        {client.identity(), client.in_flight(), client.errors() - old.errors(),
         1e9 * Ratio(runs, nanoseconds),
         100 * Ratio(static_cast<double>(client.cpu_ns() - old.cpu_ns()), nanoseconds * threads),
         100 * Ratio(static_cast<double>(client.gpu_ns() - old.gpu_ns()), nanoseconds),
         Ratio(static_cast<double>(client.batched() - old.batched()), runs),
         Percentile(client, old, 0.5), Percentile(client, old, 0.99)});
  }
  std::ranges::stable_sort(screen.clients, std::greater(), [](const ClientRow& row) {
    return std::pair(row.cpu + row.gpu, row.in_flight);
  });
  return screen;
}

std::string UserOf(const v1::ClientIdentity& identity) {
  const passwd* user = getpwuid(identity.uid());
  return identity.remote() ? "remote"
         : user != nullptr ? user->pw_name
                           : std::to_string(identity.uid());
}

void PrintJson(const Screen& screen) {
  const auto device = [](std::string* out, const DeviceRow& row) {
    absl::StrAppendFormat(
        out,
        R"("%s": {"state": %s, "queued": %d, "load": %.1f, "runs_per_s": %.1f, "mean_batch": %.2f})",
        row.name, JsonString(row.state), row.queued, row.load, row.runs_per_s, row.batch);
  };
  const auto client = [](std::string* out, const ClientRow& row) {
    absl::StrAppendFormat(
        out,
        R"({"name": %s, "pid": %d, "user": %s, "in_flight": %d, "errors": %d, "runs_per_s": %.1f, )"
        R"("cpu": %.1f, "gpu": %.1f, "mean_batch": %.2f, "p50_us": %.1f, "p99_us": %.1f})",
        JsonString(row.identity.name()), row.identity.pid(), JsonString(UserOf(row.identity)),
        row.in_flight, row.errors, row.runs_per_s, row.cpu, row.gpu, row.batch, row.p50_us,
        row.p99_us);
  };
  const auto model = [](std::string* out, const ModelRow& row) {
    absl::StrAppendFormat(
        out,
        R"({"name": %s, "weight_bytes": %d, "run_bytes": %d, "runs_per_s": %.1f, "busy": %.1f})",
        JsonString(row.model.name()), row.model.weight_bytes(), row.model.run_bytes(),
        row.runs_per_s, row.busy);
  };
  absl::PrintF(
      "{\"devices\": {%s}, \"clients\": [%s], \"models\": [%s], \"weight_shortage\": %s}\n",
      absl::StrJoin(screen.devices, ", ", device), absl::StrJoin(screen.clients, ", ", client),
      absl::StrJoin(screen.models, ", ", model), JsonString(screen.weight_shortage));
}

// Returns how many lines it printed.
int64_t PrintModels(const std::vector<ModelRow>& rows, int64_t most) {
  if (rows.empty()) return 0;
  absl::PrintF("\n%10s %10s %8s %6s %s\n", "WEIGHTS", "PER RUN", "RUNS/S", "BUSY%", "MODEL");
  const int64_t shown = std::min(most, std::ssize(rows));
  for (const ModelRow& row : std::span(rows).first(shown)) {
    PrintLine("%10s %10s %8.0f %6.1f %s", Megabytes(row.model.weight_bytes()),
              Megabytes(row.model.run_bytes()), row.runs_per_s, row.busy, row.model.name());
  }
  if (shown < std::ssize(rows)) PrintLine("and %d more", std::ssize(rows) - shown);
  return shown + 3;
}

void PrintTable(const Screen& screen, bool live) {
  constexpr int kOtherLines = 10;
  winsize terminal = {};
  if (live) {
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
    std::fputs("\x1b[H\x1b[2J", stdout);
  }
  PrintLine("%-6s %6s %7s %9s %6s", "DEVICE", "LOAD%", "QUEUED", "RUNS/S", "BATCH");
  for (const DeviceRow& row : screen.devices)
    PrintLine("%-6s %6.1f %7d %9.0f %6.1f  %s", row.name, row.load, row.queued, row.runs_per_s,
              row.batch, row.state);
  if (!screen.weight_shortage.empty()) PrintLine("warning: %s", screen.weight_shortage);
  const int64_t model_lines =
      PrintModels(screen.models, terminal.ws_row > kOtherLines ? terminal.ws_row / 4 : INT64_MAX);
  absl::PrintF("\n%7s %-8s %8s %5s %5s %5s %5s %9s %9s %4s %s\n", "PID", "USER", "RUNS/S", "QUEUE",
               "CPU%", "GPU%", "BATCH", "P50", "P99", "ERR", "CLIENT");
  const int64_t room = terminal.ws_row > kOtherLines
                           ? std::max<int64_t>(terminal.ws_row - kOtherLines - model_lines, 1)
                           : INT64_MAX;
  const int64_t shown = std::min(room, std::ssize(screen.clients));
  for (const ClientRow& row : std::span(screen.clients).first(shown)) {
    const auto time = [](double microseconds) {
      return microseconds > 0 ? FormatMicroseconds(microseconds) : "-";
    };
    PrintLine("%7s %-8s %8.0f %5d %5.1f %5.1f %5.1f %9s %9s %4d %s",
              row.identity.remote() ? "-" : std::to_string(row.identity.pid()),
              UserOf(row.identity), row.runs_per_s, row.in_flight, row.cpu, row.gpu, row.batch,
              time(row.p50_us), time(row.p99_us), row.errors, row.identity.name());
  }
  if (shown < std::ssize(screen.clients))
    PrintLine("and %d more", std::ssize(screen.clients) - shown);
}

}  // namespace

Status TopCommand(const Command& command) {
  ClientOptions by_grpc = command.client;
  by_grpc.use_ring = false;
  TD_ASSIGN_OR_RETURN(const auto connection, internal::Connection::Open(command.target, by_grpc));
  const auto sample = [&] {
    return connection->Retry([&](const internal::Channel& channel) -> StatusOr<Sample> {
      TD_ASSIGN_OR_RETURN(v1::InfoReply info, channel.rpc().Info());
      TD_ASSIGN_OR_RETURN(v1::StatsReply stats, channel.rpc().Stats());
      return Sample{std::move(stats), std::move(info)};
    });
  };
  const bool live = isatty(STDOUT_FILENO) != 0 && !command.json;
  const int64_t count = command.count > 0 ? command.count : live ? INT64_MAX : 1;
  TD_ASSIGN_OR_RETURN(Sample before, sample());
  for (int64_t shown = 0; shown < count;) {
    const std::shared_ptr<internal::Channel> channel = connection->channel();
    // The first interval is short, so that a terminal does not stay empty.
    const double seconds = live && shown == 0 ? std::min(command.seconds, 0.3) : command.seconds;
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    TD_ASSIGN_OR_RETURN(Sample now, sample());
    // A new daemon's counts cannot be compared with the last one's.
    if (connection->channel() == channel) {
      command.json ? PrintJson(Compare(before, now)) : PrintTable(Compare(before, now), live);
      if (std::fflush(stdout) != 0) return SystemError("cannot write to standard output");
      ++shown;
    }
    before = std::move(now);
  }
  return {};
}

}  // namespace tensord
