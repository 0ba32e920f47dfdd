#include "core/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "core/dcheck.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/text.h"

namespace tensord {
namespace {

Status WriteAll(int fd, std::initializer_list<std::string_view> parts) {
  for (std::string_view part : parts) {
    while (!part.empty()) {
      const ssize_t written = TEMP_FAILURE_RETRY(write(fd, part.data(), part.size()));
      if (written < 0) return SystemError("cannot write");
      part.remove_prefix(written);
    }
  }
  return {};
}

}  // namespace

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

Status AtomicFile::Write(const std::filesystem::path& path,
                         std::initializer_list<std::string_view> parts) {
  TD_DCHECK(temporary_.empty());
  const std::string name = Quoted(path.native());
  // The shell may have redirected stdout to a regular file, which must be appended to and not
  // replaced.
  if (path == "/dev/stdout") return WriteAll(STDOUT_FILENO, parts).In(name);
  struct stat existing = {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    const UniqueFd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return (file.valid() ? WriteAll(file.get(), parts) : SystemError("cannot open")).In(name);
  }
  std::error_code error;
  target_ = exists ? std::filesystem::canonical(path, error) : path;
  if (error) return SystemError("cannot resolve", error.value()).In(name);
  const std::filesystem::path temporary =
      target_.parent_path() / absl::StrFormat(".tensord-%08x.tmp", std::random_device()());
  const mode_t mode = exists ? existing.st_mode & 0777 : 0666;
  const UniqueFd file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file.valid()) return SystemError("cannot create").In(name);
  temporary_ = temporary;
  return WriteAll(file.get(), parts).In(name);
}

Status AtomicFile::Commit() {
  if (!temporary_.empty() && rename(temporary_.c_str(), target_.c_str()) != 0)
    return SystemError("cannot replace").In(Quoted(target_.native()));
  temporary_.clear();
  return {};
}

}  // namespace tensord
