// GpuRun runs one GpuExecutable for a batch of requests, called its members: it binds their
// tensors, uploads the inputs, launches the kernels and downloads the outputs. It works in time
// slices, so that other work can go between them; a small batch is one slice, with one submission
// of its kernels and one wait for them. GpuFlight (server/executors) drives it, on the work thread
// alone.
#ifndef TENSORD_BACKENDS_OPENCL_RUN_H_
#define TENSORD_BACKENDS_OPENCL_RUN_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/opencl/device.h"
#include "backends/opencl/executable.h"
#include "backends/opencl/output_gate.h"
#include "core/status.h"
#include "core/window.h"

namespace tensord {

class GpuRun {
 public:
  // A member's inputs, then its outputs. They must outlive the run.
  using Member = std::span<const HostTensor>;

  GpuRun(GpuDevice& device, GpuExecutable& graph, std::vector<Member> members,
         OutputGate* gate = nullptr);
  GpuRun(const GpuRun&) = delete;
  GpuRun& operator=(const GpuRun&) = delete;
  ~GpuRun();

  // Works for about `slice`, and returns whether all is done. When it returns, even with an error,
  // the device is not using the members' memory.
  StatusOr<bool> Advance(std::chrono::nanoseconds slice);

  // About how much device memory a member needs.
  static int64_t DeviceBytes(GpuDevice& device, const GpuExecutable& graph, Member member);

 private:
  using Clock = std::chrono::steady_clock;
  enum class Phase : uint8_t { kBind, kUpload, kLaunch, kDownload };

  // A copy between a member's tensor and its place in a staging buffer.
  struct Copy {
    Window window;  // From operand 0 to operand 1.
    int64_t size;
    std::byte* host;
    int64_t staged_at;
    bool is_span = false;  // One contiguous range of bytes.
  };

  StatusOr<bool> Work(std::chrono::nanoseconds slice);
  Status Admit(OutputGate::Writer writer) const;
  Status Bind();
  StatusOr<bool> Upload(Clock::time_point until);
  // Enqueues as many work-groups as should fill the fraction `room` of a slice. Returns whether all
  // the launches have been enqueued.
  StatusOr<bool> Launch(std::chrono::nanoseconds slice, double room);
  StatusOr<bool> Download(Clock::time_point until);
  Status Enqueue(const GpuExecutable::Launch& launch, int64_t end);
  Status Synchronize(bool inputs);

  GpuDevice& device_;
  GpuExecutable& graph_;
  const std::vector<Member> members_;
  OutputGate* const gate_;
  const int tensors_;  // In each member.
  std::unique_ptr<GpuFrame> frame_;
  std::vector<GpuBinding> bindings_;  // For each tensor of each member.
  std::vector<std::shared_ptr<const HostAccess::Imported>> imports_;
  std::vector<Copy> uploads_;
  std::vector<Copy> downloads_;
  int64_t input_bytes_ = 0;
  int64_t output_bytes_ = 0;
  bool gathered_ = false;         // All members go in one launch, even if it uses their tensors.
  bool writes_in_place_ = false;  // Kernels write an output in its own memory.

  // Progress: which copy or launch, and which of its pieces or groups.
  Phase phase_ = Phase::kBind;
  size_t item_ = 0;
  int64_t part_ = 0;
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_RUN_H_
