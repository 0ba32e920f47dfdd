#include "tools/frigate/detector.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <thread>

#include "core/errors.h"
#include "core/mutex.h"
#include "core/text.h"
#include "tools/frigate/model_types.h"
#include "tools/tensorctl/numbers.h"

namespace tensord::frigate {
namespace {

using Clock = std::chrono::steady_clock;
using nlohmann::json;

constexpr size_t kMostHeaderBytes = 4096;
// Frigate waits 30 s for a model to load, and does not ask again if that fails.
constexpr auto kMostWaitForDaemon = std::chrono::seconds(20);
// A run goes on well past Frigate's timeout, so that a first one that is slow leaves its plan.
constexpr auto kLongestRun = std::chrono::seconds(10);

// What has been answered late or not at all, on all connections.
struct Misses {
  Mutex mutex;
  int64_t frames = 0;
  int64_t late = 0;
  int64_t failed = 0;
  std::string latest;  // The cause of the last miss, until it is reported.
};

Misses& AllMisses() {
  static auto& misses = *new Misses;
  return misses;
}

void Count(int64_t Misses::*counter, const std::string& cause = "") {
  Misses& misses = AllMisses();
  const MutexLock lock(misses.mutex);
  ++(misses.*counter);
  if (!cause.empty()) misses.latest = cause;
}

std::string TextAt(const json& header, const char* key) {
  const auto found = header.find(key);
  return found != header.end() && found->is_string() ? found->get<std::string>() : "";
}

StatusOr<TensorInfo> InfoOf(const json& header, size_t bytes) {
  constexpr std::pair<std::string_view, DType> kTypes[] = {{"uint8", DType::kU8},
                                                           {"int8", DType::kI8},
                                                           {"float16", DType::kF16},
                                                           {"float32", DType::kF32}};
  const std::string name = TextAt(header, "dtype");
  const auto* type = std::ranges::find_if(kTypes, [&](auto row) { return row.first == name; });
  if (type == std::end(kTypes)) return InvalidArgument("the dtype %s is unknown", Quoted(name));
  const auto extents = header.find("shape");
  const auto is_extent = [&](const json& x) {
    return x.is_number_unsigned() && x > 0 && x <= bytes;
  };
  if (extents == header.end() || !extents->is_array() ||
      !std::all_of(extents->begin(), extents->end(), is_extent))
    return InvalidArgument("the shape must be a list of extents that fit the frame's %d bytes",
                           bytes);
  TD_ASSIGN_OR_RETURN(TensorInfo info, TensorInfo::Dense(type->second, extents->get<Shape>()));
  if (std::cmp_equal(info.dense_size(), bytes)) return info;
  return InvalidArgument("the frame is %s, but has %d bytes", info.ToString(), bytes);
}

// In each of Frigate's layouts the height comes before the width, and other extents are small.
StatusOr<ImageSize> SizeOf(const TensorInfo& image) {
  Shape sides = image.shape();
  std::erase_if(sides, [](int64_t extent) { return extent <= 4; });
  if (sides.size() == 2) return ImageSize{sides[0], sides[1]};
  return InvalidArgument("the frame is %s, which is not one image", image.ToString());
}

}  // namespace

// Frigate logs a reply that does not have the size of detections, and takes it as none.
std::string Refuse(const Status& status) {
  Count(&Misses::failed, status.message());
  std::string reply = R"({"model_saved": false, "model_loaded": false, "error": )" +
                      JsonString(status.message()) + "}";
  return reply.size() == sizeof(Detections) ? reply + " " : reply;
}

std::optional<std::string> Detector::Answer(std::span<const std::string_view> parts,
                                            Clock::time_point received) {
  StatusOr<std::optional<std::string>> reply = Dispatch(parts, received);
  if (reply.ok()) return *std::move(reply);
  return Refuse(name_.empty() ? reply.status() : reply.status().In(name_));
}

StatusOr<std::optional<std::string>> Detector::Dispatch(std::span<const std::string_view> parts,
                                                        Clock::time_point received) {
  using Reply = std::optional<std::string>;
  const json header = parts.empty() || parts[0].size() > kMostHeaderBytes
                          ? json()
                          : json::parse(parts[0], nullptr, false);
  if (!header.is_object())
    return InvalidArgument("a request must start with a JSON object of at most %d bytes",
                           kMostHeaderBytes);
  // A name does not tell which file a camera has, so each connection uploads its own.
  if (header.contains("model_request"))
    return Reply(R"({"model_available": false, "model_loaded": false})");
  if (parts.size() != 2)
    return InvalidArgument("a model or a frame must be a header and one more part");
  if (header.contains("model_data")) {
    name_ = Quoted(TextAt(header, "model_name"));
    TD_RETURN_IF_ERROR(Load(parts[1]));
    return Reply(R"({"model_saved": true, "model_loaded": true})");
  }

  Count(&Misses::frames);
  TD_ASSIGN_OR_RETURN(const TensorInfo info, InfoOf(header, parts[1].size()));
  if (!model_) {
    // This program has restarted, or the daemon was away at the upload. Only a timeout makes
    // Frigate upload its model again.
    Count(&Misses::failed, "a frame came before a model, and got no reply");
    return Reply();
  }
  TD_ASSIGN_OR_RETURN(std::string rows, Detect({info, TextAt(header, "model_type"), parts[1]}));
  const auto taken = std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - received);
  if (taken > options_.request_timeout)
    Count(&Misses::late, absl::StrFormat("%s: a frame took %d ms", name_, taken.count()));
  return Reply(std::move(rows));
}

