#include "importers/tflite/importer.h"

#include <algorithm>

#include "core/errors.h"
#include "importers/common/finish.h"
#include "importers/tflite/translator.h"

namespace tensord::importer {
namespace tflite {
namespace {

using Port = ModelDescription::Port;

constexpr uint32_t kVersion = 3;

StatusOr<Port> PortOf(const schema::SubGraph& graph, int index) {
  TD_ASSIGN_OR_RETURN(const schema::Tensor* tensor, At(graph.tensors(), index, "tensor"));
  Port port = {.name = TextOf(tensor->name()), .index = index};
  TD_ASSIGN_OR_RETURN(port.dtype, DTypeOf(*tensor));
  TD_ASSIGN_OR_RETURN(port.shape, ShapeIn(*tensor));
  const auto* signature = tensor->shape_signature();
  if (SizeOf(signature) == std::ssize(*port.shape) && signature != nullptr) {
    const Shape usual = *port.shape;
    for (int i = 0; i < std::ssize(usual); ++i) {
      if (signature->Get(i) < 0) (*port.shape)[i] = kDynamic;
    }
    if (usual != port.shape) port.usual_shape = usual;
  }
  if (const schema::Quantization* given = tensor->quantization();
      IsQuantized(*tensor) && given->scales()->size() == 1)
    port.quantization = Quantization::PerTensor(given->scales()->Get(0), ZeroPointOf(*given, 0));
  return port;
}

// The custom entries give the first signature of the main subgraph: its key, and its names for
// tensors.
ModelDescription::Metadata MetadataOf(const schema::Model& model, const schema::SubGraph& graph) {
  ModelDescription::Metadata metadata = {.description = TextOf(model.description()),
                                         .graph_name = TextOf(graph.name())};
  for (int i = 0; i < SizeOf(model.signatures()); ++i) {
    const schema::Signature& signature = *model.signatures()->Get(i);
    if (signature.subgraph() != 0) continue;
    metadata.custom["signature"] = TextOf(signature.key());
    for (const auto* aliases : {signature.inputs(), signature.outputs()}) {
      for (int j = 0; j < SizeOf(aliases); ++j)
        metadata.custom["signature." + std::to_string(aliases->Get(j)->tensor())] =
            TextOf(aliases->Get(j)->name());
    }
    break;
  }
  return metadata;
}

StatusOr<const schema::Model*> Verify(std::string_view file) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.data()),
                                 std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!schema::VerifyModelBuffer(verifier))
    return InvalidArgument("it is a TFLite model that is damaged or cut short");
  const schema::Model* model = schema::GetModel(file.data());
  if (model->version() == kVersion) return model;
  return Error(StatusCode::kUnimplemented, "it is of TFLite's format version %d; only %d is known",
               model->version(), kVersion);
}

StatusOr<Imported> Import(const Bytes& file, const Target& target) {
  TD_ASSIGN_OR_RETURN(const schema::Model* model, Verify(file.view));
  TD_ASSIGN_OR_RETURN(const schema::SubGraph* graph, At(model->subgraphs(), 0, "subgraph"));
  if (SizeOf(graph->inputs()) + SizeOf(graph->outputs()) > kMostOperands)
    return Error(StatusCode::kUnimplemented, "it has more than %d inputs and outputs",
                 kMostOperands);
  Builder builder(target.operators, target.allows_half);
  ModelDescription description = {.metadata = MetadataOf(*model, *graph)};
  const auto add_port = [&](int index, std::vector<Port>& ports) {
    const StatusOr<Port> port = PortOf(*graph, index);
    builder.Report(port.status());
    if (port.ok()) ports.push_back(*port);
    return port.ok();
  };
  Values inputs;
  builder.set_origin("input");
  for (const int64_t index : ListOf(graph->inputs())) {
    const bool is_known = add_port(static_cast<int>(index), description.inputs);
    inputs.push_back(
        is_known ? builder.Input(description.inputs.back().dtype, description.inputs.back().shape)
                 : builder.Unknown());
  }
  const Values outputs = Translator(*model, file, builder).Translate(0, inputs);
  AddOutputs(builder, outputs);
  for (const int64_t index : ListOf(graph->outputs())) {
    if (!add_port(static_cast<int>(index), description.outputs)) continue;
    std::optional<Shape>& shape = description.outputs.back().shape;
    if (shape == Shape() && !graph->tensors()->Get(index)->has_rank()) shape.reset();
  }
  TD_RETURN_IF_ERROR(builder.status());
  description.notes = builder.notes();

  Imported imported = {std::move(builder.graph()), std::move(description)};
  if (file.mapping != nullptr) imported.mappings.push_back(file.mapping);
  Prune(imported.graph);
  imported.bound = FindBoundInputs(imported.graph);
  return imported;
}

}  // namespace
}  // namespace tflite

bool IsTflite(std::string_view file) {
  return file.size() >= 2 * sizeof(uint32_t) &&
         tflite::schema::ModelBufferHasIdentifier(file.data());
}

StatusOr<Imported> ImportTflite(const Bytes& file, const Target& target) {
  return tflite::Import(file, target);
}

}  // namespace tensord::importer
