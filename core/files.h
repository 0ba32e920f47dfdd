// RAII owners of file descriptors and memory mappings, and functions that read or write a whole
// file. The daemon, the client and the importers all use them. The functions may be called from any
// thread, and may block on I/O; a UniqueFd or a Mapping has no lock of its own.
#ifndef TENSORD_CORE_FILES_H_
#define TENSORD_CORE_FILES_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "core/status.h"

namespace tensord {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  // Gives the descriptor to the caller, who must close it.
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// Page-aligned memory. Empty by default.
class Mapping {
 public:
  // The first `size` bytes of a file, shared.
  static StatusOr<Mapping> Shared(int fd, int64_t size, bool writable);
  // The same of a dma-buf, whose descriptor it keeps.
  static StatusOr<Mapping> DmaBuf(UniqueFd fd, int64_t size, bool writable);
  // Zeroed private memory, whose pages cost nothing until they are touched.
  static StatusOr<Mapping> Anonymous(int64_t size);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        writable_(other.writable_),
        is_shared_(other.is_shared_),
        dma_buf_(std::move(other.dma_buf_)) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    writable_ = other.writable_;
    is_shared_ = other.is_shared_;
    dma_buf_ = std::move(other.dma_buf_);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  bool writable() const { return writable_; }
  // Whether another process may have it too.
  bool is_shared() const { return is_shared_; }
  // The descriptor of a dma-buf, or -1.
  int dma_buf() const { return dma_buf_.get(); }

 private:
  static StatusOr<Mapping> Map(int fd, int64_t size, int protection, int flags);

  std::byte* data_ = nullptr;
  int64_t size_ = 0;
  bool writable_ = true;
  bool is_shared_ = false;
  UniqueFd dma_buf_;
};

int64_t PageSize();
// In bytes, whatever limit this process has.
int64_t PhysicalMemory();

// Reads a file or a pipe to its end. OutOfRange if it holds more than `most` bytes.
StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t most = INT64_MAX);

// Writes the concatenation of `parts`. A regular file is replaced whole or not at all; a device or
// a pipe is written to directly.
Status WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

}  // namespace tensord

#endif  // TENSORD_CORE_FILES_H_
