#include "tools/tensorctl/trace.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>

#include "core/files.h"
#include "core/text.h"
#include "tools/tensorctl/console.h"

namespace tensord {
namespace {

using Run = v1::TraceReply::Run;

// About 100 MB of trace. A layer of a profiled run counts as a run.
constexpr size_t kMostRuns = 250'000;

std::atomic<bool> interrupted = false;

// Chrome's trace event format, with a process for each device and each client. Slices on one thread
// must not overlap, so each goes to the first lane of its process that is free.
class TraceFile {
 public:
  explicit TraceFile(int64_t origin_ns) : origin_ns_(origin_ns) {}

  // Slices must be added to a process in the order in which they start.
  void AddSlice(const std::string& process, const std::string& name, int64_t start_ns,
                int64_t length_ns, const std::string& arguments) {
    const auto [found, is_new] = processes_.try_emplace(process, Process{processes_.size() + 1});
    auto& [pid, lanes_end] = found->second;
    if (is_new) AddName("process_name", pid, 0, process);
    const size_t lane =
        std::ranges::find_if(lanes_end, [=](int64_t end) { return end <= start_ns; }) -
        lanes_end.begin();
    if (lane == lanes_end.size()) {
      lanes_end.emplace_back();
      AddName("thread_name", pid, Thread(pid, lane), absl::StrFormat("lane %d", lane + 1));
    }
    lanes_end[lane] = start_ns + length_ns;
    Add(absl::StrFormat(R"("ph":"X","pid":%d,"tid":%d,"name":%s,"ts":%.3f,"dur":%.3f,"args":{%s})",
                        pid, Thread(pid, lane), JsonString(name),
                        static_cast<double>(start_ns - origin_ns_) / 1000,
                        static_cast<double>(length_ns) / 1000, arguments));
  }

  const std::string& events() const { return events_; }

 private:
  struct Process {
    size_t pid;
    std::vector<int64_t> lanes_end;
  };

  static size_t Thread(size_t pid, size_t lane) { return pid * 40'000 + lane; }
  void Add(const std::string& fields) {
    events_ += (events_.empty() ? "{" : ",\n{") + fields + "}";
  }
  void AddName(const char* kind, size_t pid, size_t tid, const std::string& name) {
    Add(absl::StrFormat(R"("ph":"M","pid":%d,"tid":%d,"name":"%s","args":{"name":%s})", pid, tid,
                        kind, JsonString(name)));
  }

  const int64_t origin_ns_;
  std::map<std::string, Process> processes_;
  std::string events_;
};

std::string EventsOf(const std::vector<Run>& runs) {
  struct Slice {
    int64_t start_ns;
    const Run* run;
    bool waiting;
  };
  std::vector<Slice> slices;
  for (const Run& run : runs) {
    slices.push_back({run.received_ns(), &run, true});
    slices.push_back({run.received_ns() + run.queued_ns(), &run, false});
  }
  std::ranges::stable_sort(slices, {}, &Slice::start_ns);
  TraceFile file(slices.empty() ? 0 : slices[0].start_ns);
  for (const auto& [start_ns, run, waiting] : slices) {
    const v1::ClientIdentity& identity = run->client();
    const std::string client = identity.remote()
                                   ? identity.name()
                                   : absl::StrFormat("%s (%d)", identity.name(), identity.pid());
    if (waiting) {
      file.AddSlice(client, run->work() + " waits", start_ns, run->queued_ns(), "");
      continue;
    }
    const std::string device =
        run->device() == v1::AUTO ? "cpu and gpu" : DeviceName(static_cast<Device>(run->device()));
    file.AddSlice(
        client, run->work(), start_ns, run->ran_ns(),
        absl::StrFormat(R"("device":"%s","kernel":%s,"priority":"%s","batch":%d,"status":"%s",)"
                        R"("weight_bytes":%d,"run_bytes":%d)",
                        device, JsonString(run->kernel()), v1::Priority_Name(run->priority()),
                        run->batch_size(),
                        std::string(StatusCodeName(static_cast<StatusCode>(run->code()))),
                        run->weight_bytes(), run->run_bytes()));
    for (const v1::LayerTime& layer : run->layers()) {
      file.AddSlice("layers of " + client, layer.name(), run->received_ns() + layer.start_ns(),
                    layer.length_ns(),
                    absl::StrFormat(R"("op":%s,"kernel":%s)", JsonString(layer.op()),
                                    JsonString(layer.kernel())));
    }
    // One that failed may never have reached a device.
    if (run->code() == 0)
      file.AddSlice("tensord " + device, client + ": " + run->work(), start_ns, run->ran_ns(), "");
  }
  return file.events();
}

}  // namespace

Status SaveTrace(const std::string& path, const std::vector<Run>& runs) {
  TD_RETURN_IF_ERROR(WriteFile(
      path, {R"({"displayTimeUnit":"ns","traceEvents":[)", "\n", EventsOf(runs), "\n]}\n"}));
  absl::FPrintF(stderr, "%d runs are in %s; open it at ui.perfetto.dev.\n", runs.size(),
                Quoted(path));
  return {};
}

Status TraceCommand(const Command& command) {
  const std::string path = command.outputs.empty() ? "tensord-trace.json" : command.outputs[0];
  TD_ASSIGN_OR_RETURN(const auto channel, Dial(command));
  std::signal(SIGINT, [](int) { interrupted = true; });
  v1::TraceRequest request;
  request.set_duration_us(static_cast<int64_t>(command.seconds * 1e6));
  std::vector<Run> runs;
  size_t slices = 0;
  int64_t dropped = 0;
  bool started = false;
  const Status status = channel->rpc().Trace(request, [&](const v1::TraceReply& reply) {
    if (!std::exchange(started, true)) std::fputs("Recording; Ctrl-C ends it early.\n", stderr);
    runs.insert(runs.end(), reply.runs().begin(), reply.runs().end());
    for (const Run& run : reply.runs()) slices += 1 + run.layers_size();
    dropped += reply.dropped();
    return !interrupted && slices < kMostRuns;
  });
  std::signal(SIGINT, SIG_DFL);
  // If the daemon died, the runs before that are still saved: they are the ones worth having.
  if (runs.empty()) TD_RETURN_IF_ERROR(status);
  TD_RETURN_IF_ERROR(SaveTrace(path, runs));
  if (slices >= kMostRuns) std::fputs("It ended early, since a trace holds no more.\n", stderr);
  if (dropped > 0) absl::FPrintF(stderr, "%d more came too fast to record.\n", dropped);
  return status;
}

}  // namespace tensord
