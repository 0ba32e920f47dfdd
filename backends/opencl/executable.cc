#include "backends/opencl/executable.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <optional>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/base/geometry.h"

namespace tensord {
namespace {

// The values that are taken to fill a time slice before any run has been timed: about a millisecond
// on a small GPU.
constexpr double kFirstSliceValues = 1 << 21;

// Without gaps, and with the axes in the same order in memory, so that a copy transposes nothing.
TensorInfo PackedAlike(const TensorInfo& info) {
  std::vector<int64_t> axes(info.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](int64_t axis) {
    return info.strides()[axis] == 0 ? INT64_MAX : std::abs(info.strides()[axis]);
  });
  return PackedInOrder(info, axes);
}

int64_t MaxGroupSize(const GpuDevice& device, const GpuExecutable::Launch& launch) {
  return static_cast<int64_t>(ClInfo<size_t>(clGetKernelWorkGroupInfo, launch.kernel.get(),
                                             device.facts().device, CL_KERNEL_WORK_GROUP_SIZE));
}

Status Instantiate(const GpuDevice& device, cl_program program, GpuExecutable::Launch& launch) {
  TD_ASSIGN_OR_RETURN(launch.kernel,
                      TD_CL_CREATE(ClKernel, clCreateKernel, program, launch.plan.kernel.c_str()));
  TD_ASSIGN_OR_RETURN(
      launch.params,
      TD_CL_CREATE(ClMem, clCreateBuffer, device.context(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                   launch.plan.params.size(), launch.plan.params.data()));
  if (!device.limits().has_long) launch.index_size = sizeof(cl_int);
  launch.groups_per_slice =
      kFirstSliceValues / static_cast<double>(std::max<int64_t>(launch.plan.values_per_group, 1));
  return {};
}

// Launches one work-group that has nothing to do, on a queue of its own, so that the driver
// finishes compiling the kernel now and not during a run.
Status Warm(const GpuDevice& device, const GpuLaunch& plan, cl_program program) {
  GpuExecutable::Launch launch = {.plan = plan};
  TD_RETURN_IF_ERROR(Instantiate(device, program, launch));
  if (MaxGroupSize(device, launch) < plan.group_size) return {};
  TD_ASSIGN_OR_RETURN(CommandQueue queue,
                      CommandQueue::Create(device.context(), device.facts().device));
  TD_RETURN_IF_ERROR(launch.Enqueue(queue, std::vector<GpuBinding>(plan.operands.size()), 0, 0, 1));
  return queue.Finish();
}

}  // namespace

Status GpuExecutable::Launch::Enqueue(CommandQueue& queue, std::span<const GpuBinding> bindings,
                                      int64_t first, int64_t end, int64_t members) const {
  cl_uint index = 0;
  cl_int code = CL_SUCCESS;
  const auto set = [&](size_t size, const void* value) {
    if (code == CL_SUCCESS) code = clSetKernelArg(kernel.get(), index++, size, value);
  };
  for (const GpuBinding& binding : bindings) {
    set(sizeof(cl_mem), &binding.buffer);
    set(index_size, &binding.start);
    set(index_size, &binding.pitch);
  }
  cl_mem constants = params.get();
  set(sizeof(cl_mem), &constants);
  set(plan.group_size * kLocalBytesPerItem, nullptr);
  set(index_size, &first);
  set(index_size, &end);
  TD_RETURN_IF_ERROR(ClStatus("clSetKernelArg", code));

  const int64_t groups = std::max<int64_t>(end - first, 1);
  const int64_t height = CeilDiv(groups, kGridWidth);
  const size_t local[] = {static_cast<size_t>(plan.group_size), 1, 1};
  const size_t global[] = {local[0] * CeilDiv(groups, height), static_cast<size_t>(height),
                           static_cast<size_t>(members)};
  TD_CL(clEnqueueNDRangeKernel, queue.get(), kernel.get(), 3, nullptr, global, local, 0, nullptr,
        queue.NewEvent());
  return {};
}

GpuExecutable::GpuExecutable(const GpuDevice& device, const LoweredGraph& graph) : graph_(graph) {
  for (int i = 0; i < std::ssize(graph.values); ++i) {
    const TensorInfo& host = graph.values[i];
    // A value keeps the host's strides, or is packed. An input that will be copied anyway is copied
    // with its gaps, as one block, unless they are most of it.
    const bool worth_keeping = device.zero_copy() || host.extent().size() == host.dense_size() ||
                               graph.constant(i) != nullptr ||
                               (graph.is_input(i) && host.extent().size() / 2 <= host.dense_size());
    values_.push_back(worth_keeping && HasAlignedStrides(host) ? host : PackedAlike(host));
  }
}

// Makes the nodes ready, one at a time.
class GpuExecutable::Builder {
 public:
  Builder(GpuDevice& device, GpuExecutable& prepared, bool may_take_long, const Weights& payer,
          const std::function<void()>& progress)
      : device_(device),
        prepared_(prepared),
        graph_(prepared.graph_),
        may_take_long_(may_take_long),
        payer_(payer),
        progress_(progress) {}

