#include "backends/opencl/staging.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"

namespace tensord {

Status Staging::Reserve(int64_t bytes, int64_t most) {
  sent_ = 0;
  if (bytes > most) {
    return Error(StatusCode::kResourceExhausted,
                 "the run needs an OpenCL buffer of %d bytes; the device allows %d", bytes, most);
  }
  const bool is_mapped = kind_ == Kind::kMappedInput || kind_ == Kind::kMappedOutput;
  if (is_mapped && host_ != nullptr)
    TD_RETURN_IF_ERROR(ClStatus("clEnqueueUnmapMemObject", Unmap(queue_.NewEvent())));
  if (bytes > capacity_) {
    Unmap(nullptr);
    device_.reset();
    twin_.reset();
    capacity_ = 0;
    constexpr int64_t kLeast = int64_t{64} << 10;
    const int64_t size = std::min(most, std::max(kLeast, bytes + bytes / 8));
    constexpr cl_mem_flags kMappable = CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR;
    TD_ASSIGN_OR_RETURN(device_,
                        TD_CL_CREATE(ClMem, clCreateBuffer, context_,
                                     is_mapped ? kMappable : CL_MEM_READ_WRITE, size, nullptr));
    if (kind_ == Kind::kPinnedTwin) {
      TD_ASSIGN_OR_RETURN(twin_,
                          TD_CL_CREATE(ClMem, clCreateBuffer, context_, kMappable, size, nullptr));
    }
    capacity_ = size;
  }
  if (kind_ == Kind::kMappedInput) return Map(CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, bytes);
  // A twin is never given to a kernel, so it stays mapped.
  return kind_ == Kind::kPinnedTwin ? Map(CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, capacity_)
                                    : Status();
}

Status Staging::Map(cl_bool blocking, cl_map_flags flags, int64_t size) {
  if (host_ != nullptr || size == 0) return {};
  cl_int code = CL_SUCCESS;
  host_ = static_cast<std::byte*>(clEnqueueMapBuffer(queue_.get(), mappable(), blocking, flags, 0,
                                                     size, 0, nullptr, queue_.NewEvent(), &code));
  TD_RETURN_IF_ERROR(ClStatus("clEnqueueMapBuffer", code));
  return blocking == CL_TRUE ? queue_.Finish() : Status();
}

cl_int Staging::Unmap(cl_event* event) {
  if (host_ == nullptr) return CL_SUCCESS;
  return clEnqueueUnmapMemObject(queue_.get(), mappable(), std::exchange(host_, nullptr), 0,
                                 nullptr, event);
}

Status Staging::Send(int64_t end) {
  if (kind_ != Kind::kPinnedTwin || end <= sent_) return {};
  const int64_t begin = std::exchange(sent_, end);
  TD_CL(clEnqueueWriteBuffer, queue_.get(), buffer(), CL_FALSE, begin, end - begin, host_ + begin,
        0, nullptr, queue_.NewEvent());
  return {};
}

Status Staging::Write(int64_t offset, const std::byte* from, int64_t size) {
  TD_RETURN_IF_ERROR(Send(offset));
  sent_ = offset + size;
  TD_CL(clEnqueueWriteBuffer, queue_.get(), buffer(), CL_FALSE, offset, size, from, 0, nullptr,
        queue_.NewEvent());
  return {};
}

Status Staging::GiveToDevice() {
  if (kind_ != Kind::kMappedInput || host_ == nullptr) return {};
  return ClStatus("clEnqueueUnmapMemObject", Unmap(queue_.NewEvent()));
}

Status Staging::GiveToHost(int64_t end) {
  if (kind_ == Kind::kPinnedTwin && end > 0) {
    TD_CL(clEnqueueReadBuffer, queue_.get(), buffer(), CL_FALSE, 0, end, host_, 0, nullptr,
          queue_.NewEvent());
  }
  return Map(CL_FALSE, CL_MAP_READ, end);
}

}  // namespace tensord
