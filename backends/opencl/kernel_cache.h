// KernelCache holds built OpenCL programs, in memory and on disk, keyed by source, options, device
// and driver. Programs never depend on a shape, so their number is bounded. GpuDevice owns it, and
// GpuExecutable::Prepare calls it from the compiling threads and the work thread. It is
// thread-safe.
#ifndef TENSORD_BACKENDS_OPENCL_KERNEL_CACHE_H_
#define TENSORD_BACKENDS_OPENCL_KERNEL_CACHE_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "backends/opencl/api.h"
#include "backends/opencl/discovery.h"
#include "core/mutex.h"
#include "core/status.h"
#include "kernels/base/gpu_plan.h"

namespace tensord {

class KernelCache {
 public:
  struct Stats {
    int64_t compiled = 0;
    int64_t loaded = 0;   // From disk.
    int64_t damaged = 0;  // Files that were there, and had to be rebuilt.
  };

  // With an empty `directory`, or one that cannot be written, programs are kept in memory alone.
  KernelCache(cl_context context, const ClFacts& facts, std::filesystem::path directory);

  // Runs on a program before it is stored: some drivers finish compiling only at a first launch.
  using Warm = std::function<Status(cl_program)>;

  // The program, if it is in memory; otherwise null. Never waits for a build. Programs live as long
  // as the cache.
  cl_program Find(const GpuProgram& program) const;
  // Loads or compiles the program if it is not in memory. Only callers that want the same program
  // wait for each other.
  StatusOr<cl_program> Get(const GpuProgram& program, const Warm& warm);

  // Seal puts a header and a digest before a binary, to make a file's content; Unseal checks and
  // removes them. A driver must never see a damaged binary: some crash on one.
  static std::string Seal(std::string_view key, std::string_view binary);
  static StatusOr<std::string_view> Unseal(std::string_view key, std::string_view file);

  Stats stats() const { return {compiled_, loaded_, damaged_}; }

 private:
  struct Entry {
    Mutex building;
    ClProgram program ABSL_GUARDED_BY(building);
    std::atomic<cl_program> ready = nullptr;
  };

  StatusOr<ClProgram> Obtain(const GpuProgram& program, const Warm& warm);
  StatusOr<ClProgram> Compile(const std::string& source, const std::string& options) const;
  StatusOr<ClProgram> Load(const std::string& key, const std::string& file,
                           const std::string& options) const;
  void Save(const std::string& key, cl_program program) const;
  Status Build(cl_program program, const std::string& options) const;

  cl_context const context_;
  cl_device_id const device_;
  const std::string identity_;
  const std::string options_;  // For every program.
  const std::filesystem::path directory_;
  std::atomic<int64_t> compiled_ = 0;
  std::atomic<int64_t> loaded_ = 0;
  std::atomic<int64_t> damaged_ = 0;

  mutable Mutex mutex_;
  std::map<GpuProgram, std::unique_ptr<Entry>> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_KERNEL_CACHE_H_
