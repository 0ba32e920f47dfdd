// OutputGate records who may be writing a run's outputs: nobody, the device or the host. GpuRun
// asks it before each write, on the work thread. When a driver hangs, the scheduler abandons the
// run from another thread, and learns whether the device may still write to the client's memory. It
// is thread-safe.
#ifndef TENSORD_BACKENDS_OPENCL_OUTPUT_GATE_H_
#define TENSORD_BACKENDS_OPENCL_OUTPUT_GATE_H_

#include <atomic>
#include <cstdint>
#include <thread>

namespace tensord {

class OutputGate {
 public:
  enum class Writer : uint8_t { kNobody, kDevice, kHost };

  // For the work thread: records that `writer` is about to write. Returns false once the run has
  // been abandoned; nothing may be written then.
  bool Admit(Writer writer) {
    for (auto state = state_.load(); state != kAbandoned;) {
      if (!state_.compare_exchange_weak(state, static_cast<uint8_t>(writer))) continue;
      if (writer != Writer::kNobody) touched_ = true;
      return true;
    }
    return false;
  }

  // Shuts the gate for good. Returns whether the device may go on writing.
  bool Abandon() {
    while (true) {
      uint8_t state = state_;
      // This waits while the host is writing. That lasts one time slice at most, during which the
      // host never waits for the driver.
      if (state != static_cast<uint8_t>(Writer::kHost) &&
          state_.compare_exchange_weak(state, kAbandoned)) {
        return state == static_cast<uint8_t>(Writer::kDevice);
      }
      std::this_thread::yield();
    }
  }

  // Whether anybody was ever admitted.
  bool touched() const { return touched_; }

 private:
  static constexpr uint8_t kAbandoned = 3;

  std::atomic<uint8_t> state_ = 0;
  std::atomic<bool> touched_ = false;
};

}  // namespace tensord

#endif  // TENSORD_BACKENDS_OPENCL_OUTPUT_GATE_H_
