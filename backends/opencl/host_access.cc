#include "backends/opencl/host_access.h"

#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "core/errors.h"

namespace tensord {
namespace {

// Past this many imports, those that no run holds are dropped.
constexpr size_t kMostImports = 1024;

}  // namespace

HostAccess::HostAccess(cl_context context, const ClFacts& facts, Way way)
    : context_(context),
      max_allocation_(facts.max_allocation),
      way_(way),
      is_cpu_(facts.is_cpu()),
      imports_dma_bufs_(facts.HasExtension("cl_arm_import_memory_dma_buf")) {
  if (facts.HasExtension("cl_arm_import_memory")) {
    import_ = reinterpret_cast<ImportFunction>(
        clGetExtensionFunctionAddressForPlatform(facts.platform, "clImportMemoryARM"));
  }
  if (import_ == nullptr && way == Way::kArmImport) way_ = Way::kNone;
}

const char* HostAccess::name() const {
  return way_ == Way::kHostPointer ? "host_pointer"
         : way_ == Way::kArmImport ? "arm_import"
                                   : "staging";
}

std::optional<ByteRange> HostAccess::RangeToImport(const HostTensor& tensor,
                                                   const TensorInfo& info) const {
  const Mapping& memory = *tensor.memory;
  if (way_ == Way::kNone || memory.size() == 0) return std::nullopt;
  const ByteRange whole = {0, memory.size()};
  if (memory.dma_buf() >= 0) {
    // What the CPU writes there leaves its caches only after the run, too late for another device.
    const bool may_import =
        way_ == Way::kArmImport ? imports_dma_bufs_ && !memory.writable() : is_cpu_;
    return may_import ? std::optional(whole) : std::nullopt;
  }
  // The daemon's own memory belongs to one run, which uses one device at a time.
  if (way_ != Way::kArmImport || !memory.is_shared()) return whole;
  // The host may not touch any part of an Arm import while a kernel uses it, so its pages must hold
  // nothing but this tensor.
  const ByteRange own = {tensor.offset, tensor.offset + info.extent().size()};
  const bool fills_pages = own.size() > 0 && own.size() == info.dense_size() &&
                           own.begin % PageSize() == 0 &&
                           (own.end % PageSize() == 0 || own.end == whole.end);
  return fills_pages ? std::optional(own) : std::nullopt;
}

std::shared_ptr<const HostAccess::Imported> HostAccess::Import(const HostTensor& tensor,
                                                               const TensorInfo& info) {
  const std::optional<ByteRange> range = RangeToImport(tensor, info);
  if (!range) return nullptr;
  const Mapping& memory = *tensor.memory;
  const Key key = {&memory, range->begin, range->end};
  auto found = imported_.find(key);
  if (found == imported_.end()) {
    Sweep();
    if (!DropOverlapping(memory, *range)) return nullptr;
    if (imported_.size() >= kMostImports)
      std::erase_if(imported_, [](const auto& entry) { return entry.second.use_count() == 1; });
    auto made = std::make_shared<Imported>(Imported{tensor.memory, range->begin});
    // A refusal is remembered too.
    if (way_ == Way::kArmImport && memory.dma_buf() >= 0) {
      const cl_import_properties_arm type[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM, 0};
      int fd = memory.dma_buf();
      made->buffer.reset(import_(context_, CL_MEM_READ_ONLY, type, &fd, memory.size(), nullptr));
    } else {
      made->buffer = Wrap(memory.data() + range->begin, range->size(), memory.writable());
    }
    found = imported_.emplace(key, std::move(made)).first;
  }
  return found->second->buffer != nullptr ? found->second : nullptr;
}

bool HostAccess::DropOverlapping(const Mapping& memory, ByteRange range) {
  const auto end = imported_.lower_bound({&memory, range.end, 0});
  for (auto at = imported_.lower_bound({&memory, 0, 0}); at != end;) {
    const bool overlaps = std::get<2>(at->first) > range.begin;
    if (overlaps && at->second.use_count() > 1) return false;
    at = overlaps ? imported_.erase(at) : std::next(at);
  }
  return true;
}

ClMem HostAccess::Wrap(std::byte* data, int64_t size, bool writable) const {
  TD_DCHECK(reinterpret_cast<uintptr_t>(data) % PageSize() == 0);
  size = RoundUp(size, PageSize());  // So that no two imports share a page.
  if (way_ == Way::kNone || size > max_allocation_) return nullptr;
  const cl_mem_flags access = writable ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY;
  const cl_import_properties_arm properties[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_HOST_ARM, 0};
  return ClMem(way_ == Way::kArmImport
                   ? import_(context_, access, properties, data, size, nullptr)
                   : clCreateBuffer(context_, access | CL_MEM_USE_HOST_PTR, size, data, nullptr));
}

// An Arm import may not be mapped: its driver maintains the caches around each kernel.
Status HostAccess::Touch(CommandQueue& queue, cl_mem buffer, ByteRange range,
                         cl_map_flags flags) const {
  if (way_ != Way::kHostPointer || range.size() == 0) return {};
  cl_int code = CL_SUCCESS;
  void* mapped = clEnqueueMapBuffer(queue.get(), buffer, CL_FALSE, flags, range.begin, range.size(),
                                    0, nullptr, queue.NewEvent(), &code);
  TD_RETURN_IF_ERROR(ClStatus("clEnqueueMapBuffer", code));
  TD_CL(clEnqueueUnmapMemObject, queue.get(), buffer, mapped, 0, nullptr, queue.NewEvent());
  return {};
}

Status HostAccess::BeforeKernels(CommandQueue& queue, cl_mem buffer, ByteRange range) const {
  return Touch(queue, buffer, range, CL_MAP_WRITE);
}

Status HostAccess::AfterKernels(CommandQueue& queue, cl_mem buffer, ByteRange range) const {
  return Touch(queue, buffer, range, CL_MAP_READ);
}

bool HostAccess::Sweep() {
  // The imports of one mapping are neighbours, and each holds it once.
  for (auto first = imported_.begin(); first != imported_.end();) {
    const auto end = imported_.upper_bound({std::get<0>(first->first), INT64_MAX, INT64_MAX});
    const bool is_unused = first->second->memory.use_count() == std::distance(first, end);
    first = is_unused ? imported_.erase(first, end) : end;
  }
  return !imported_.empty();
}

}  // namespace tensord
