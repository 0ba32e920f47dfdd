// A Detector answers the requests of one connection from Frigate: it loads the model that the
// connection uploads, and runs it on that connection's frames. Each is a client of the daemon in
// its own right. The endpoint calls it on the connection's thread, and a call may block for long.
#ifndef TENSORD_TOOLS_FRIGATE_DETECTOR_H_
#define TENSORD_TOOLS_FRIGATE_DETECTOR_H_

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "client/model.h"

namespace tensord::frigate {

struct DetectorOptions {
  std::string target;
  Precision precision = Precision::kF32;
  Priority priority = Priority::kNormal;
  std::chrono::milliseconds request_timeout{200};  // After which Frigate has given up on a frame.
};

class Detector {
 public:
  explicit Detector(DetectorOptions options) : options_(std::move(options)) {}

  // `parts` are those of a request, which came at `received`. Returns the reply, if there is to be
  // one.
  std::optional<std::string> Answer(std::span<const std::string_view> parts,
                                    std::chrono::steady_clock::time_point received);

 private:
  struct Frame {
    TensorInfo info;
    std::string model_type;
    std::string_view bytes;
  };

  StatusOr<std::optional<std::string>> Dispatch(std::span<const std::string_view> parts,
                                                std::chrono::steady_clock::time_point received);
  Status Load(std::string_view file);
  Status Allocate(const TensorInfo& image);
  StatusOr<std::string> Detect(const Frame& frame);

  const DetectorOptions options_;
  std::string name_;  // Quoted.
  std::optional<Client> client_;
  std::optional<Model> model_;
  Tensors inputs_;
};

// Counts a request as failed, and returns the reply that says why. Any thread may call it.
std::string Refuse(const Status& status);

// If a request has failed or been late since the last call, writes its cause and the totals so far
// to standard error, and returns true.
bool ReportMisses();

}  // namespace tensord::frigate

#endif  // TENSORD_TOOLS_FRIGATE_DETECTOR_H_
