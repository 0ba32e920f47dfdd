// Tells, from the kernel's drivers and the installed Mesa, why this machine's GPU has no OpenCL
// device. `tensorctl doctor` calls it, for a local daemon.
#ifndef TENSORD_TOOLS_TENSORCTL_GPU_ADVICE_H_
#define TENSORD_TOOLS_TENSORCTL_GPU_ADVICE_H_

#include <optional>
#include <string>

namespace tensord {

struct GpuAdvice {
  std::string cause;
  std::string remedy;  // Empty if there is none.
};

// Nothing if the machine has no GPU of a known kind, or has what that needs.
std::optional<GpuAdvice> AdviseOnGpu();

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_GPU_ADVICE_H_
