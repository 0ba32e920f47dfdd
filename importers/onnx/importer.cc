#include "importers/onnx/importer.h"

#include <algorithm>

#include "core/errors.h"
#include "core/mutex.h"
#include "importers/common/finish.h"
#include "importers/onnx/analysis.h"
#include "importers/onnx/translator.h"

namespace tensord::importer {
namespace {

using Port = ModelDescription::Port;

// The name and what is declared of the shape.
Port PortOf(const onnx::ValueInfoProto& declared) {
  Port port = {.name = declared.name()};
  const onnx::TypeProto::Tensor& type = declared.type().tensor_type();
  if (!type.has_shape() || type.shape().dim_size() > kMaxRank) return port;
  Shape shape;
  for (const onnx::TensorShapeProto::Dimension& dimension : type.shape().dim()) {
    const bool is_known = dimension.has_dim_value() && dimension.dim_value() >= 0;
    shape.push_back(is_known ? dimension.dim_value() : kDynamic);
    port.extent_names.push_back(dimension.dim_param());
  }
  port.shape = std::move(shape);
  return port;
}

StatusOr<DType> InputType(const onnx::ValueInfoProto& input) {
  if (!input.type().has_tensor_type())
    return Error(StatusCode::kUnimplemented, "an input that is not a dense tensor");
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  if (type.shape().dim_size() > kMaxRank)
    return Error(StatusCode::kUnimplemented, "a tensor of rank %d", type.shape().dim_size());
  return DTypeFromOnnx(type.elem_type());
}

using Names = std::vector<std::string>;

// An initializer stays a constant, unless it is `overridden`. Those come after the other inputs.
void AddInputs(const onnx::GraphProto& graph, const Names& overridden, Builder& builder,
               Scope& scope, ModelDescription& description) {
  const auto add = [&](const onnx::ValueInfoProto& input) {
    builder.set_origin("input", input.name());
    Port& port = description.inputs.emplace_back(PortOf(input));
    const StatusOr<DType> dtype = InputType(input);
    builder.Report(dtype.status());
    if (dtype.ok()) port.dtype = *dtype;
    scope.values[input.name()] = dtype.ok() ? builder.Input(*dtype, port.shape) : builder.Unknown();
  };
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const auto found = scope.values.find(input.name());
    if (found == scope.values.end()) {
      add(input);
    } else if (found->second->is_constant && std::ranges::count(overridden, input.name()) == 0) {
      description.overridable.emplace_back(PortOf(input)).dtype = found->second->dtype;
    }
  }
  for (const std::string& name : overridden)
    add(*std::ranges::find(graph.input(), name, &onnx::ValueInfoProto::name));
}

// Appends to the graph's outputs the count of each output that has one (see Counts in analysis.h).
void AddCounts(Graph& graph, std::vector<Port>& outputs) {
  const std::optional<Counts> counts = FindCounts(graph);
  if (!counts) return CutToCounts(graph);
  MaskSpareIndices(graph, *counts);
  std::map<std::string, int> places;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto count = counts->find(graph.outputs[i]);
    if (count == counts->end()) continue;
    const auto [place, is_new] = places.emplace(count->second, graph.outputs.size());
    if (is_new) graph.AddOutput(count->second);
    outputs[i].count_output = place->second;
  }
}

ModelDescription::Metadata MetadataOf(const onnx::ModelProto& model) {
  ModelDescription::Metadata metadata = {.producer_name = model.producer_name(),
                                         .domain = model.domain(),
                                         .description = model.doc_string(),
                                         .graph_name = model.graph().name(),
                                         .graph_description = model.graph().doc_string()};
  if (model.has_model_version()) metadata.version = model.model_version();
  for (const onnx::StringStringEntryProto& entry : model.metadata_props())
    metadata.custom[entry.key()] = entry.value();
  return metadata;
}

// The names must be those of overridable constants.
StatusOr<Imported> Import(const std::shared_ptr<ModelFile>& file, const Target& target,
                          const Names& overridden = {}) {
  const onnx::GraphProto& graph = file->model().graph();
  Builder builder(target.operators, target.allows_half);
  Translator translator(*file, target, builder);
  Scope scope = translator.MainScope();
  ModelDescription description = {.metadata = MetadataOf(file->model())};
  AddInputs(graph, overridden, builder, scope, description);
  const Values outputs = translator.Translate(graph, scope);
  AddOutputs(builder, outputs);
  TD_RETURN_IF_ERROR(builder.status());
  for (int i = 0; i < std::ssize(outputs); ++i)
    description.outputs.emplace_back(PortOf(graph.output(i))).dtype = outputs[i]->dtype;
  description.notes = builder.notes();

  Imported imported = {std::move(builder.graph()), std::move(description), {}, file->mappings()};
  Prune(imported.graph);
  AddCounts(imported.graph, imported.description.outputs);
  imported.bound = FindBoundInputs(imported.graph);
  if (imported.description.overridable.empty()) return imported;
  // An import changes the file's state, so they take turns.
  imported.overriding = [file, target, overridden](const Names& more) {
    static Mutex& mutex = *new Mutex;
    const MutexLock lock(mutex);
    Names all = overridden;
    all.insert(all.end(), more.begin(), more.end());
    return Import(file, target, all);
  };
  return imported;
}

}  // namespace

StatusOr<Imported> ImportOnnx(const Bytes& bytes, const std::filesystem::path& path,
                              const Target& target) {
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<ModelFile> file, ModelFile::Parse(bytes, path));
  return Import(file, target);
}

}  // namespace tensord::importer
