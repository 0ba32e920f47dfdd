// The options of one run: its device, priority and timeout. A client sets them, the protocol
// carries them, and the daemon's scheduler acts on them. They are plain values, in one of the
// client library's public headers.
#ifndef TENSORD_CORE_RUN_OPTIONS_H_
#define TENSORD_CORE_RUN_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <string>

namespace tensord {

// The values of both enums are those of the protocol.
enum class Device : uint8_t {
  kAuto,  // Whichever will finish first. In a result: both took part.
  kCpu,
  kGpu,  // The OpenCL device, whatever its type. Never falls back to the CPU.
};

enum class Priority : uint8_t { kNormal, kRealtime, kBackground };

constexpr const char* DeviceName(Device device) {
  return device == Device::kCpu ? "cpu" : device == Device::kGpu ? "gpu" : "auto";
}

struct RunOptions {
  Device device = Device::kAuto;
  Priority priority = Priority::kNormal;
  // Counted from when the daemon receives the run. Zero is no limit.
  std::chrono::microseconds timeout{0};
  // Whether to time each layer. The run is then on the CPU, unless `device` is kGpu.
  bool profile = false;
};

// The time of one node in a profiled run. Nodes that were fused have the name of their last.
struct LayerTime {
  std::string name;
  std::string op;
  std::string kernel;
  std::chrono::nanoseconds start{0};  // From the daemon's receipt of the run.
  std::chrono::nanoseconds length{0};
};

}  // namespace tensord

#endif  // TENSORD_CORE_RUN_OPTIONS_H_
