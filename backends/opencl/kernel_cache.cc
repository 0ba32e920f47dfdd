#include "backends/opencl/kernel_cache.h"

#include "core/errors.h"
#include "core/files.h"
#include "core/text.h"
#include "kernels/base/digest.h"

namespace tensord {
namespace {

constexpr std::string_view kPrelude =
#include "kernels/base/prelude.cl.inc"
    ;

// A file is this line, the digest of the key and the binary, and the binary.
constexpr std::string_view kFileHeader = "tensord opencl binary 1\n";
constexpr size_t kDigestSize = 64;
constexpr int64_t kMaxFileSize = int64_t{64} << 20;

std::string OptionsFor(const ClFacts& facts) {
  std::string options = "-cl-std=CL1.2 -w ";
  if (!facts.has_long) options += "-DNO_LONG ";
  // A compiler's own macros will not do: Clang defines those of extensions that its driver lacks.
  for (const std::string extension :
       {"cl_arm_integer_dot_product_accumulate_int8", "cl_arm_integer_dot_product_int8",
        "cl_khr_integer_dot_product"}) {
    if (facts.HasExtension(extension)) options += "-DHAS_" + extension + " ";
  }
  return options;
}

}  // namespace

KernelCache::KernelCache(cl_context context, const ClFacts& facts, std::filesystem::path directory)
    : context_(context),
      device_(facts.device),
      identity_(Digest({facts.platform_name, facts.platform_version, facts.name, facts.version,
                        facts.driver_version})),
      options_(OptionsFor(facts)),
      directory_(std::move(directory)) {}

std::string KernelCache::Seal(std::string_view key, std::string_view binary) {
  return std::string(kFileHeader).append(Digest({key, binary})).append(binary);
}

StatusOr<std::string_view> KernelCache::Unseal(std::string_view key, std::string_view file) {
  const std::string_view binary =
      file.substr(std::min(file.size(), kFileHeader.size() + kDigestSize));
  if (file.starts_with(std::string(kFileHeader) + Digest({key, binary}))) return binary;
  return Status(StatusCode::kDataLoss, "the file does not match its digest");
}

cl_program KernelCache::Find(const GpuProgram& program) const {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(program);
  return found == entries_.end() ? nullptr : found->second->ready.load();
}

StatusOr<cl_program> KernelCache::Get(const GpuProgram& program, const Warm& warm) {
  Entry* entry = nullptr;
  {
    const MutexLock lock(mutex_);
    std::unique_ptr<Entry>& slot = entries_[program];
    if (slot == nullptr) slot = std::make_unique<Entry>();
    entry = slot.get();
  }
  const MutexLock lock(entry->building);
  if (entry->program == nullptr) {
    TD_ASSIGN_OR_RETURN(entry->program, Obtain(program, warm));
    entry->ready = entry->program.get();
  }
  return entry->program.get();
}

StatusOr<ClProgram> KernelCache::Obtain(const GpuProgram& program, const Warm& warm) {
  std::string source(kPrelude);
  for (const std::string_view part : program.sources) source += part;
  const std::string options = options_ + program.options;
  const std::string key = Digest({identity_, options, source});

  if (!directory_.empty()) {
    const StatusOr<std::string> file = ReadFile(directory_ / (key + ".bin"), kMaxFileSize);
    if (file.ok()) {
      StatusOr<ClProgram> loaded = Load(key, *file, options);
      if (loaded.ok() && warm(loaded->get()).ok()) {
        ++loaded_;
        return loaded;
      }
      ++damaged_;
    }
  }
  TD_ASSIGN_OR_RETURN(ClProgram compiled, Compile(source, options));
  TD_RETURN_IF_ERROR(warm(compiled.get()));
  ++compiled_;
  if (!directory_.empty()) Save(key, compiled.get());
  return compiled;
}

Status KernelCache::Build(cl_program program, const std::string& options) const {
  Status status = ClStatus("clBuildProgram",
                           clBuildProgram(program, 1, &device_, options.c_str(), nullptr, nullptr));
  if (status.ok()) return status;
  const auto log =
      ClInfo<std::string>(clGetProgramBuildInfo, program, device_, CL_PROGRAM_BUILD_LOG);
  return Error(status.code(), "%s, with %s: %s", status.message(), options,
               Printable(log.substr(0, 1000)));
}

StatusOr<ClProgram> KernelCache::Compile(const std::string& source,
                                         const std::string& options) const {
  const char* text = source.c_str();
  TD_ASSIGN_OR_RETURN(ClProgram program, TD_CL_CREATE(ClProgram, clCreateProgramWithSource,
                                                      context_, 1, &text, nullptr));
  TD_RETURN_IF_ERROR(Build(program.get(), options));
  return program;
}

StatusOr<ClProgram> KernelCache::Load(const std::string& key, const std::string& file,
                                      const std::string& options) const {
  TD_ASSIGN_OR_RETURN(const std::string_view binary, Unseal(key, file));
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  TD_ASSIGN_OR_RETURN(ClProgram program,
                      TD_CL_CREATE(ClProgram, clCreateProgramWithBinary, context_, 1, &device_,
                                   &size, &bytes, nullptr));
  TD_RETURN_IF_ERROR(Build(program.get(), options));
  return program;
}

// Failing to save costs only a later compilation.
void KernelCache::Save(const std::string& key, cl_program program) const {
  std::string binary(ClInfo<size_t>(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* bytes = binary.data();
  if (binary.empty() || clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(bytes), &bytes,
                                         nullptr) != CL_SUCCESS) {
    return;
  }
  std::error_code ignored;
  std::filesystem::create_directories(directory_, ignored);
  (void)WriteFile(directory_ / (key + ".bin"), {Seal(key, binary)});
}

}  // namespace tensord
