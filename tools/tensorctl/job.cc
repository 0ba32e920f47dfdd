#include "tools/tensorctl/job.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/text.h"
#include "tools/tensorctl/image.h"
#include "tools/tensorctl/made_up_inputs.h"
#include "tools/tensorctl/models.h"
#include "tools/tensorctl/npy.h"
#include "tools/tensorctl/ops.h"
#include "tools/tensorctl/photo.h"
#include "tools/tensorctl/program_file.h"

namespace tensord {
namespace {

struct Inputs {
  Tensors tensors;
  std::vector<bool> is_picture;
};

// The format is told by the content, whatever the file is called.
StatusOr<Array> Decode(std::string file) {
  if (IsNpy(file)) return ParseNpy(std::move(file));
  if (IsPng(file)) return DecodePng(file);
  if (IsJpeg(file)) return DecodeJpeg(file);
  if (file.empty()) return InvalidArgument("the file is empty");
  if (file.starts_with("PK"))
    return InvalidArgument("it is a .npz archive; unzip it, and name one of its .npy files");
  return InvalidArgument("it is not a .npy, PNG or JPEG file");
}

// Allocates the tensor for a .npy file from its header, so that a quota refuses it before the whole
// file is read. Returns an empty tensor for any other file, and for a pipe, which can be read only
// once.
StatusOr<Tensor> RoomFor(const Client& client, const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return Tensor();
  std::string start(4096, '\0');
  std::ifstream file(path, std::ios::binary);
  start.resize(file.read(start.data(), std::ssize(start)).gcount());
  const StatusOr<TensorInfo> info = PeekNpy(start);
  if (!info.ok() || static_cast<uintmax_t>(info->total_size()) > size) return Tensor();
  return client.Allocate(info->Packed());
}

StatusOr<Inputs> LoadInputs(const Client& client, const Command& command) {
  Inputs inputs;
  for (const std::string& path : command.inputs) {
    TD_ASSIGN_OR_RETURN(const Tensor room, RoomFor(client, path));
    TD_ASSIGN_OR_RETURN(std::string file, ReadFile(path));
    inputs.is_picture.push_back(!IsNpy(file));
    StatusOr<Array> array = Decode(std::move(file));
    if (!array.ok()) return array.status().In(Quoted(path));
    if (command.scale || command.zero_point) {
      const auto quantization =
          Quantization::PerTensor(command.scale.value_or(1), command.zero_point.value_or(0));
      TD_RETURN_IF_ERROR(
          array->info.SetQuantization(quantization)
              .In(Printable(command.work) + ": --scale and --zero-point of " + Quoted(path)));
    }
    const TensorInfo dense = array->info.Packed();
    const bool fits = room.memory() != nullptr && room.info().total_size() == dense.total_size();
    TD_ASSIGN_OR_RETURN(Tensor tensor, fits ? room.View(dense) : client.Allocate(dense));
    TD_RETURN_IF_ERROR(tensor.CopyFrom(Tensor::Borrow(array->memory.data(), array->info)));
    inputs.tensors.push_back(std::move(tensor));
  }
  return inputs;
}

StatusOr<LoadedJob> LoadProgram(const Client& client, const Command& command) {
  const WorkSyntax syntax = {.needs_input = false};
  Command full = ParseCommand(command.arguments, &syntax);
  constexpr int64_t kLargest = int64_t{64} << 20;
  TD_ASSIGN_OR_RETURN(const std::string text, ReadFile(command.work, kLargest));
  const StatusOr<Graph> graph =
      ParseProgram(text, std::filesystem::path(command.work).parent_path());
  const StatusOr<Program> program = graph.ok() ? client.Prepare(*graph) : graph.status();
  if (!program.ok()) return program.status().In(Quoted(command.work));
  TD_ASSIGN_OR_RETURN(Inputs inputs, LoadInputs(client, full));
  return LoadedJob{client, std::move(full), *program, std::move(inputs.tensors)};
}

StatusOr<LoadedJob> LoadOperator(const Client& client, const Command& command,
                                 const OperatorDescription& op) {
  const WorkSyntax syntax = {op.attributes, std::ssize(op.inputs) > op.optional_inputs};
  const Command full = ParseCommand(command.arguments, &syntax);
  TD_ASSIGN_OR_RETURN(Inputs inputs, LoadInputs(client, full));
  return LoadedJob{client, full, client.Operator(op.name, full.attributes),
                   std::move(inputs.tensors)};
}

// Prepares one program that preprocesses each picture and then runs the model.
StatusOr<Program> PrepareWithPictures(const Client& client, const Command& command,
                                      const Model& model, const Inputs& inputs) {
  Graph graph;
  graph.name = model.description().name;
  std::vector<std::string> operands;
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    operands.push_back(graph.AddInput());
    if (!inputs.is_picture[i]) continue;
    const StatusOr<std::string> fitted = AddPreprocessing(
        graph, operands[i], inputs.tensors[i].info(), model.description().inputs[i], command.photo);
    if (!fitted.ok()) return fitted.status().In(Quoted(command.inputs[i]));
    operands[i] = *fitted;
  }
  TD_ASSIGN_OR_RETURN(graph.outputs, model.AddTo(graph, operands));
  StatusOr<Program> program = client.Prepare(graph);
  model.ReleasePages();
  return program;
}

SourceImage SourceOf(const Model& model, const Inputs& inputs, const PhotoFlags& flags) {
  if (inputs.tensors.empty()) return {};
  const ModelDescription::Port& port = model.description().inputs[0];
  const Shape& given = inputs.tensors[0].info().shape();
  SourceImage source = {.channels_last = IsChannelsLast(port)};
  const auto take_fixed_extents = [&](const Shape& shape) {
    if (shape.size() < 3) return;
    const auto size = shape.end() - (source.channels_last ? 3 : 2);
    if (size[0] != kDynamic) source.height = size[0];
    if (size[1] != kDynamic) source.width = size[1];
  };
  if (inputs.is_picture[0]) {
    source.height = flags.size.empty() ? given[0] : flags.size[1];
    source.width = flags.size.empty() ? given[1] : flags.size[0];
    if (port.shape) take_fixed_extents(*port.shape);
  } else {
    take_fixed_extents(given);
  }
  return source;
}

StatusOr<LoadedJob> LoadModel(const Client& client, const Command& command,
                              const std::string& source) {
  const WorkSyntax syntax = {.needs_input = false, .is_model = true};
  Command full = ParseCommand(command.arguments, &syntax);
  TD_ASSIGN_OR_RETURN(const Model model, OpenModel(client, source, full.precision));
  const std::vector<ModelDescription::Port>& ports = model.description().inputs;
  if (full.name == "bench" && full.inputs.empty() && !full.photo.any_preprocessing()) {
    TD_ASSIGN_OR_RETURN(const Tensors inputs, MakeUpInputs(client, model, full.shapes));
    TD_ASSIGN_OR_RETURN(const Program program, model.ProgramFor(inputs));
    return LoadedJob{client, full, program, inputs, model, false, {}, !inputs.empty()};
  }
  if (!full.shapes.empty())
    return InvalidArgument("--shape is for inputs that are made up, so it takes no files");
  if (full.inputs.size() != ports.size()) {
    const auto describe = [](std::string* out, const auto& port) { *out += ToString(port); };
    return InvalidArgument("%d inputs were given; the model takes %d (%s)", full.inputs.size(),
                           ports.size(), absl::StrJoin(ports, ", ", describe));
  }
  TD_ASSIGN_OR_RETURN(const Inputs inputs, LoadInputs(client, full));
  const bool has_photo = std::ranges::count(inputs.is_picture, true) > 0;
  if (!has_photo && full.photo.any_preprocessing()) {
    return InvalidArgument(
        "--size, --mean, --deviation, --units, --fit and --order are for a PNG or JPEG input; a "
        ".npy file goes to the model as it is");
  }
  if (has_photo) TakeDefaultsFromMetadata(model.description(), full.photo);
  TD_ASSIGN_OR_RETURN(const Program program, has_photo
                                                 ? PrepareWithPictures(client, full, model, inputs)
                                                 : model.ProgramFor(inputs.tensors));
  return LoadedJob{client,
                   full,
                   program,
                   inputs.tensors,
                   model,
                   has_photo && inputs.is_picture[0],
                   SourceOf(model, inputs, full.photo)};
}

}  // namespace