Status Detector::Load(std::string_view file) {
  model_.reset();
  inputs_.clear();
  for (const auto until = Clock::now() + kMostWaitForDaemon; !client_;) {
    const StatusOr<Client> client = Client::Connect(options_.target);
    if (client.ok()) {
      client_ = *client;
    } else if (client.status().code() == StatusCode::kUnavailable && Clock::now() < until) {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    } else {
      return client.status();
    }
  }
  TD_ASSIGN_OR_RETURN(model_, Model::Parse(*client_, file, options_.precision));
  return {};
}

Status Detector::Allocate(const TensorInfo& image) {
  inputs_.clear();
  if (!client_ || !model_) return InvalidArgument("the model did not load");
  TD_ASSIGN_OR_RETURN(const ImageSize size, SizeOf(image));
  Tensors inputs;
  for (const ModelDescription::Port& port : model_->description().inputs) {
    // D-FINE scales its boxes to a width and a height that it is given.
    if (port.dtype == DType::kI64 && !inputs.empty()) {
      TD_ASSIGN_OR_RETURN(inputs.emplace_back(), client_->Allocate(port.dtype, {1, 2}));
      std::ranges::copy(std::array{size.width, size.height}, inputs.back().data<int64_t>());
    } else if (inputs.empty()) {
      TD_ASSIGN_OR_RETURN(inputs.emplace_back(), client_->Allocate(image));
    }
  }
  if (inputs.empty()) return InvalidArgument("the model has no input");
  inputs_ = std::move(inputs);
  return {};
}

StatusOr<std::string> Detector::Detect(const Frame& frame) {
  if (inputs_.empty() || inputs_[0].info().dtype() != frame.info.dtype() ||
      inputs_[0].info().shape() != frame.info.shape())
    TD_RETURN_IF_ERROR(Allocate(frame.info));
  const Model& model =
      model_.value();  // NOLINT(bugprone-unchecked-optional-access): it has inputs.
  std::memcpy(inputs_[0].data<std::byte>(), frame.bytes.data(), frame.bytes.size());
  const StatusOr<RunResult> result =
      model.Run(inputs_, {}, {.priority = options_.priority, .timeout = kLongestRun});
  if (result.status().code() == StatusCode::kInvalidArgument) {
    return InvalidArgument(
        "%s (see width, height, input_tensor and input_dtype in Frigate's config)",
        result.status().message());
  }
  TD_RETURN_IF_ERROR(result.status());

  std::vector<Output> outputs;
  std::vector<std::vector<float>> converted;
  for (const Tensor& tensor : result->outputs) {
    const auto& quantization = model.description().outputs[outputs.size()].quantization;
    if (tensor.info().dtype() == DType::kComplex64) return InvalidArgument("an output is complex");
    const bool is_plain = tensor.info().dtype() == DType::kF32;
    if (!is_plain) converted.push_back(ToRealNumbers(tensor, quantization));
    outputs.push_back(
        {tensor.info().shape(), is_plain ? tensor.values<float>() : converted.back()});
  }
  TD_ASSIGN_OR_RETURN(const ImageSize size, SizeOf(frame.info));
  TD_ASSIGN_OR_RETURN(const Detections rows, Decode(frame.model_type, outputs, size));
  return std::string(reinterpret_cast<const char*>(rows.data()), sizeof(rows));
}

bool ReportMisses() {
  Misses& misses = AllMisses();
  std::string line;
  {
    const MutexLock lock(misses.mutex);
    if (misses.latest.empty()) return false;
    line = absl::StrFormat("%s; so far %d frames, %d late, %d failed requests",
                           Printable(std::exchange(misses.latest, "")), misses.frames, misses.late,
                           misses.failed);
  }
  absl::FPrintF(stderr, "tensord-frigate: %s\n", line);
  return true;
}

}  // namespace tensord::frigate
