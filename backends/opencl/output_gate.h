#ifndef TENSORD_BACKENDS_OPENCL_OUTPUT_GATE_H_
#define TENSORD_BACKENDS_OPENCL_OUTPUT_GATE_H_

#include <atomic>
#include <cstdint>
#include <thread>

namespace tensord {

// Says who may be writing a run's outputs, so that another thread can give up on a driver that does
// not return, and know what it has left behind. Thread-safe.
class OutputGate {
 public:
  enum class Writer : uint8_t { kNobody, kDevice, kHost };

  // For the running thread. False once the run has been abandoned: it must then write nothing.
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
      // The host writes for one slice at a time, and never waits for the driver meanwhile.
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
