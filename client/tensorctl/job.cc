#include "client/tensorctl/job.h"

#include <algorithm>
#include <cstdio>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/tensorctl/image.h"
#include "client/tensorctl/latencies.h"
#include "client/tensorctl/npy.h"
#include "client/tensorctl/program_file.h"
#include "core/errors.h"
#include "core/file_draft.h"
#include "core/files.h"
#include "core/text.h"

namespace tensord {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

// By content, whatever the file is called.
StatusOr<Array> Decode(std::string file) {
  if (IsNpy(file)) return ParseNpy(std::move(file));
  if (IsPng(file)) return DecodePng(file);
  if (IsJpeg(file)) return DecodeJpeg(file);
  if (file.empty()) return InvalidArgument("the file is empty");
  if (file.starts_with("PK"))
    return InvalidArgument("it is a .npz archive; unzip it, and name one of its .npy files");
  return InvalidArgument("it is not a .npy, PNG or JPEG file");
}

StatusOr<Tensor> LoadInput(const Client& client, const Command& command, const std::string& path) {
  TD_ASSIGN_OR_RETURN(std::string file, ReadFile(path));
  StatusOr<Array> array = Decode(std::move(file));
  if (!array.ok()) return array.status().In(Quoted(path));
  if (command.scale || command.zero_point) {
    const auto quantization =
        Quantization::PerTensor(command.scale.value_or(1), command.zero_point.value_or(0));
    TD_RETURN_IF_ERROR(
        array->info.SetQuantization(quantization)
            .In(Printable(command.work) + ": --scale and --zero-point of " + Quoted(path)));
  }
  TD_ASSIGN_OR_RETURN(Tensor tensor, client.Allocate(array->info.Packed()));
  TD_RETURN_IF_ERROR(tensor.CopyFrom(Tensor::Borrow(array->memory.data(), array->info)));
  return tensor;
}

StatusOr<LoadedJob> LoadProgram(const Client& client, const Command& command) {
  if (command.work.ends_with(".onnx")) {
    return Error(StatusCode::kUnimplemented,
                 "%s: this version reads no ONNX models; a program must be a .txtpb or .json file",
                 Quoted(command.work));
  }
  const std::vector<AttributeDescription> no_attributes;
  Command full = ParseCommand(command.arguments, &no_attributes);
  constexpr int64_t kLargest = int64_t{64} << 20;
  TD_ASSIGN_OR_RETURN(const std::string text, ReadFile(command.work, kLargest));
  const StatusOr<Graph> graph = ParseProgram(text);
  const StatusOr<Program> program = graph.ok() ? client.Prepare(*graph) : graph.status();
  if (!program.ok()) return program.status().In(Quoted(command.work));
  return LoadedJob{std::move(full), *program, graph->outputs.size()};
}

StatusOr<LoadedJob> LoadOperator(const Client& client, const Command& command) {
  TD_ASSIGN_OR_RETURN(const std::vector<OperatorDescription> operators, client.ListOperators());
  TD_ASSIGN_OR_RETURN(const OperatorDescription description,
                      FindDescription(operators, command.work));
  const Command full = ParseCommand(command.arguments, &description.attributes);
  return LoadedJob{full, client.Operator(full.work, full.attributes), description.outputs.size()};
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
  const int64_t count = info.num_elements() * info.channels();
  if (outputs.size() > 1 || count == 0 || count > kFew) return "";
  return VisitDType(info.dtype(), [&](auto tag) {
    using T = decltype(tag);
    std::string text;
    if constexpr (!std::is_same_v<T, std::complex<float>>) {
      using Number =
          std::conditional_t<std::is_class_v<T>, float,
                             decltype(+std::conditional_t<std::is_class_v<T>, int, T>())>;
      for (const T value : outputs[0].values<T>())
        absl::StrAppend(&text, text.empty() ? " = " : " ", static_cast<Number>(value));
    }
    return text;
  });
}

}  // namespace

StatusOr<OperatorDescription> FindDescription(const std::vector<OperatorDescription>& operators,
                                              const std::string& name) {
  const auto found = std::ranges::find(operators, name, &OperatorDescription::name);
  if (found != operators.end()) return *found;
  const auto name_of = [](std::string* out, const OperatorDescription& op) { *out += op.name; };
  return InvalidArgument("there is no operator %s; the operators are %s", Quoted(name),
                         absl::StrJoin(operators, ", ", name_of));
}

StatusOr<LoadedJob> LoadJob(const Command& command) {
  TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, command.client));
  const bool is_file = command.work.find_first_of("./") != std::string::npos;
  TD_ASSIGN_OR_RETURN(LoadedJob job,
                      is_file ? LoadProgram(client, command) : LoadOperator(client, command));
  for (const std::string& path : job.command.inputs) {
    TD_ASSIGN_OR_RETURN(Tensor input, LoadInput(client, job.command, path));
    job.inputs.push_back(std::move(input));
  }
  return job;
}

Status RunCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const LoadedJob job, LoadJob(command));
  const std::vector<std::string>& paths = job.command.outputs;
  if (paths.size() != job.num_outputs) {
    return InvalidArgument("%s has %d outputs, and -o was given %d times; they must match",
                           Quoted(command.work), job.num_outputs, paths.size());
  }
  if (std::set(paths.begin(), paths.end()).size() != paths.size())
    return InvalidArgument("-o names a file twice; each output needs its own");
  const auto start = std::chrono::steady_clock::now();
  TD_ASSIGN_OR_RETURN(const RunResult result, job.program.Run(job.inputs, {}, job.command.options));
  const Microseconds round_trip = std::chrono::steady_clock::now() - start;
  std::vector<FileDraft> drafts(paths.size());
  for (size_t i = 0; i < paths.size(); ++i) {
    const Tensor& output = result.outputs[i];
    TD_RETURN_IF_ERROR(drafts[i].Write(
        paths[i], {NpyHeader(output.info()),
                   {output.data<char>(), static_cast<size_t>(output.info().dense_size())}}));
  }
  for (FileDraft& draft : drafts) TD_RETURN_IF_ERROR(draft.Commit());
  std::FILE* out = std::ranges::count(paths, "/dev/stdout") > 0 ? stderr : stdout;
  if (command.json) {
    absl::FPrintF(out, R"({"device": "%s", "kernel": %s, "ran_us": %.3f, "round_trip_us": %.3f}%c)",
                  DeviceName(result.device), JsonString(result.kernel),
                  Microseconds(result.ran).count(), round_trip.count(), '\n');
    return {};
  }
  absl::FPrintF(out, "%s -> %s on %s by %s in %s\n", Describe(job.inputs),
                Describe(result.outputs) + FewValues(result.outputs),
                result.device == Device::kAuto ? "cpu and gpu" : DeviceName(result.device),
                Printable(result.kernel), FormatMicroseconds(Microseconds(result.ran).count()));
  return {};
}

}  // namespace tensord
