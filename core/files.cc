#include "core/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "core/atomic_file.h"
#include "core/errors.h"
#include "core/text.h"

namespace tensord {

UniqueFd::~UniqueFd() {
  if (valid()) close(fd_);
}

StatusOr<Mapping> Mapping::Shared(int fd, int64_t size, bool writable) {
  return Map(fd, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED);
}

StatusOr<Mapping> Mapping::DmaBuf(UniqueFd fd, int64_t size, bool writable) {
  StatusOr<Mapping> mapping = Shared(fd.get(), size, writable);
  if (!mapping.ok()) return mapping.status().In("the dma-buf");
  mapping->dma_buf_ = std::move(fd);
  return mapping;
}

StatusOr<Mapping> Mapping::Anonymous(int64_t size) {
  StatusOr<Mapping> mapping = Map(-1, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  // Weights and temporaries are swept from end to end, which misses the TLB on each small page.
  if (mapping.ok() && size >= int64_t{2} << 20) madvise(mapping->data(), size, MADV_HUGEPAGE);
  return mapping;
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
  mapping.is_shared_ = (flags & MAP_SHARED) != 0;
  mapping.writable_ = (protection & PROT_WRITE) != 0;
  return mapping;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

int64_t PageSize() { return sysconf(_SC_PAGESIZE); }

int64_t PhysicalMemory() { return sysconf(_SC_PHYS_PAGES) * PageSize(); }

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
  AtomicFile file;
  TD_RETURN_IF_ERROR(file.Write(path, parts));
  return file.Commit();
}

}  // namespace tensord
