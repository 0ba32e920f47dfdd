// AtomicFile replaces a file whole or not at all: Write puts the new content in a temporary file
// beside the target, and Commit renames it into place. A device or a pipe cannot be replaced, so
// Write sends the content to it at once. WriteFile (files.h) and `tensorctl run` use it. An
// instance is for one thread at a time.
#ifndef TENSORD_CORE_ATOMIC_FILE_H_
#define TENSORD_CORE_ATOMIC_FILE_H_

#include <filesystem>
#include <initializer_list>
#include <string_view>

#include "core/status.h"

namespace tensord {

class AtomicFile {
 public:
  AtomicFile() = default;
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  // Writes the concatenation of `parts`. May be called once.
  Status Write(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);
  Status Commit();

 private:
  std::filesystem::path temporary_;  // Empty if there is nothing to commit.
  std::filesystem::path target_;
};

}  // namespace tensord

#endif  // TENSORD_CORE_ATOMIC_FILE_H_