  // Prepares one node, and returns its scratch bytes; or nothing, if a program needs building and
  // `may_take_long_` is false.
  StatusOr<std::optional<int64_t>> Add(int index, GpuLimits limits) {
    const Node& node = graph_.nodes[index];
    TD_ASSIGN_OR_RETURN(GpuPlan plan, PlanForGpu(graph_, node, prepared_.values_, limits));
    std::vector<Launch> launches;
    for (GpuLaunch& planned : plan.launches) {
      if (planned.groups == 0) continue;
      Launch& launch = launches.emplace_back(Launch{.plan = std::move(planned), .node = index});
      TD_ASSIGN_OR_RETURN(cl_program program, ProgramOf(launch.plan));
      if (program == nullptr) return std::optional<int64_t>();
      TD_RETURN_IF_ERROR(Instantiate(device_, program, launch));
      // A kernel that needs many registers may allow smaller groups than the device does.
      if (const int64_t most = std::max<int64_t>(MaxGroupSize(device_, launch), 1);
          most < launch.plan.group_size) {
        limits.max_group_size = static_cast<int64_t>(std::bit_floor<uint64_t>(most));
        limits.tuned_group_size = std::min(limits.tuned_group_size, limits.max_group_size);
        return Add(index, limits);
      }
      TD_RETURN_IF_ERROR(FindOperands(node, plan, launch));
      if (progress_) progress_();
    }
    prepared_.kernels_.push_back(plan.kernel);
    std::ranges::move(launches, std::back_inserter(prepared_.launches_));
    return std::optional(plan.scratch_bytes);
  }

 private:
  StatusOr<cl_program> ProgramOf(GpuLaunch& plan) {
    // A driver may compile anew for each group size, so that is part of a program's cache key.
    absl::StrAppendFormat(&plan.program.options, " -DGROUP_SIZE=%d", plan.group_size);
    cl_program program = device_.programs().Find(plan.program);
    if (program != nullptr || !may_take_long_) return program;
    return device_.programs().Get(plan.program, std::bind_front(Warm, std::cref(device_), plan));
  }

  Status FindOperands(const Node& node, const GpuPlan& plan, Launch& launch) {
    using enum GpuOperand::Kind;
    for (const auto [kind, index] : launch.plan.operands) {
      GpuConstantPtr& constant = launch.constants.emplace_back();
      if (kind == kPacked) {
        TD_ASSIGN_OR_RETURN(constant, device_.constants().Get(plan.packed[index], payer_));
      } else if (kind != kScratch) {
        const int value = kind == kInput ? node.inputs[index] : node.outputs[index];
        if (value < graph_.num_inputs + graph_.num_outputs) launch.uses_tensors = true;
        if (value < graph_.first_constant()) continue;
        const ConstantPtr& bytes = graph_.constants[value - graph_.first_constant()];
        TD_ASSIGN_OR_RETURN(constant, device_.constants().Get(bytes, payer_));
      }
    }
    return {};
  }

  GpuDevice& device_;
  GpuExecutable& prepared_;
  const LoweredGraph& graph_;
  const bool may_take_long_;
  const Weights& payer_;
  const std::function<void()>& progress_;
};

StatusOr<std::unique_ptr<GpuExecutable>> GpuExecutable::Prepare(
    GpuDevice& device, const LoweredGraph& graph, const GpuLimits& limits, bool may_take_long,
    const Weights& payer, const std::function<void()>& progress) {
  if (!may_take_long && !graph.constants.empty()) return std::unique_ptr<GpuExecutable>();
  std::unique_ptr<GpuExecutable> prepared(new GpuExecutable(device, graph));
  Builder builder(device, *prepared, may_take_long, payer, progress);
  std::vector<int64_t> scratch_bytes;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    TD_ASSIGN_OR_RETURN(const std::optional<int64_t> scratch, builder.Add(i, limits));
    if (!scratch) return std::unique_ptr<GpuExecutable>();
    scratch_bytes.push_back(*scratch);
  }
  prepared->layout_ = MemoryPlan(graph, scratch_bytes);
  return prepared;
}

}  // namespace tensord
