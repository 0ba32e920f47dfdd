// The page has no name of a user, host, path or model. So the messages of errors, which may hold
// those, go only to the terminal.
#include "tools/tensorctl/report.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <future>
#include <map>
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/files.h"
#include "core/mutex.h"
#include "tools/tensorctl/console.h"
#include "tools/tensorctl/latencies.h"
#include "tools/tensorctl/trials.h"

namespace tensord {
namespace {

constexpr std::string_view kMethod =
    "Each result is compared with the same work in f64, and its error is a share of the greatest "
    "value. The networks have random weights and no classifier. Their time is the median for one "
    "picture of 224 x 224.";
constexpr double kTimingSeconds = 0.5;
// Of the time limit, for the trials. The rest is for writing the page.
constexpr double kUsedShare = 0.99;

// Text from a driver or the firmware, as a code span that may stand in a table.
std::string Code(std::string_view text) {
  return "`" + absl::StrReplaceAll(Printable(text), {{"`", "'"}, {"|", "\\|"}}) + "`";
}

std::string Row(std::initializer_list<std::string> cells) {
  return "| " + absl::StrJoin(cells, " | ") + " |\n";
}

std::string DescribeBoard() {
  std::string rows;
  if (const StatusOr<std::string> model = ReadFile("/proc/device-tree/model", 256); model.ok())
    rows += Row({"Board", Code(model->substr(0, model->find('\0')))});
  utsname system = {};
  uname(&system);
  // What follows the numbers is whatever the kernel's builder chose.
  const std::string_view release = system.release;
  const int64_t megabytes = sysconf(_SC_PHYS_PAGES) * PageSize() >> 20;
  return rows +
         Row({"System", absl::StrFormat("Linux %s on %s, pages of %d KB, %d MB of memory",
                                        release.substr(0, release.find_first_not_of("0123456789.")),
                                        Code(system.machine), PageSize() >> 10, megabytes)});
}

std::string DescribeDaemon(const v1::InfoReply& info) {
  const v1::InfoReply::OpenCl& gpu = info.opencl();
  return Row({"tensord", Code(info.version())}) +
         Row({"CPU", absl::StrFormat("%d threads, %s", info.cpu().threads(),
                                     Code(absl::StrJoin(info.cpu().instruction_sets(), " ")))}) +
         Row({"OpenCL",
              gpu.state() != "ready"
                  ? Code(gpu.state())
                  : absl::StrFormat("%s, of type %s; %s %s; memory by %s", Code(gpu.device()),
                                    Code(gpu.type()), Code(gpu.platform()), Code(gpu.driver()),
                                    Code(gpu.memory()))});
}

// The greatest difference, as a share of the greatest wanted value. NaN if a result is.
double ErrorOf(const Tensor& got, const Tensor& wanted) {
  const std::span<float> values = got.values<float>();
  double greatest = 0;
  double worst = 0;
  for (size_t i = 0; const double right : wanted.values<float>()) {
    const double difference = std::abs(values[i++] - right);
    if (std::isnan(difference)) return NAN;
    greatest = std::max(greatest, std::abs(right));
    worst = std::max(worst, difference);
  }
  return worst / greatest;
}

StatusOr<Tensor> InputOf(const Client& client, const Shape& shape) {
  TD_ASSIGN_OR_RETURN(Tensor input, client.Allocate(DType::kF32, shape));
  std::minstd_rand random(2);
  for (float& value : input.values<float>()) value = static_cast<float>(random() % 255) - 127;
  return input;
}

StatusOr<Tensor> Wanted(const Client& client, const Trial& trial) {
  TD_ASSIGN_OR_RETURN(const Tensor input, InputOf(client, trial.checked));
  TD_ASSIGN_OR_RETURN(const Program twin, client.Prepare(trial.make(true)));
  TD_ASSIGN_OR_RETURN(const RunResult result, twin.Run({input}, {}, {.device = Device::kCpu}));
  return result.output();
}

struct Cell {
  enum class Kind : uint8_t { kRight, kFault, kNoKernel, kLate, kNoDevice };
  Kind kind = Kind::kLate;
  std::string text = "out of time";
};

StatusOr<Cell> Check(const Client& client, const Trial& trial, const Tensor& wanted,
                     Device device) {
  TD_ASSIGN_OR_RETURN(const Program program, client.Prepare(trial.make(false)));
  TD_ASSIGN_OR_RETURN(const Tensor input, InputOf(client, trial.checked));
  // An output from the pool might still hold another device's answer.
  TD_ASSIGN_OR_RETURN(const Tensor got, client.Allocate(wanted.info()));
  std::ranges::fill(got.values<float>(), NAN);
  TD_RETURN_IF_ERROR(program.Run({input}, {got}, {.device = device}).status());
  const double error = ErrorOf(got, wanted);
  if (!(error <= trial.tolerance))
    return Cell{Cell::Kind::kFault, absl::StrFormat("**wrong**, by %.1e", error)};
  Cell cell = {Cell::Kind::kRight, error == 0 ? "exact" : absl::StrFormat("right, to %.0e", error)};
  if (trial.timed.empty()) return cell;
  TD_ASSIGN_OR_RETURN(const Tensor picture, InputOf(client, trial.timed));
  const auto run = [&] { return program.Run({picture}, {}, {.device = device}).status(); };
  TD_RETURN_IF_ERROR(run());
  Latencies latencies;
  TD_RETURN_IF_ERROR(latencies.Measure(kTimingSeconds, run));
  cell.text += "; " + FormatMicroseconds(latencies.Percentile(50));
  return cell;
}

// One thread examines, and another may take the page at any time.
class Examination {
 public:
  // The CPU goes first, so that a driver that hangs cannot take its time.
  Status Run(const Command& command) {
    TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, command.client));
    TD_ASSIGN_OR_RETURN(const auto channel, Dial(command));
    const auto gpu_state = [&]() -> StatusOr<std::string> {
      TD_ASSIGN_OR_RETURN(const v1::InfoReply info, channel->rpc().Info());
      const MutexLock lock(mutex_);
      machine_ = (client.is_local() ? DescribeBoard() : "") + DescribeDaemon(info);
      return info.opencl().state();
    };
    TD_ASSIGN_OR_RETURN(std::string state, gpu_state());
    std::vector<StatusOr<Tensor>> wanted;
    for (size_t i = 0; i < trials_.size(); ++i)
      Examine(client, i, wanted.emplace_back(Wanted(client, trials_[i])), Device::kCpu);
    while (state == "starting") {  // The daemon waits a while before it says so.
      TD_ASSIGN_OR_RETURN(state, gpu_state());
    }
    for (size_t i = 0; i < trials_.size(); ++i) {
      if (state != "none") {
        Examine(client, i, wanted[i], Device::kGpu);
        continue;
      }
      const MutexLock lock(mutex_);
      cells_[i][1] = {Cell::Kind::kNoDevice, "no device"};
    }
    return {};
  }

