// The page has no name of a user, host, path or model. So the messages of errors, which may hold
// those, go only to the terminal.
#include "tools/tensorctl/report.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/files.h"
#include "tools/tensorctl/console.h"
#include "tools/tensorctl/latencies.h"
#include "tools/tensorctl/trials.h"

namespace tensord {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kTimingSeconds = 0.5;
// Of the time limit, for the last run to stop and the page to be written.
constexpr double kUsedShare = 0.95;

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
  if (got.info().shape() != wanted.info().shape()) return NAN;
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

class Examiner {
 public:
  Examiner(Client client, bool has_gpu, Clock::time_point until)
      : client_(std::move(client)), has_gpu_(has_gpu), until_(until) {}

  // The trial's row of the table.
  std::string Examine(const Trial& trial) {
    const StatusOr<Prepared> prepared = Prepare(trial);
    const auto cell = [&](Device device) {
      if (device == Device::kGpu && !has_gpu_) return std::string("no device");
      const StatusOr<std::string> result =
          prepared.ok() ? Check(trial, *prepared, device) : prepared.status();
      return result.ok() ? *result : Explain(trial, device, result.status());
    };
    const std::string cpu = cell(Device::kCpu);
    const std::string gpu = cell(Device::kGpu);
    PrintLine("%s, %s: cpu %s; gpu %s", trial.name, trial.type, cpu, gpu);
    return Row({trial.name, trial.type, cpu, gpu});
  }

  int faults() const { return faults_; }
  std::string Summary() const {
    return absl::StrFormat("%d right, %d wrong or failed, %d with no kernel, %d out of time.",
                           right_, faults_, unable_, late_);
  }

 private:
  struct Prepared {
    Program program;
    Tensor input;
    Tensor wanted;
  };

  StatusOr<Tensor> InputOf(const Shape& shape) const {
    TD_ASSIGN_OR_RETURN(Tensor input, client_.Allocate(DType::kF32, shape));
    std::minstd_rand random(2);
    for (float& value : input.values<float>()) value = static_cast<float>(random() % 255) - 127;
    return input;
  }

  StatusOr<std::chrono::microseconds> TimeLeft() const {
    const auto left = std::chrono::duration_cast<std::chrono::microseconds>(until_ - Clock::now());
    if (left.count() <= 0) return Status(StatusCode::kDeadlineExceeded, "the time is up");
    return left;
  }

  StatusOr<Tensor> Run(const Program& program, const Tensor& input, Device device) const {
    TD_ASSIGN_OR_RETURN(const std::chrono::microseconds left, TimeLeft());
    TD_ASSIGN_OR_RETURN(const RunResult result,
                        program.Run({input}, {}, {.device = device, .timeout = left}));
    return result.output();
  }

  StatusOr<Prepared> Prepare(const Trial& trial) const {
    TD_RETURN_IF_ERROR(TimeLeft().status());
    TD_ASSIGN_OR_RETURN(const Tensor input, InputOf(trial.checked));
    TD_ASSIGN_OR_RETURN(const Program twin, client_.Prepare(trial.make(true)));
    TD_ASSIGN_OR_RETURN(const Tensor wanted, Run(twin, input, Device::kCpu));
    TD_ASSIGN_OR_RETURN(const Program program, client_.Prepare(trial.make(false)));
    return Prepared{program, input, wanted};
  }

  StatusOr<std::string> Check(const Trial& trial, const Prepared& prepared, Device device) {
    TD_ASSIGN_OR_RETURN(const Tensor got, Run(prepared.program, prepared.input, device));
    const double error = ErrorOf(got, prepared.wanted);
    if (!(error <= trial.tolerance)) return ++faults_, absl::StrFormat("**wrong**, by %.1e", error);
    std::string cell = error == 0 ? "exact" : absl::StrFormat("right, to %.0e", error);
    if (!trial.timed.empty()) {
      TD_ASSIGN_OR_RETURN(const Tensor input, InputOf(trial.timed));
      const auto run = [&] { return Run(prepared.program, input, device).status(); };
      TD_RETURN_IF_ERROR(run());
      Latencies latencies;
      TD_RETURN_IF_ERROR(latencies.Measure(kTimingSeconds, run));
      cell += "; " + FormatMicroseconds(latencies.Percentile(50));
    }
    ++right_;
    return cell;
  }

  std::string Explain(const Trial& trial, Device device, const Status& status) {
    if (status.code() == StatusCode::kDeadlineExceeded && !TimeLeft().ok())
      return ++late_, "out of time";
    if (status.code() == StatusCode::kUnimplemented && device == Device::kGpu)
      return ++unable_, "no kernel";
    ++faults_;
    PrintLine("%s, %s, on the %s: %s", trial.name, trial.type, DeviceName(device),
              status.ToString());
    return absl::StrFormat("**failed**: %s", StatusCodeName(status.code()));
  }

  const Client client_;
  const bool has_gpu_;
  const Clock::time_point until_;
  int right_ = 0;
  int faults_ = 0;
  int unable_ = 0;
  int late_ = 0;
};

}  // namespace

Status ReportCommand(const Command& command) {
  const auto until = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                        std::chrono::duration<double>(command.limit * kUsedShare));
  TD_ASSIGN_OR_RETURN(const auto channel, Dial(command));
  TD_ASSIGN_OR_RETURN(const v1::InfoReply info, channel->rpc().Info());
  TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, command.client));
  const std::string path = command.outputs.empty() ? "tensord-report.md" : command.outputs[0];

  Examiner examiner(client, info.opencl().state() == "ready", until);
  std::string table = Row({"Trial", "Type", "CPU", "OpenCL"}) + Row({"---", "---", "---", "---"});
  for (const Trial& trial : ListTrials()) table += examiner.Examine(trial);
  TD_RETURN_IF_ERROR(WriteFile(
      path,
      {"# tensord report\n\n| | |\n| --- | --- |\n", client.is_local() ? DescribeBoard() : "",
       DescribeDaemon(info), "\n", examiner.Summary(),
       "\n\nEach result is compared with the same work in f64, and its error is a share of the "
       "greatest value. The networks have random weights and no classifier. Their time is the "
       "median for one picture of 224 x 224.\n\n",
       table}));
  PrintLine("%s The page is %s.", examiner.Summary(), Quoted(path));
  if (examiner.faults() == 0) return {};
  return Error(StatusCode::kInternal, "%d of the results were wrong or failed", examiner.faults());
}

}  // namespace tensord
