// Notices a GPU whose kernel module loads after the daemon has started, or whose device file
// becomes usable. OpenCL's loader and its drivers look for devices once in a process, and systemd
// resolves DeviceAllow once for each start, so only a new daemon can use it. For the main thread.
#ifndef TENSORD_SERVER_GPU_ARRIVAL_H_
#define TENSORD_SERVER_GPU_ARRIVAL_H_

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/opencl/discovery.h"

namespace tensord {

class GpuArrival {
 public:
  // Call it about once a second. Returns the path of a device file that is new, or has a new group
  // or mode, once it has stayed so since the last call: udev makes a file first, and then sets
  // those.
  std::optional<std::string> Look() {
    const std::vector<GpuNode> before = std::exchange(last_, ListGpuNodes());
    if (before != last_) return std::nullopt;
    const std::vector<GpuNode> known = std::exchange(known_, last_);
    for (const GpuNode& node : last_) {
      if (std::ranges::count(known, node) == 0) return node.path;
    }
    return std::nullopt;
  }

 private:
  std::vector<GpuNode> known_ = ListGpuNodes();
  std::vector<GpuNode> last_ = known_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_GPU_ARRIVAL_H_
