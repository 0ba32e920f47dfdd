#include "tools/tensorctl/profile.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/str_join.h"
#include "tools/tensorctl/console.h"
#include "tools/tensorctl/job.h"
#include "tools/tensorctl/latencies.h"
#include "tools/tensorctl/trace.h"

namespace tensord {
namespace {

using Clock = std::chrono::steady_clock;
using Runs = std::vector<v1::TraceReply::Run>;

constexpr int64_t kMostLayersInAll = 200'000;

struct Row {
  const v1::LayerTime* layer;
  double microseconds = 0;  // In one run, as the median of all.
  int64_t calls = 0;        // The most in one run.
};

StatusOr<Runs> Measure(const LoadedJob& job) {
  RunOptions options = job.command.options;
  options.profile = true;
  TD_RETURN_IF_ERROR(job.program.Run(job.inputs, {}, options).status());
  Runs runs;
  const Clock::time_point origin = Clock::now();
  for (int64_t layers = 0; runs.empty() || (layers < kMostLayersInAll &&
                                            Clock::now() - origin < std::chrono::duration<double>(
                                                                        job.command.seconds));) {
    v1::TraceReply::Run& run = runs.emplace_back();
    run.set_received_ns(std::chrono::nanoseconds(Clock::now() - origin).count());
    TD_ASSIGN_OR_RETURN(const RunResult result, job.program.Run(job.inputs, {}, options));
    run.mutable_client()->set_name("tensorctl");
    run.mutable_client()->set_pid(getpid());
    run.set_work(Printable(job.command.work));
    run.set_priority(static_cast<v1::Priority>(options.priority));
    run.set_device(static_cast<v1::Device>(result.device));
    run.set_queued_ns(result.queued.count());
    run.set_ran_ns(result.ran.count());
    run.set_batch_size(result.batch_size);
    for (const LayerTime& layer : result.layers) ToProto(layer, *run.add_layers());
    layers += 1 + run.layers_size();
  }
  return runs;
}

// In the order in which they run.
std::vector<Row> RowsOf(const Runs& runs) {
  std::vector<Row> rows;
  std::vector<std::vector<int64_t>> totals;  // Of each row, in each run.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, size_t> places;
  for (size_t i = 0; i < runs.size(); ++i) {
    std::map<size_t, int64_t> calls;
    for (const v1::LayerTime& layer : runs[i].layers()) {
      const auto [place, is_new] =
          places.try_emplace({layer.name(), layer.op(), layer.kernel()}, rows.size());
      if (is_new) {
        rows.push_back({&layer});
        totals.emplace_back(runs.size());
      }
      totals[place->second][i] += layer.length_ns();
      rows[place->second].calls = std::max(rows[place->second].calls, ++calls[place->second]);
    }
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    std::ranges::sort(totals[i]);
    rows[i].microseconds = static_cast<double>(totals[i][runs.size() / 2]) / 1000;
  }
  return rows;
}

void PrintJson(const std::vector<Row>& rows, size_t runs) {
  const auto format = [](std::string* out, const Row& row) {
    absl::StrAppendFormat(out, R"({"name": %s, "op": %s, "kernel": %s, "us": %.3f, "calls": %d})",
                          JsonString(row.layer->name()), JsonString(row.layer->op()),
                          JsonString(row.layer->kernel()), row.microseconds, row.calls);
  };
  absl::PrintF("{\"runs\": %d, \"layers\": [%s]}\n", runs, absl::StrJoin(rows, ", ", format));
}

void PrintTable(std::vector<Row> rows, size_t runs) {
  std::ranges::stable_sort(rows, std::greater(), &Row::microseconds);
  double total = 0;
  int op_width = 2;
  int kernel_width = 6;
  for (const Row& row : rows) {
    total += row.microseconds;
    op_width = std::max(op_width, static_cast<int>(row.layer->op().size()));
    kernel_width = std::max(kernel_width, static_cast<int>(row.layer->kernel().size()));
  }
  PrintLine("%10s %6s %5s  %-*s  %-*s  %s", "US", "SHARE", "CALLS", op_width, "OP", kernel_width,
            "KERNEL", "LAYER");
  for (const Row& row : rows) {
    PrintLine("%10.1f %5.1f%% %5d  %-*s  %-*s  %s", row.microseconds,
              total > 0 ? 100 * row.microseconds / total : 0, row.calls, op_width, row.layer->op(),
              kernel_width, row.layer->kernel(), row.layer->name());
  }
  PrintLine("%d layers take %s, as the median of %d runs.", rows.size(), FormatMicroseconds(total),
            runs);
}

}  // namespace

Status ProfileCommand(const Command& command) {
  if (command.clients != 1) return InvalidArgument("--profile takes one client");
  TD_ASSIGN_OR_RETURN(const LoadedJob job, LoadJob(command));
  PrintNotes(job);
  TD_ASSIGN_OR_RETURN(const Runs runs, Measure(job));
  command.json ? PrintJson(RowsOf(runs), runs.size()) : PrintTable(RowsOf(runs), runs.size());
  return command.outputs.empty() ? Status() : SaveTrace(command.outputs[0], runs);
}

}  // namespace tensord
