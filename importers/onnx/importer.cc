#include "importers/onnx/importer.h"

#include <algorithm>
#include <set>

#include "core/errors.h"
#include "core/text.h"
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

std::vector<Port> AddInputs(const onnx::GraphProto& graph, Builder& builder, Scope& scope) {
  std::vector<Port> ports;
  builder.set_origin("input");
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (scope.values.contains(input.name())) continue;  // An initializer stays a constant.
    Port& port = ports.emplace_back(PortOf(input));
    const StatusOr<DType> dtype = InputType(input);
    builder.Report(dtype.status());
    if (dtype.ok()) port.dtype = *dtype;
    scope.values[input.name()] = dtype.ok() ? builder.Input(*dtype, port.shape) : builder.Unknown();
  }
  return ports;
}

// A program's outputs must be distinct results of nodes, so one that is a constant, an input or a
// repeat goes through a copy.
std::vector<Port> AddOutputs(const onnx::GraphProto& graph, const Values& values,
                             Builder& builder) {
  std::set<std::string> taken;
  for (const Graph::Input& input : builder.graph().inputs) taken.insert(input.name);
  std::vector<Port> ports;
  builder.set_origin("output");
  for (Value value : values) {
    if (value->is_constant || !taken.insert(value->name).second)
      value = builder.Op("copy", {value});
    builder.graph().AddOutput(value->name);
    ports.push_back(PortOf(graph.output(static_cast<int>(ports.size()))));
    ports.back().dtype = value->dtype;
  }
  return ports;
}

// Appends to the graph's outputs the count of each output that has one (see Counts in analysis.h).
void AddCounts(Builder& builder, std::vector<Port>& outputs) {
  Graph& graph = builder.graph();
  const Counts counts = FindCounts(graph);
  for (const std::string& name : counts.refused) {
    builder.Report(Error(StatusCode::kUnimplemented,
                         "%s that needs the number of boxes that NonMaxSuppression keeps",
                         name.substr(0, name.find('#'))));
  }
  MaskSpareIndices(graph, counts);
  std::map<std::string, int> places;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto count = counts.of.find(graph.outputs[i]);
    if (count == counts.of.end()) continue;
    const auto [place, is_new] = places.emplace(count->second, graph.outputs.size());
    if (is_new) graph.AddOutput(count->second);
    outputs[i].count_output = place->second;
  }
}

// Whether an input is small enough to be a setting, and not data that changes with each run. Each
// distinct value of a bound input needs a program of its own.
bool CanBeBound(const Graph::Input& input) {
  if (!input.info) return true;
  return input.info->is_dynamic() ? input.info->rank() == 1
                                  : input.info->num_elements() <= kMaxBoundValues;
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

StatusOr<Imported> Import(ModelFile& file, const Target& target) {
  const onnx::GraphProto& graph = file.model().graph();
  Builder builder(target.operators, target.allows_half);
  Translator translator(file, target, builder);
  Scope scope = translator.MainScope();
  ModelDescription description = {.inputs = AddInputs(graph, builder, scope)};
  const bool has_all_inputs = description.inputs.size() == builder.graph().inputs.size();
  description.outputs = AddOutputs(graph, translator.Translate(graph, scope), builder);
  description.notes = builder.notes();
  description.metadata = MetadataOf(file.model());

  // After a refusal the graph has gaps, so pruning could drop nodes whose problems the checks below
  // should still report.
  if (builder.status().ok()) Prune(builder.graph());
  AddCounts(builder, description.outputs);
  std::vector<int> bound = FindBoundInputs(builder.graph());
  for (const int index : bound) {
    if (!has_all_inputs || CanBeBound(builder.graph().inputs[index])) continue;
    builder.Report(Error(StatusCode::kUnimplemented, "a shape that depends on the data in input %s",
                         Quoted(description.inputs[index].name)));
  }
  TD_RETURN_IF_ERROR(builder.status());
  return Imported{std::move(builder.graph()), std::move(description), std::move(bound),
                  file.mappings()};
}

}  // namespace

StatusOr<Imported> ImportFile(const std::filesystem::path& path, const Target& target) {
  TD_ASSIGN_OR_RETURN(const std::unique_ptr<ModelFile> file, ModelFile::Open(path));
  TD_ASSIGN_OR_RETURN(Imported imported, Import(*file, target));
  imported.description.name = path.stem();
  return imported;
}

StatusOr<Imported> ImportBytes(std::string_view bytes, const Target& target) {
  TD_ASSIGN_OR_RETURN(const std::unique_ptr<ModelFile> file,
                      ModelFile::Parse(Bytes::Own(std::string(bytes))));
  return Import(*file, target);
}

}  // namespace tensord::importer