void PrintNotes(const LoadedJob& job) {
  if (!job.model) return;
  PrintNotes(job.model->description());
  if (job.has_made_up_inputs)
    absl::FPrintF(stderr, "tensorctl: made up %s\n", DescribeInputs(*job.model, job.inputs));
}

StatusOr<LoadedJob> LoadJob(const Command& command) {
  TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, command.client));
  const std::string& work = command.work;
  if (work.starts_with(kModelPrefix) || absl::EndsWithIgnoreCase(work, ".onnx") ||
      absl::EndsWithIgnoreCase(work, ".tflite") || absl::EndsWithIgnoreCase(work, ".lite"))
    return LoadModel(client, command, work);
  if (work.find_first_of("./") != std::string::npos) return LoadProgram(client, command);
  TD_ASSIGN_OR_RETURN(const std::vector<OperatorDescription> operators, client.ListOperators());
  const auto op = std::ranges::find(operators, work, &OperatorDescription::name);
  if (op != operators.end()) return LoadOperator(client, command, *op);
  TD_ASSIGN_OR_RETURN(const std::vector<ModelDescription> models, client.ListModels());
  if (std::ranges::count(models, work, &ModelDescription::name) > 0)
    return LoadModel(client, command, std::string(kModelPrefix) + work);
  return InvalidArgument("%s, and `tensorctl models` the published models",
                         NoSuchOperator(operators, work).message());
}

}  // namespace tensord
