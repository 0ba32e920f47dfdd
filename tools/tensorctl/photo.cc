#include "tools/tensorctl/photo.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "tools/tensorctl/models.h"

namespace tensord {
namespace {

using Port = ModelDescription::Port;

bool IsColours(int64_t extent) { return extent == 1 || extent == 3; }

// Each may be kDynamic.
struct Frame {
  int64_t channels = kDynamic;
  int64_t height = kDynamic;
  int64_t width = kDynamic;
};

StatusOr<Frame> FrameOf(const Port& port) {
  if (!port.shape) return Frame();
  if (port.shape->size() == 3 || port.shape->size() == 4) {
    const auto last = port.shape->end() - 3;
    const Frame frame =
        IsChannelsLast(port) ? Frame{last[2], last[0], last[1]} : Frame{last[0], last[1], last[2]};
    const bool takes_pixels =
        IsFloat(port.dtype) || port.dtype == DType::kU8 || port.dtype == DType::kI8;
    if (takes_pixels && (frame.channels == kDynamic || IsColours(frame.channels))) return frame;
  }
  return InvalidArgument(
      "the model's input is %s, not an image of 1 or 3 channels; give a .npy file", ToString(port));
}

Status SetSize(const Frame& frame, const Ints& size, Attributes& attributes) {
  const std::pair<const char*, int64_t> sides[] = {{"width", frame.width},
                                                   {"height", frame.height}};
  for (int i = 0; i < 2; ++i) {
    const auto [name, fixed] = sides[i];
    const int64_t extent = size.empty() ? fixed : size[i];
    if (fixed != kDynamic && extent != fixed)
      return InvalidArgument("--size gives a %s of %d; the model takes only %d", name, extent,
                             fixed);
    if (extent != kDynamic) attributes[name] = extent;
  }
  return {};
}

bool IsNormalized(const Attributes& attributes) {
  return attributes.contains("mean") || attributes.contains("deviation");
}

// A model of bytes gets the pixels' levels, unless they are normalized and it says how to quantize
// them.
Status SetNormalization(const Port& port, Attributes& attributes) {
  if (IsFloat(port.dtype) || (port.quantization && IsNormalized(attributes))) return {};
  if (IsNormalized(attributes))
    return InvalidArgument("the model takes pixels of %s, so --mean and --deviation do not apply",
                           DTypeName(port.dtype));
  attributes["units"] = "levels";
  return {};
}

std::string AsLevels(Graph& graph, const std::string& value, DType dtype,
                     const Quantization& quantization) {
  const auto zero_point = static_cast<double>(quantization.zero_points[0]);
  return graph.Add(
      "quantize",
      {value, graph.AddConstant<float>({}, {static_cast<float>(quantization.scales[0])}),
       graph.Add("cast", {graph.AddConstant<double>({}, {zero_point})},
                 {{"dtype", DTypeName(dtype)}})});
}

// Reduces a 16-bit PNG to 8 bits, and drops the alpha channel of a grey one.
std::string AsBytes(Graph& graph, std::string picture, const TensorInfo& info) {
  if (info.rank() == 3 && info.shape()[2] == 2) {
    picture = graph.Add("slice", {picture}, {{"starts", 0}, {"ends", 1}, {"axes", 2}});
  }
  if (info.dtype() == DType::kU8) return picture;
  const std::string high =
      graph.Add("shift_right", {picture, graph.AddConstant<uint16_t>({}, {8})});
  return graph.Add("cast", {high}, {{"dtype", "u8"}});
}

}  // namespace

bool IsChannelsLast(const Port& port) {
  return port.shape && port.shape->size() >= 3 && IsColours(port.shape->back()) &&
         !IsColours(port.shape->end()[-3]);
}

// Ultralytics writes "imgsz", as [height, width], and "task".
Ints SizeInMetadata(const ModelDescription& model) {
  const auto found = model.metadata.custom.find("imgsz");
  if (found == model.metadata.custom.end()) return {};
  const nlohmann::json sides =
      nlohmann::json::parse(found->second, nullptr, /*allow_exceptions=*/false);
  const auto is_side = [](const nlohmann::json& side) {
    return side.is_number_unsigned() && side > 0 && side < 65536;
  };
  if (!sides.is_array() || sides.size() != 2 || !std::ranges::all_of(sides, is_side)) return {};
  return {sides[1].get<int64_t>(), sides[0].get<int64_t>()};
}

void TakeDefaultsFromMetadata(const ModelDescription& model, PhotoFlags& flags) {
  const StatusOr<Frame> frame = FrameOf(model.inputs[0]);
  if (flags.size.empty() && frame.ok() && frame->width == kDynamic && frame->height == kDynamic)
    flags.size = SizeInMetadata(model);
  const auto task = model.metadata.custom.find("task");
  if (task != model.metadata.custom.end() && !SizeInMetadata(model).empty())
    flags.preprocess.emplace("fit", task->second == "classify" ? "crop" : "letterbox");
}

StatusOr<std::string> AddPreprocessing(Graph& graph, const std::string& picture,
                                       const TensorInfo& info, const Port& port,
                                       const PhotoFlags& flags) {
  TD_ASSIGN_OR_RETURN(const Frame frame, FrameOf(port));
  Attributes attributes = flags.preprocess;
  TD_RETURN_IF_ERROR(SetSize(frame, flags.size, attributes));
  TD_RETURN_IF_ERROR(SetNormalization(port, attributes));
  if (frame.channels == 1) attributes["order"] = "grey";
  if (IsChannelsLast(port)) attributes["layout"] = "nhwc";
  std::string value = graph.Add("preprocess", {AsBytes(graph, picture, info)}, attributes);
  if (port.shape && port.shape->size() == 3) value = graph.Add("squeeze", {value}, {{"axis", 0}});
  if (!IsFloat(port.dtype)) {
    const Quantization pixels = Quantization::PerTensor(1, port.dtype == DType::kI8 ? -128 : 0);
    return AsLevels(graph, value, port.dtype,
                    IsNormalized(attributes) ? port.quantization.value_or(pixels) : pixels);
  }
  if (port.dtype == DType::kF32) return value;
  return graph.Add("cast", {value}, {{"dtype", DTypeName(port.dtype)}});
}

}  // namespace tensord
