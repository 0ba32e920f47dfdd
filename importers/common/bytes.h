// The content of a model's file, into which its weights point. Importers read it on the thread that
// loads the model.
#ifndef TENSORD_IMPORTERS_COMMON_BYTES_H_
#define TENSORD_IMPORTERS_COMMON_BYTES_H_

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "core/files.h"
#include "core/status.h"

namespace tensord::importer {

struct Bytes {
  static Bytes Own(std::string bytes);
  // A snapshot (importers/common/snapshot.h) of a regular file.
  static StatusOr<Bytes> OfFile(int fd);
  // The same, or all that a pipe gives.
  static StatusOr<Bytes> Read(const std::filesystem::path& path);

  std::string_view view;
  std::shared_ptr<const void> owner;
  // Set if a file backs the owner, so that its pages may be dropped and read again.
  std::shared_ptr<const Mapping> mapping = {};
};

bool IsRegular(int fd);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_COMMON_BYTES_H_
