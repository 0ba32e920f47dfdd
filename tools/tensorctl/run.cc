#include "tools/tensorctl/run.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/atomic_file.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/text.h"
#include "tools/tensorctl/classes.h"
#include "tools/tensorctl/job.h"
#include "tools/tensorctl/labels.h"
#include "tools/tensorctl/latencies.h"
#include "tools/tensorctl/models.h"
#include "tools/tensorctl/npy.h"
#include "tools/tensorctl/numbers.h"
#include "tools/tensorctl/picture.h"

namespace tensord {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;
using Classes = std::vector<RankedClass>;

Status CheckPaths(const std::vector<std::string>& paths) {
  std::set<std::filesystem::path> seen;
  for (const std::string& path : paths) {
    if (absl::EndsWithIgnoreCase(path, ".jpg") || absl::EndsWithIgnoreCase(path, ".jpeg"))
      return InvalidArgument("%s: an output is saved as .npy or .png, not as JPEG", Quoted(path));
    if (path != "/dev/null" && !seen.insert(std::filesystem::path(path).lexically_normal()).second)
      return InvalidArgument("-o names a file twice; each output needs its own");
  }
  return {};
}

// Writes every file before it commits any, so that a failed write leaves none of them.
Status SaveOutputs(const LoadedJob& job, const Tensors& outputs) {
  const std::vector<std::string>& paths = job.command.outputs;
  if (!paths.empty() && paths.size() != outputs.size()) {
    return InvalidArgument("%s has %d outputs, and -o was given %d times; they must match",
                           Quoted(job.command.work), outputs.size(), paths.size());
  }
  std::vector<AtomicFile> files(paths.size());
  for (size_t i = 0; i < paths.size(); ++i) {
    const Tensor& output = outputs[i];
    if (absl::EndsWithIgnoreCase(paths[i], ".png")) {
      const StatusOr<std::string> file = ToPicture(output, {job.source, job.command.mask});
      if (!file.ok()) return file.status().In(Quoted(paths[i]));
      TD_RETURN_IF_ERROR(files[i].Write(paths[i], {*file}));
    } else {
      const std::string_view values(output.data<char>(), output.info().dense_size());
      TD_RETURN_IF_ERROR(files[i].Write(paths[i], {NpyHeader(output.info()), values}));
    }
  }
  for (AtomicFile& written : files) TD_RETURN_IF_ERROR(written.Commit());
  return {};
}

StatusOr<std::vector<std::string>> LoadLabels(const std::string& path, int64_t classes) {
  if (path.empty()) return std::vector<std::string>();
  constexpr int64_t kLargest = int64_t{16} << 20;
  TD_ASSIGN_OR_RETURN(const std::string file, ReadFile(path, kLargest));
  StatusOr<std::vector<std::string>> labels = ParseLabels(file, classes);
  return labels.ok() ? labels : labels.status().In(Quoted(path));
}

// The best classes. Empty unless the flags ask for them, or a photo went to a classifier.
StatusOr<Classes> FindClasses(const LoadedJob& job, const Tensor& output) {
  const PhotoFlags& flags = job.command.photo;
  const bool wanted = job.command.outputs.empty() || !flags.labels.empty() || flags.top;
  if (!wanted && !job.has_photo) return Classes();
  if (!IsScores(output.info())) {
    if (!wanted) return Classes();
    return InvalidArgument(
        "the first output is %s, not a score for each class; save it with -o, and without "
        "--labels or --top",
        output.info().ToString());
  }
  TD_ASSIGN_OR_RETURN(std::vector<std::string> labels,
                      LoadLabels(flags.labels, output.info().num_elements()));
  StatusOr<Classes> classes =
      RankClasses(ToFloats(output), std::move(labels), flags.top.value_or(5));
  return classes.ok() || wanted ? classes : Classes();
}

std::string Describe(const Tensors& tensors) {
  return absl::StrJoin(tensors, ", ", [](std::string* out, const Tensor& tensor) {
    *out += tensor.info().ToString();
  });
}

// " = 1 2 3" for a lone output of a few real values.
std::string FewValues(const Tensors& outputs) {
  constexpr int64_t kFew = 8;
  const TensorInfo& info = outputs[0].info();
  const bool few = outputs.size() == 1 && info.num_values() <= kFew;
  const std::string text = few ? ToText(outputs[0]) : "";
  return text.empty() ? "" : " = " + text;
}

// A further field of a JSON object, or nothing.
std::string ClassesField(const Classes& classes) {
  if (classes.empty()) return "";
  const auto format = [](std::string* out, const RankedClass& ranked) {
    absl::StrAppendFormat(
        out, R"({"index": %d, "label": %s, "score": %s, "probability": %.6g})", ranked.index,
        JsonString(ranked.label),
        std::isfinite(ranked.score) ? absl::StrFormat("%.9g", ranked.score) : "null",
        ranked.probability);
  };
  return R"(, "classes": [)" + absl::StrJoin(classes, ", ", format) + "]";
}

void Report(const LoadedJob& job, const RunResult& result, const Classes& classes,
            Microseconds round_trip) {
  std::FILE* out = std::ranges::count(job.command.outputs, "/dev/stdout") > 0 ? stderr : stdout;
  const double ran = Microseconds(result.ran).count();
  if (job.command.json) {
    absl::FPrintF(out,
                  R"({"device": "%s", "kernel": %s, "ran_us": %.3f, "round_trip_us": %.3f%s}%c)",
                  DeviceName(result.device), JsonString(result.kernel), ran, round_trip.count(),
                  ClassesField(classes), '\n');
    return;
  }
  for (const RankedClass& ranked : classes) {
    absl::FPrintF(out, "%6.2f%% %5d%s%s\n", 100 * ranked.probability, ranked.index,
                  ranked.label.empty() ? "" : "  ", ranked.label);
  }
  if (!classes.empty()) std::fflush(out);
  // A model's kernels would fill the screen.
  absl::FPrintF(classes.empty() ? out : stderr, "%s -> %s on %s%s in %s\n",
                job.inputs.empty() ? "nothing" : Describe(job.inputs),
                Describe(result.outputs) + FewValues(result.outputs),
                result.device == Device::kAuto ? "cpu and gpu" : DeviceName(result.device),
                job.model ? "" : " by " + Printable(result.kernel), FormatMicroseconds(ran));
}

}  // namespace

Status RunCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const LoadedJob job, LoadJob(command));
  if (job.model) PrintNotes(job.model->description());
  TD_RETURN_IF_ERROR(CheckPaths(job.command.outputs));
  const auto start = std::chrono::steady_clock::now();
  TD_ASSIGN_OR_RETURN(RunResult result, job.program.Run(job.inputs, {}, job.command.options));
  const Microseconds round_trip = std::chrono::steady_clock::now() - start;
  if (job.model) {
    TD_ASSIGN_OR_RETURN(result, job.model->Trim(std::move(result)));
  }
  TD_ASSIGN_OR_RETURN(const Classes classes, FindClasses(job, result.output()));
  TD_RETURN_IF_ERROR(SaveOutputs(job, result.outputs));
  Report(job, result, classes, round_trip);
  return {};
}

}  // namespace tensord
