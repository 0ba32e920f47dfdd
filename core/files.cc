#include "core/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <random>

#include "core/errors.h"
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

UniqueFd::~UniqueFd() {
  if (valid()) close(fd_);
}

StatusOr<Mapping> Mapping::Shared(int fd, int64_t size, bool writable) {
  return Map(fd, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED);
}

StatusOr<Mapping> Mapping::Anonymous(int64_t size) {
  return Map(-1, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
}

StatusOr<Mapping> Mapping::Map(int fd, int64_t size, int protection, int flags) {
  Mapping mapping;
  if (size == 0) return mapping;
  void* data = mmap(nullptr, size, protection, flags, fd, 0);
  if (const int error = errno; data == MAP_FAILED) {
    return SystemError(absl::StrFormat("cannot map %d bytes", size), error);
  }
  mapping.data_ = static_cast<std::byte*>(data);
  mapping.size_ = size;
  mapping.writable_ = (protection & PROT_WRITE) != 0;
  return mapping;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

int64_t PageSize() { return sysconf(_SC_PAGESIZE); }

StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t most) {
  const std::string name = Quoted(path.native());
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return SystemError("cannot open").In(name);
  std::string content;
  if (struct stat facts = {}; fstat(file.get(), &facts) == 0 && facts.st_size <= most) {
    content.reserve(facts.st_size);
  }
  std::array<char, 1 << 16> chunk;
  while (std::ssize(content) <= most) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), chunk.data(), chunk.size()));
    if (count < 0) return SystemError("cannot read").In(name);
    if (count == 0) return content;
    content.append(chunk.data(), count);
  }
  return Error(StatusCode::kOutOfRange, "%s is longer than %d bytes", name, most);
}

Status WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  const std::string name = Quoted(path.native());
  struct stat existing = {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    const UniqueFd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return (file.valid() ? WriteAll(file.get(), parts) : SystemError("cannot open")).In(name);
  }
  std::error_code error;
  const std::filesystem::path target = exists ? std::filesystem::canonical(path, error) : path;
  if (error) return SystemError("cannot resolve", error.value()).In(name);
  const std::filesystem::path draft =
      target.parent_path() / absl::StrFormat(".tensord-%08x.tmp", std::random_device()());
  const mode_t mode = exists ? existing.st_mode & 0777 : 0666;
  const UniqueFd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file.valid()) return SystemError("cannot create").In(name);
  Status status = WriteAll(file.get(), parts);
  if (status.ok() && rename(draft.c_str(), target.c_str()) != 0)
    status = SystemError("cannot replace");
  if (!status.ok()) unlink(draft.c_str());
  return status.In(name);
}

}  // namespace tensord
