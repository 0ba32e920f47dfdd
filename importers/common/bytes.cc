#include "importers/common/bytes.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <climits>

#include "core/errors.h"
#include "importers/common/snapshot.h"

namespace tensord::importer {

bool IsRegular(int fd) {
  struct stat status = {};
  return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

Bytes Bytes::Own(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

StatusOr<Bytes> Bytes::OfFile(int fd) {
  TD_ASSIGN_OR_RETURN(Snapshot snapshot, Snapshot::Take(fd));
  const auto owner = std::make_shared<const Mapping>(std::move(snapshot.bytes));
  return Bytes{{reinterpret_cast<const char*>(owner->data()), static_cast<size_t>(owner->size())},
               owner,
               snapshot.has_file ? owner : nullptr};
}

StatusOr<Bytes> Bytes::Read(const std::filesystem::path& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return SystemError("opening it");
  if (IsRegular(fd.get())) return OfFile(fd.get());
  TD_ASSIGN_OR_RETURN(std::string piped, ReadFile(path, INT_MAX));
  return Own(std::move(piped));
}

}  // namespace tensord::importer
