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
#include "tools/tensorctl/boxes.h"
#include "tools/tensorctl/classes.h"
#include "tools/tensorctl/job.h"
#include "tools/tensorctl/labels.h"
#include "tools/tensorctl/latencies.h"
#include "tools/tensorctl/npy.h"
#include "tools/tensorctl/numbers.h"
#include "tools/tensorctl/picture.h"

namespace tensord {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;
using Classes = std::vector<RankedClass>;
using Labels = std::vector<std::string>;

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

// Those of --labels, or else those that the model's file has, if they are sound.
StatusOr<Labels> LoadLabels(const LoadedJob& job, int64_t classes) {
  const std::string& path = job.command.photo.labels;
  if (path.empty()) {
    if (!job.model) return Labels();
    const auto& custom = job.model->description().metadata.custom;
    const auto names = custom.find("names");
    const StatusOr<Labels> labels =
        names != custom.end() ? ParseLabels(names->second, classes) : Labels();
    return labels.ok() ? *labels : Labels();
  }
  constexpr int64_t kLargest = int64_t{16} << 20;
  TD_ASSIGN_OR_RETURN(const std::string file, ReadFile(path, kLargest));
  StatusOr<Labels> labels = ParseLabels(file, classes);
  return labels.ok() ? labels : labels.status().In(Quoted(path));
}

const ModelDescription::Port& OutputPort(const LoadedJob& job, size_t index) {
  static const auto& none = *new ModelDescription::Port;
  return job.model ? job.model->description().outputs[index] : none;
}

Numbers NumbersOf(const ModelDescription::Port& port, const Tensor& output) {
  return {port.name, output.info().shape(), !IsFloat(output.info().dtype()) && !port.quantization,
          ToRealNumbers(output, port.quantization)};
}

struct Boxes {
  std::string LabelOf(const Detection& one) const {
    return one.index < std::ssize(labels) ? labels[one.index] : "";
  }

