#include "importers/import.h"

#include "core/errors.h"
#include "importers/onnx/importer.h"
#include "importers/tflite/importer.h"

namespace tensord::importer {
namespace {

StatusOr<Imported> Import(const Bytes& bytes, const std::filesystem::path& path,
                          const Target& target) {
  if (bytes.view.starts_with("version https://git-lfs"))
    return InvalidArgument("it is a Git LFS pointer to the model; `git lfs pull` fetches that");
  return IsTflite(bytes.view) ? ImportTflite(bytes, target) : ImportOnnx(bytes, path, target);
}

}  // namespace

StatusOr<Imported> ImportFile(const std::filesystem::path& path, const Target& target) {
  TD_ASSIGN_OR_RETURN(const Bytes bytes, Bytes::Read(path));
  TD_ASSIGN_OR_RETURN(Imported model, Import(bytes, path, target));
  model.description.name = path.stem();
  return model;
}

StatusOr<Imported> ImportBytes(std::string_view bytes, const Target& target) {
  return Import(Bytes::Own(std::string(bytes)), {}, target);
}

}  // namespace tensord::importer
