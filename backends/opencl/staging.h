// Staging is a device buffer that only grows, and that the host can fill or read. Where memory is
// unified the host maps the bytes in use, in one direction, since a driver may copy what is mapped;
// elsewhere it works on a second buffer in pinned host memory, the twin, which the device reads at
// full speed. GpuRun uses it, on the work thread alone, for temporaries and for tensors that the
// device cannot use in place.
#ifndef TENSORD_BACKENDS_OPENCL_STAGING_H_
#define TENSORD_BACKENDS_OPENCL_STAGING_H_

#include <cstddef>
#include <cstdint>

#include "backends/opencl/api.h"
#include "backends/opencl/command_queue.h"
#include "core/status.h"

namespace tensord {

// No method waits for the queue, except Reserve.
class Staging {
 public:
  enum class Kind : uint8_t { kDeviceOnly, kMappedInput, kMappedOutput, kPinnedTwin };

  Staging(cl_context context, CommandQueue& queue, Kind kind)
      : context_(context), queue_(queue), kind_(kind) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() { Unmap(nullptr); }

  // Makes room, and loses the content. The host may then fill a buffer for inputs, and kernels may
  // use any other. `most` is the device's limit for one buffer.
  Status Reserve(int64_t bytes, int64_t most);
  int64_t capacity() const { return capacity_; }
  cl_mem buffer() const { return device_.get(); }
  std::byte* host() const { return host_; }

  // Says that the host has filled bytes [0, end), so that their transfer to the device may start.
  Status Send(int64_t end);
  // Whether Write is faster than filling host(), for large pieces. With a twin, the driver's own
  // copy is the faster.
  bool prefers_write() const { return kind_ == Kind::kPinnedTwin; }
  // Sends bytes [offset, offset + size) straight from `from`, and all before them as Send does.
  Status Write(int64_t offset, const std::byte* from, int64_t size);
  // Gives a buffer of inputs to kernels.
  Status GiveToDevice();
  // Gives one of outputs to the host, with the device's bytes [0, end), once the queue has
  // finished.
  Status GiveToHost(int64_t end);

 private:
  Status Map(cl_bool blocking, cl_map_flags flags, int64_t size);
  cl_int Unmap(cl_event* event);
  cl_mem mappable() const { return kind_ == Kind::kPinnedTwin ? twin_.get() : device_.get(); }

  cl_context context_;
  CommandQueue& queue_;
  Kind kind_;
  int64_t capacity_ = 0;
  int64_t sent_ = 0;
  ClMem device_;
  ClMem twin_;
  std::byte* host_ = nullptr;  // Null while unmapped.
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_STAGING_H_
