#include <cstring>

#include "backends/opencl/executable.h"
#include "contenders.h"

namespace tensord {
namespace {

void Check(cl_int code) { ClStatus("an OpenCL call", code).OrThrow(); }

GpuDevice& TheDevice() {
  static GpuDevice* const kDevice = [] {
    std::vector<PassedOver> passed;
    return GpuDevice::Open({}, passed).value().release();
  }();
  return *kDevice;
}

std::shared_ptr<_cl_mem> NewBuffer(int64_t size, cl_mem_flags flags = 0, void* content = nullptr) {
  return TD_CL_CREATE(ClMem, clCreateBuffer, TheDevice().context(), CL_MEM_READ_WRITE | flags,
                      std::max<int64_t>(size, 1), content)
      .value();
}

Contender Resident(const BenchCase& bench) {
  GpuDevice& device = TheDevice();
  const std::shared_ptr<GpuExecutable> plan =
      GpuExecutable::Prepare(device, bench.lowered, device.limits(), true).value();
  const std::vector buffers = {
      NewBuffer(bench.lowered.values[0].total_size(), CL_MEM_COPY_HOST_PTR, bench.input()),
      NewBuffer(bench.lowered.values[1].total_size()), NewBuffer(plan->layout().size)};
  return [=, queue = &device.queue()] {
    for (const GpuExecutable::Launch& launch : plan->launches()) {
      std::vector<GpuBinding> bindings;
      for (const GpuOperand& operand : launch.plan.operands)
        bindings.push_back({buffers[static_cast<int>(operand.kind)].get()});
      launch.Enqueue(*queue, bindings, 0, launch.plan.groups, 1).OrThrow();
    }
    queue->Finish().OrThrow();
  };
}

}  // namespace

Contender OnGpu(const BenchCase& bench, const std::string& what) {
  if (what == "resident") return Resident(bench);
  cl_command_queue queue = TheDevice().queue().get();
  const int64_t size = bench.lowered.values[0].total_size();
  const std::shared_ptr<_cl_mem> target = NewBuffer(size);
  if (what == "device_copy") {
    return [=, source = NewBuffer(size, CL_MEM_COPY_HOST_PTR, bench.input())] {
      Check(
          clEnqueueCopyBuffer(queue, source.get(), target.get(), 0, 0, size, 0, nullptr, nullptr));
      Check(clFinish(queue));
    };
  }
  if (what == "write") {
    return [=, &bench] {
      Check(clEnqueueWriteBuffer(queue, target.get(), CL_TRUE, 0, size, bench.input(), 0, nullptr,
                                 nullptr));
    };
  }
  const std::shared_ptr<_cl_mem> pinned = NewBuffer(size, CL_MEM_ALLOC_HOST_PTR);
  auto* host = static_cast<std::byte*>(clEnqueueMapBuffer(
      queue, pinned.get(), CL_TRUE, CL_MAP_WRITE, 0, size, 0, nullptr, nullptr, nullptr));
  return [=, &bench, keep = pinned] {
    constexpr int64_t kPiece = int64_t{4} << 20;
    for (int64_t at = 0; at < size; at += kPiece) {
      const int64_t bytes = std::min(kPiece, size - at);
      std::memcpy(host + at, bench.input() + at, bytes);
      Check(clEnqueueWriteBuffer(queue, target.get(), CL_FALSE, at, bytes, host + at, 0, nullptr,
                                 nullptr));
      Check(clFlush(queue));
    }
    Check(clFinish(queue));
  };
}

}  // namespace tensord
