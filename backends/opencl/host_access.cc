#include "backends/opencl/host_access.h"

#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "core/errors.h"

namespace tensord {

HostAccess::HostAccess(cl_context context, const ClFacts& facts, Way way)
    : context_(context), max_allocation_(facts.max_allocation), way_(way) {
  if (way != Way::kArmImport) return;
  import_ = reinterpret_cast<ImportFunction>(
      clGetExtensionFunctionAddressForPlatform(facts.platform, "clImportMemoryARM"));
  if (import_ == nullptr) way_ = Way::kNone;
}

const char* HostAccess::name() const {
  return way_ == Way::kHostPointer ? "host_pointer"
         : way_ == Way::kArmImport ? "arm_import"
                                   : "staging";
}

cl_mem HostAccess::Import(const std::shared_ptr<const Mapping>& memory) {
  if (way_ == Way::kNone || memory->size() == 0) return nullptr;
  if (const auto found = imported_.find(memory.get()); found != imported_.end())
    return found->second.buffer.get();
  Sweep();
  // A refusal is remembered too.
  ClMem buffer = Wrap(memory->data(), memory->size(), memory->writable());
  return imported_.emplace(memory.get(), Imported{memory, std::move(buffer)})
      .first->second.buffer.get();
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
  std::erase_if(imported_, [](const auto& entry) { return entry.second.memory.use_count() == 1; });
  return !imported_.empty();
}

}  // namespace tensord
