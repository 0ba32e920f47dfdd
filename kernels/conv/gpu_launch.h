// Chooses the OpenCL kernel for a Gemm, divides the work among work-groups, and describes the
// launches. The operands must already be laid out as that kernel wants (gpu_pack.h). The OpenCL
// planners call it on the thread that plans the program; nothing here touches the device.
#ifndef TENSORD_KERNELS_CONV_GPU_LAUNCH_H_
#define TENSORD_KERNELS_CONV_GPU_LAUNCH_H_

#include <cstdint>

#include "kernels/base/gpu_plan.h"
#include "kernels/conv/gpu_gemm.h"

namespace tensord::gemm {

// The most products that a work-item sums for one output, which bounds the time of a group.
inline constexpr int64_t kMaxChunkTerms = int64_t{1} << 14;

// Each is the name of a kernel, and of its file. All but the first read packed operands.
enum class GpuMethod : uint8_t { kStrided, kDepthwise, kDirect, kTiled };

const char* MethodName(GpuMethod method);
// The best of the methods that read packed operands. It depends on the shapes and the device alone.
GpuMethod FastMethod(const Gemm& gemm, const GpuLimits& limits);

// Appends the launches to `plan`. Returns true if the sums are split along the depth (split-K). The
// partial sums then lie in scratch from byte `scratch_at`, and the plan's scratch grows to hold
// them.
bool AddLaunches(const Gemm& gemm, GpuMethod method, GpuOperand x, GpuOperand b, int64_t scratch_at,
                 const GpuLimits& limits, GpuPlan& plan);

// For the direct or depthwise kernel of another type: a launch in which each work-item makes whole
// sums, from vectors of `width` values of x. It has gemm.cl and spots.cl, and their Params. The
// caller adds its own source and parameters, and gives the kernel and the operands.
GpuLaunch WholeSumsLaunch(const Gemm& gemm, GpuMethod method, int64_t width,
                          const GpuLimits& limits);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_GPU_LAUNCH_H_
