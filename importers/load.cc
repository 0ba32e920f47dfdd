// Model::Load and Model::Parse, which hand a file to its importer. They are apart from the rest of
// Model so that the client depends on no importer.
#include "client/model.h"
#include "core/errors.h"
#include "core/text.h"
#include "importers/onnx/importer.h"

namespace tensord {
namespace {

StatusOr<importer::Target> TargetOf(const Client& client) {
  TD_ASSIGN_OR_RETURN(std::vector<OperatorDescription> operators, client.ListOperators());
  const auto infer = [client](const Graph& graph) -> StatusOr<std::vector<TensorInfo>> {
    TD_ASSIGN_OR_RETURN(const Program program, client.Prepare(graph));
    return program.Validate(importer::StaticInputs(graph).value_or(std::vector<TensorInfo>()),
                            Device::kCpu);
  };
  return importer::Target{std::move(operators), infer};
}

}  // namespace

StatusOr<Model> Model::Load(const Client& client, const std::filesystem::path& path) {
  TD_ASSIGN_OR_RETURN(const importer::Target target, TargetOf(client));
  StatusOr<Model> model = From(client, importer::ImportFile(path, target));
  return model.ok() ? model : model.status().In(Printable(path.native()));
}

StatusOr<Model> Model::Parse(const Client& client, std::string_view bytes) {
  TD_ASSIGN_OR_RETURN(const importer::Target target, TargetOf(client));
  return From(client, importer::ImportBytes(bytes, target));
}

}  // namespace tensord
