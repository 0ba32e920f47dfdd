// Translates a model's file to a Graph, by the importer that its content calls for. Model::Load and
// Model::Parse call it (importers/load.cc), in the client's process and on the caller's thread.
// Several imports may run at once.
#ifndef TENSORD_IMPORTERS_IMPORT_H_
#define TENSORD_IMPORTERS_IMPORT_H_

#include <filesystem>
#include <string_view>

#include "core/imported_model.h"
#include "importers/common/target.h"

namespace tensord::importer {

// Both fail with Unimplemented, listing all that is unsupported, or with InvalidArgument for a
// damaged model.
StatusOr<Imported> ImportFile(const std::filesystem::path& path, const Target& target);
StatusOr<Imported> ImportBytes(std::string_view bytes, const Target& target);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_IMPORT_H_
