// Model::Load and Model::Parse, which hand a file to the importers. They are apart from the rest of
// Model so that the client depends on no importer.
#include <algorithm>

#include "client/model.h"
#include "core/errors.h"
#include "core/text.h"
#include "importers/import.h"

namespace tensord {
namespace {

StatusOr<importer::Target> TargetOf(const Client& client, Precision precision) {
  TD_ASSIGN_OR_RETURN(std::vector<OperatorDescription> operators, client.ListOperators());
  const auto infer = [client](const Graph& graph) -> StatusOr<std::vector<TensorInfo>> {
    TD_ASSIGN_OR_RETURN(const Program program, client.Prepare(graph));
    return program.Validate(importer::StaticInputs(graph).value_or(std::vector<TensorInfo>()),
                            Device::kCpu);
  };
  return importer::Target{std::move(operators), infer, precision == Precision::kF16};
}

// Adds a note if the daemon cannot give the precision that was asked for.
StatusOr<importer::Imported> Noted(const Client& client, Precision precision,
                                   StatusOr<importer::Imported> imported) {
  if (!imported.ok() || precision != Precision::kF16) return imported;
  TD_ASSIGN_OR_RETURN(const std::vector<std::string> sets, client.ListInstructionSets());
  if (std::ranges::count(sets, "neon_fp16") == 0) {
    imported->description.notes.emplace_back(
        "the daemon's CPU has no arithmetic in f16, so there this model computes in f32");
  }
  return imported;
}

}  // namespace

StatusOr<Model> Model::Load(const Client& client, const std::filesystem::path& path) {
  return Load(client, path, Precision::kF32);
}

StatusOr<Model> Model::Load(const Client& client, const std::filesystem::path& path,
                            Precision precision) {
  TD_ASSIGN_OR_RETURN(const importer::Target target, TargetOf(client, precision));
  StatusOr<Model> model =
      From(client, Noted(client, precision, importer::ImportFile(path, target)));
  return model.ok() ? model : model.status().In(Printable(path.native()));
}

StatusOr<Model> Model::Parse(const Client& client, std::string_view bytes) {
  return Parse(client, bytes, Precision::kF32);
}

StatusOr<Model> Model::Parse(const Client& client, std::string_view bytes, Precision precision) {
  TD_ASSIGN_OR_RETURN(const importer::Target target, TargetOf(client, precision));
  return From(client, Noted(client, precision, importer::ImportBytes(bytes, target)));
}

}  // namespace tensord
