#include "kernels/opencl/sequence.h"

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace tensord {
namespace {

// What a slice starts at, before any run has been timed: about a millisecond on a small GPU.
constexpr int64_t kFirstSliceValues = int64_t{1} << 21;

bool HasAlignedStrides(const TensorInfo& info) {
  const int size = SizeOf(info.dtype());
  return std::ranges::all_of(info.strides(), [size](int64_t stride) { return stride % size == 0; });
}

int64_t MaxGroupSize(const GpuDevice& device, const GpuSequence::Launch& launch) {
  return static_cast<int64_t>(ClInfo<size_t>(clGetKernelWorkGroupInfo, launch.kernel.get(),
                                             device.facts().device, CL_KERNEL_WORK_GROUP_SIZE));
}

Status Instantiate(const GpuDevice& device, cl_program program, GpuSequence::Launch& launch) {
  TD_ASSIGN_OR_RETURN(launch.kernel,
                      TD_CL_CREATE(ClKernel, clCreateKernel, program, launch.plan.kernel.c_str()));
  TD_ASSIGN_OR_RETURN(
      launch.params,
      TD_CL_CREATE(ClMem, clCreateBuffer, device.context(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                   launch.plan.params.size(), launch.plan.params.data()));
  launch.groups_per_slice = CeilDiv(kFirstSliceValues, launch.plan.values_per_group);
  return {};
}

// Launches a group that has nothing to do, on a queue of its own.
Status Warm(const GpuDevice& device, const GpuLaunch& plan, cl_program program) {
  GpuSequence::Launch launch = {.plan = plan};
  TD_RETURN_IF_ERROR(Instantiate(device, program, launch));
  if (MaxGroupSize(device, launch) < plan.group_size) return {};
  TD_ASSIGN_OR_RETURN(
      const ClQueue queue,
      TD_CL_CREATE(ClQueue, clCreateCommandQueue, device.context(), device.facts().device, 0));
  TD_RETURN_IF_ERROR(
      launch.Enqueue(queue.get(), std::vector<GpuBinding>(plan.operands.size()), 0, 0, 1));
  return ClStatus("clFinish", clFinish(queue.get()));
}

}  // namespace

Status GpuSequence::Launch::Enqueue(cl_command_queue queue, std::span<const GpuBinding> bindings,
                                    int64_t first, int64_t end, int64_t members) const {
  cl_uint index = 0;
  cl_int code = CL_SUCCESS;
  const auto set = [&](size_t size, const void* value) {
    if (code == CL_SUCCESS) code = clSetKernelArg(kernel.get(), index++, size, value);
  };
  for (const GpuBinding& binding : bindings) {
    set(sizeof(cl_mem), &binding.buffer);
    set(sizeof(cl_long), &binding.start);
    set(sizeof(cl_long), &binding.pitch);
  }
  cl_mem constants = params.get();
  set(sizeof(cl_mem), &constants);
  set(plan.group_size * kLocalBytesPerItem, nullptr);
  set(sizeof(cl_long), &first);
  set(sizeof(cl_long), &end);
  TD_RETURN_IF_ERROR(ClStatus("clSetKernelArg", code));

  const int64_t groups = std::max<int64_t>(end - first, 1);
  const int64_t height = CeilDiv(groups, kGridWidth);
  const size_t local[] = {static_cast<size_t>(plan.group_size), 1, 1};
  const size_t global[] = {local[0] * CeilDiv(groups, height), static_cast<size_t>(height),
                           static_cast<size_t>(members)};
  TD_CL(clEnqueueNDRangeKernel, queue, kernel.get(), 3, nullptr, global, local, 0, nullptr,
        nullptr);
  return {};
}

GpuSequence::GpuSequence(const GpuDevice& device, const Sequence& sequence) : sequence_(sequence) {
  for (int i = 0; i < std::ssize(sequence.values); ++i) {
    const TensorInfo& host = sequence.values[i];
    // An input that will be copied anyway takes its gaps along, unless they are most of it.
    const bool worth_keeping =
        device.zero_copy() || host.extent().size() == host.dense_size() ||
        sequence.constant(i) != nullptr ||
        (sequence.is_input(i) && host.extent().size() / 2 <= host.dense_size());
    values_.push_back(worth_keeping && HasAlignedStrides(host) ? host : host.Packed());
  }
}

Status GpuSequence::CheckSupported(const Sequence& sequence, const Step& step) {
  return step.op->plan_gpu(StepCall(sequence, step, sequence.values).call(), GpuLimits())
      .status()
      .In(step.op->description.name);
}

StatusOr<std::unique_ptr<GpuSequence>> GpuSequence::Prepare(GpuDevice& device,
                                                            const Sequence& sequence,
                                                            GpuLimits limits, bool may_compile) {
  std::unique_ptr<GpuSequence> prepared(new GpuSequence(device, sequence));
  std::vector<int64_t> scratch_bytes;
  for (int i = 0; i < std::ssize(sequence.steps); ++i) {
    const Step& step = sequence.steps[i];
    StatusOr<GpuPlan> plan =
        step.op->plan_gpu(StepCall(sequence, step, prepared->values_).call(), limits);
    if (!plan.ok()) return plan.status().In(step.op->description.name);
    prepared->kernels_.push_back(plan->kernel);
    scratch_bytes.push_back(plan->scratch_bytes);

    for (GpuLaunch& planned : plan->launches) {
      if (planned.groups == 0) continue;
      Launch launch = {.plan = std::move(planned), .step = i};
      // A driver may compile anew for each group size, so that is part of a program's name.
      absl::StrAppendFormat(&launch.plan.program.options, " -DGROUP_SIZE=%d",
                            launch.plan.group_size);
      cl_program program = device.programs().Find(launch.plan.program);
      if (program == nullptr) {
        if (!may_compile) return std::unique_ptr<GpuSequence>();
        TD_ASSIGN_OR_RETURN(
            program, device.programs().Get(launch.plan.program,
                                           std::bind_front(Warm, std::cref(device), launch.plan)));
      }
      TD_RETURN_IF_ERROR(Instantiate(device, program, launch));
      // A kernel that needs many registers may allow smaller groups than the device does.
      if (const int64_t most = std::max<int64_t>(MaxGroupSize(device, launch), 1);
          most < launch.plan.group_size) {
        limits.max_group_size = static_cast<int64_t>(std::bit_floor<uint64_t>(most));
        limits.tuned_group_size = std::min(limits.tuned_group_size, limits.max_group_size);
        return Prepare(device, sequence, limits, may_compile);
      }
      for (const auto [kind, index] : launch.plan.operands) {
        const Constant* constant =
            kind == GpuOperand::Kind::kInput ? sequence.constant(step.inputs[index]) : nullptr;
        launch.constants.emplace_back();
        if (constant == nullptr) continue;
        TD_ASSIGN_OR_RETURN(ClMem copy, TD_CL_CREATE(ClMem, clCreateBuffer, device.context(),
                                                     CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                                     constant->size() + kSlackBytes,
                                                     const_cast<std::byte*>(constant->data())));
        launch.constants.back() = std::make_shared<const ClMem>(std::move(copy));
      }
      prepared->launches_.push_back(std::move(launch));
    }
  }
  prepared->layout_ = WorkLayout(sequence, scratch_bytes);
  return prepared;
}

}  // namespace tensord