  std::vector<Detection> found;
  Labels labels;
};

// Nothing, unless a photo went to a detector.
StatusOr<std::optional<Boxes>> FindBoxes(const LoadedJob& job, const Tensors& outputs) {
  if (!job.has_photo || job.command.mask) return std::optional<Boxes>();
  const PhotoFlags& flags = job.command.photo;
  std::vector<Numbers> numbers;
  for (const Tensor& output : outputs)
    numbers.push_back(NumbersOf(OutputPort(job, numbers.size()), output));
  if (outputs.size() == 1 && IsScores(numbers[0].shape) &&
      (OutputPort(job, 0).quantization || !IsOneBox(numbers[0])))
    return std::optional<Boxes>();
  const int64_t named = flags.labels.empty() ? std::ssize(*LoadLabels(job, 0)) : 0;
  std::optional<Detections> all =
      ReadDetections(numbers, job.source, named, flags.threshold.value_or(0.25));
  if (!all) return std::optional<Boxes>();
  TD_RETURN_IF_ERROR(KeepBest(job.client, flags.top.value_or(300), *all));
  const auto fit = flags.preprocess.find("fit");
  PlaceOnPhoto(job.inputs[0].info(), job.source,
               fit != flags.preprocess.end() ? std::get<std::string>(fit->second) : "stretch",
               all->found);
  TD_ASSIGN_OR_RETURN(Labels labels, LoadLabels(job, all->classes));
  // The lists of TFLite's detectors start with a background that their classes do not count.
  if (all->classes == 0 && !labels.empty() && labels[0] == "???") labels.erase(labels.begin());
  return std::optional(Boxes{std::move(all->found), std::move(labels)});
}

// A lone PNG shows the boxes.
Status SaveBoxes(const LoadedJob& job, const Tensors& outputs, const Boxes& boxes) {
  const std::vector<std::string>& paths = job.command.outputs;
  if (paths.size() != 1 || !absl::EndsWithIgnoreCase(paths[0], ".png"))
    return SaveOutputs(job, outputs);
  TD_ASSIGN_OR_RETURN(const std::string picture, DrawBoxes(job.inputs[0], boxes.found));
  AtomicFile file;
  TD_RETURN_IF_ERROR(file.Write(paths[0], {picture}));
  return file.Commit();
}

// The best classes. Empty unless the flags ask for them, or a photo went to a classifier.
StatusOr<Classes> FindClasses(const LoadedJob& job, const Tensors& outputs) {
  const Tensor& output = outputs[0];
  const PhotoFlags& flags = job.command.photo;
  const bool wanted = job.command.outputs.empty() || !flags.labels.empty() || flags.top;
  if (!wanted && !job.has_photo) return Classes();
  const Numbers scores = NumbersOf(OutputPort(job, 0), output);
  if (scores.are_integers || !IsScores(scores.shape)) {
    if (!wanted) return Classes();
    return InvalidArgument(
        "the first output is %s, not a score for each class; save it with -o%s, and without "
        "--labels or --top",
        output.info().ToString(),
        outputs.size() > 1 ? absl::StrFormat(", given once for each of %d outputs", outputs.size())
                           : "");
  }
  TD_ASSIGN_OR_RETURN(Labels labels, LoadLabels(job, output.info().num_elements()));
  StatusOr<Classes> classes = RankClasses(scores.values, std::move(labels), flags.top.value_or(5));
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

std::string BoxesField(const std::optional<Boxes>& boxes) {
  if (!boxes) return "";
  const auto format = [&](std::string* out, const Detection& one) {
    absl::StrAppendFormat(
        out, R"({"index": %d, "label": %s, "score": %.6g, "box": [%.1f, %.1f, %.1f, %.1f]})",
        one.index, JsonString(boxes->LabelOf(one)), one.score, one.box[0], one.box[1], one.box[2],
        one.box[3]);
  };
  return R"(, "boxes": [)" + absl::StrJoin(boxes->found, ", ", format) + "]";
}

void PrintBoxes(std::FILE* out, const Boxes& boxes) {
  for (const Detection& one : boxes.found) {
    const std::string label = boxes.LabelOf(one);
    absl::FPrintF(out, "%6.2f%% %5d  %5.0f %5.0f %5.0f %5.0f%s%s\n", 100 * one.score, one.index,
                  one.box[0], one.box[1], one.box[2], one.box[3], label.empty() ? "" : "  ", label);
  }
  if (boxes.found.empty()) std::fputs("No box reaches the threshold.\n", stderr);
}

void Report(const LoadedJob& job, const RunResult& result, const Classes& classes,
            const std::optional<Boxes>& boxes, Microseconds round_trip) {
  std::FILE* out = std::ranges::count(job.command.outputs, "/dev/stdout") > 0 ? stderr : stdout;
  const double ran = Microseconds(result.ran).count();
  if (job.command.json) {
    absl::FPrintF(out,
                  R"({"device": "%s", "kernel": %s, "ran_us": %.3f, "round_trip_us": %.3f%s}%c)",
                  DeviceName(result.device), JsonString(result.kernel), ran, round_trip.count(),
                  ClassesField(classes) + BoxesField(boxes), '\n');
    return;
  }
  for (const RankedClass& ranked : classes) {
    absl::FPrintF(out, "%6.2f%% %5d%s%s\n", 100 * ranked.probability, ranked.index,
                  ranked.label.empty() ? "" : "  ", ranked.label);
  }
  if (boxes) PrintBoxes(out, *boxes);
  std::fflush(out);
  // A model's kernels would fill the screen.
  absl::FPrintF(classes.empty() && !boxes ? out : stderr, "%s -> %s on %s%s in %s\n",
                job.inputs.empty() ? "nothing" : Describe(job.inputs),
                Describe(result.outputs) + FewValues(result.outputs),
                result.device == Device::kAuto ? "cpu and gpu" : DeviceName(result.device),
                job.model ? "" : " by " + Printable(result.kernel), FormatMicroseconds(ran));
}

}  // namespace

Status RunCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const LoadedJob job, LoadJob(command));
  PrintNotes(job);
  TD_RETURN_IF_ERROR(CheckPaths(job.command.outputs));
  const auto start = std::chrono::steady_clock::now();
  TD_ASSIGN_OR_RETURN(RunResult result, job.program.Run(job.inputs, {}, job.command.options));
  const Microseconds round_trip = std::chrono::steady_clock::now() - start;
  if (job.model) {
    TD_ASSIGN_OR_RETURN(result, job.model->Trim(std::move(result)));
  }
  TD_ASSIGN_OR_RETURN(const std::optional<Boxes> boxes, FindBoxes(job, result.outputs));
  TD_ASSIGN_OR_RETURN(const Classes classes, boxes ? Classes() : FindClasses(job, result.outputs));
  TD_RETURN_IF_ERROR(boxes ? SaveBoxes(job, result.outputs, *boxes)
                           : SaveOutputs(job, result.outputs));
  Report(job, result, classes, boxes, round_trip);
  return {};
}

}  // namespace tensord