  // Fails, once it has written the page, unless each trial is right or has nowhere to run.
  Status WritePage(const std::string& path) {
    using enum Cell::Kind;
    const MutexLock lock(mutex_);
    std::map<Cell::Kind, int> counts;
    std::string table = Row({"Trial", "Type", "CPU", "OpenCL"}) + Row({"---", "---", "---", "---"});
    for (size_t i = 0; i < trials_.size(); ++i) {
      table += Row({trials_[i].name, trials_[i].type, cells_[i][0].text, cells_[i][1].text});
      for (const Cell& cell : cells_[i]) ++counts[cell.kind];
    }
    const std::string summary =
        absl::StrFormat("%d right, %d wrong or failed, %d with no kernel, %d out of time",
                        counts[kRight], counts[kFault], counts[kNoKernel], counts[kLate]);
    TD_RETURN_IF_ERROR(WriteFile(path, {"# tensord report\n\n| | |\n| --- | --- |\n", machine_,
                                        "\n", summary, ".\n\n", kMethod, "\n\n", table}));
    PrintLine("The page is %s: %s.", Quoted(path), summary);
    if (counts[kFault] + counts[kLate] == 0) return {};
    return {StatusCode::kInternal, "not every result was found right"};
  }

 private:
  void Examine(const Client& client, size_t index, const StatusOr<Tensor>& wanted, Device device) {
    const Trial& trial = trials_[index];
    const StatusOr<Cell> checked =
        wanted.ok() ? Check(client, trial, *wanted, device) : wanted.status();
    const StatusCode code = checked.status().code();
    const Cell cell =
        checked.ok() ? *checked
        : code == StatusCode::kUnimplemented && device == Device::kGpu
            ? Cell{Cell::Kind::kNoKernel, "no kernel"}
            : Cell{Cell::Kind::kFault, absl::StrFormat("**failed**: %s", StatusCodeName(code))};
    const MutexLock lock(mutex_);
    cells_[index][device == Device::kGpu ? 1 : 0] = cell;
    PrintLine("%s: %s, %s: %s", DeviceName(device), trial.name, trial.type,
              checked.ok() ? cell.text : checked.status().ToString());
  }

  const std::vector<Trial> trials_ = ListTrials();
  Mutex mutex_;
  std::string machine_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::array<Cell, 2>> cells_ ABSL_GUARDED_BY(mutex_){trials_.size()};
};

}  // namespace

Status ReportCommand(const Command& command) {
  const std::string path = command.outputs.empty() ? "tensord-report.md" : command.outputs[0];
  Examination examination;
  std::future<Status> ended =
      std::async(std::launch::async, [&] { return examination.Run(command); });
  if (ended.wait_for(std::chrono::duration<double>(command.limit * kUsedShare)) ==
      std::future_status::ready) {
    TD_RETURN_IF_ERROR(ended.get());
    return examination.WritePage(path);
  }
  // The other thread may be waiting for a driver that never answers. Exiting cancels its run.
  const Status written = examination.WritePage(path);
  std::fflush(stdout);
  absl::FPrintF(stderr, "tensorctl: the time ran out: %s\n", Printable(written.message()));
  std::_Exit(1);
}

}  // namespace tensord
