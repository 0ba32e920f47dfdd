// Helpers for the end-to-end tests of a daemon with an OpenCL device, and a fixture that injects
// driver faults. opencl_test.cc and opencl_fault_test.cc use them, on the test's own thread.
#ifndef TENSORD_TESTS_E2E_OPENCL_H_
#define TENSORD_TESTS_E2E_OPENCL_H_

#include <optional>

#include "client/rpc.h"
#include "core/files.h"
#include "daemon.h"

namespace tensord {

inline constexpr RunOptions kOnGpu = {.device = Device::kGpu};

inline v1::InfoReply::OpenCl OpenClOf(const Daemon& daemon) {
  const internal::Rpc rpc({.socket = daemon.socket()});
  v1::InfoReply::OpenCl opencl;
  Eventually([&] { return (opencl = rpc.Info().value().opencl()).state() != "starting"; });
  return opencl;
}

inline Status HasDevice(const Daemon& daemon) {
  const v1::InfoReply::OpenCl opencl = OpenClOf(daemon);
  return opencl.state() == "ready" ? Status()
                                   : Status(StatusCode::kUnavailable, opencl.ShortDebugString());
}

// Floors a padded tensor in place, then sums it.
inline void ExpectRightOnGpu(const Client& client) {
  TensorInfo padded = Dense(DType::kF32, {2, 50});
  padded.AutoPad().OrThrow();
  const Tensor x = Filled(client, padded, std::vector<double>(100, 2.5));
  const RunResult result = client.Operator("floor").Run({x}, {x}, kOnGpu).value();
  EXPECT_EQ(result.device, Device::kGpu);
  EXPECT_EQ(result.kernel, "opencl/floor_f32");
  EXPECT_EQ(ValuesOf(client.Run("sum", {x}, {{"axis", 1}}, kOnGpu).value().output()),
            (std::vector<double>{100, 100}));
}

// A daemon whose OpenCL calls pass through libopencl_layer.so on their way to PoCL. That layer
// imitates other drivers, as `modes` says, and injects the fault that Suffer names.
class OpenClLayerTest : public testing::Test {
 protected:
  Status Start(const std::string& modes, Strings flags = {}) {
    flags.insert(flags.end(), {"--threads", "1", "--opencl-device", "Portable Computing Language"});
    daemon_.emplace(
        flags, Strings{"OPENCL_LAYERS=" + BesideTests("libopencl_layer.so"),
                       "TENSORD_TEST_LAYER=" + modes, "TENSORD_TEST_FAULT=" + switches_ / "fault"});
    return HasDevice(*daemon_);
  }
  void Suffer(const std::string& fault) const { WriteFile(switches_ / "fault", {fault}).OrThrow(); }

  TempDir switches_;
  std::optional<Daemon> daemon_;
};

}  // namespace tensord

#endif  // TENSORD_TESTS_E2E_OPENCL_H_
