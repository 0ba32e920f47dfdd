#include "proto/convert.h"

#include "core/errors.h"
#include "core/text.h"

namespace tensord {
namespace {

template <typename Repeated>
auto ToVector(const Repeated& repeated) {
  return std::vector<typename Repeated::value_type>(repeated.begin(), repeated.end());
}

template <typename T, typename Repeated>
void Assign(const std::vector<T>& values, Repeated* repeated) {
  *repeated = {values.begin(), values.end()};
}

void ToProto(const Attribute& value, v1::Attribute& message) {
  if (const auto* flag = std::get_if<bool>(&value)) message.set_flag(*flag);
  if (const auto* integer = std::get_if<int64_t>(&value)) message.set_integer(*integer);
  if (const auto* real = std::get_if<double>(&value)) message.set_real(*real);
  if (const auto* text = std::get_if<std::string>(&value)) message.set_text(Printable(*text));
  if (const auto* list = std::get_if<Ints>(&value))
    Assign(*list, message.mutable_integers()->mutable_values());
  if (const auto* list = std::get_if<Floats>(&value))
    Assign(*list, message.mutable_reals()->mutable_values());
}

std::optional<Attribute> FromProto(const v1::Attribute& message) {
  switch (message.value_case()) {
    case v1::Attribute::kFlag:
      return message.flag();
    case v1::Attribute::kInteger:
      return message.integer();
    case v1::Attribute::kReal:
      return message.real();
    case v1::Attribute::kText:
      return message.text();
    case v1::Attribute::kIntegers:
      return ToVector(message.integers().values());
    case v1::Attribute::kReals:
      return ToVector(message.reals().values());
    default:
      return std::nullopt;
  }
}

StatusOr<DType> DTypeOf(v1::DType dtype) {
  if (dtype != v1::DTYPE_UNSPECIFIED && v1::DType_IsValid(dtype)) return static_cast<DType>(dtype);
  return InvalidArgument("dtype is %d; it must be from 1 to %d", dtype, v1::DType_MAX);
}

void ToProto(const Quantization& quantization, v1::Quantization& message) {
  Assign(quantization.scales, message.mutable_scales());
  Assign(quantization.zero_points, message.mutable_zero_points());
  if (quantization.axis) message.set_axis(*quantization.axis);
}

Quantization FromProto(const v1::Quantization& message) {
  return {ToVector(message.scales()), ToVector(message.zero_points()),
          message.has_axis() ? std::optional(message.axis()) : std::nullopt};
}

void ToProto(const ModelDescription::Port& port, v1::ModelDescription::Port& message) {
  message.set_name(Printable(port.name));
  message.set_dtype(static_cast<v1::DType>(port.dtype));
  message.set_has_shape(port.shape.has_value());
  if (port.shape) Assign(*port.shape, message.mutable_shape());
  for (const std::string& name : port.extent_names) message.add_extent_names(Printable(name));
  if (port.count_output) message.set_count_output(*port.count_output);
  if (port.quantization) ToProto(*port.quantization, *message.mutable_quantization());
  if (port.usual_shape) Assign(*port.usual_shape, message.mutable_usual_shape());
}

StatusOr<ModelDescription::Port> FromProto(const v1::ModelDescription::Port& message) {
  ModelDescription::Port port = {.name = message.name(),
                                 .extent_names = ToVector(message.extent_names())};
  TD_ASSIGN_OR_RETURN(port.dtype, DTypeOf(message.dtype()));
  if (message.has_shape()) {
    port.shape = ToVector(message.shape());
    TD_RETURN_IF_ERROR(TensorInfo::Dense(port.dtype, *port.shape).status().In(Quoted(port.name)));
  }
  if (!port.extent_names.empty() && message.extent_names_size() != message.shape_size()) {
    return InvalidArgument("%s has %d names for %d extents; it must have one for each, or none",
                           Quoted(port.name), message.extent_names_size(), message.shape_size());
  }
  if (message.has_count_output()) port.count_output = message.count_output();
  if (message.has_quantization()) port.quantization = FromProto(message.quantization());
  if (!message.usual_shape().empty()) port.usual_shape = ToVector(message.usual_shape());
  return port;
}

StatusOr<Graph::Node> NodeFrom(const v1::Program::Node& message) {
  Graph::Node node = {.op = message.op(),
                      .inputs = ToVector(message.inputs()),
                      .outputs = ToVector(message.outputs()),
                      .computed = {message.computed().begin(), message.computed().end()},
                      .name = message.name()};
  TD_ASSIGN_OR_RETURN(node.attributes, tensord::FromProto(message.attributes()));
  for (const v1::Program::Input& declared : message.declared()) {
    TD_ASSIGN_OR_RETURN(TensorInfo info, tensord::FromProto(declared.info()));
    node.declared.emplace_back(declared.name(), std::move(info));
  }
  return node;
}

}  // namespace

void ToProto(const TensorInfo& info, v1::TensorInfo& message) {
  message.set_dtype(static_cast<v1::DType>(info.dtype()));
  Assign(info.shape(), message.mutable_shape());
  if (!info.is_dense()) Assign(info.strides(), message.mutable_strides());
  message.set_offset(info.offset());
  if (info.channels() != 1) message.set_channels(info.channels());
  message.set_layout(static_cast<v1::Layout>(info.layout()));
  if (info.quantization()) ToProto(*info.quantization(), *message.mutable_quantization());
}

StatusOr<TensorInfo> FromProto(const v1::TensorInfo& message) {
  TD_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(message.dtype()));
  if (!v1::Layout_IsValid(message.layout())) {
    return InvalidArgument("layout is %d; it must be NCHW or NHWC", message.layout());
  }
  const int64_t channels = message.channels() == 0 ? 1 : message.channels();
  TD_ASSIGN_OR_RETURN(TensorInfo info,
                      TensorInfo::Dense(dtype, ToVector(message.shape()), channels));
  if (!message.strides().empty()) {
    TD_ASSIGN_OR_RETURN(info, TensorInfo::Strided(dtype, info.shape(), ToVector(message.strides()),
                                                  message.offset(), channels));
  } else if (message.offset() != 0) {
    TD_ASSIGN_OR_RETURN(info, info.PlacedAt(message.offset()));
  }
  info.set_layout(static_cast<Layout>(message.layout()));
  if (message.has_quantization())
    TD_RETURN_IF_ERROR(info.SetQuantization(FromProto(message.quantization())));
  return info;
}

// Protobuf refuses a string that is not UTF-8 without saying which one. So names are escaped, and
// the daemon's error can then quote the bad one.
void ToProto(const Attributes& attributes, AttributeMap& message) {
  for (const auto& [name, value] : attributes) ToProto(value, message[Printable(name)]);
}

StatusOr<Attributes> FromProto(const AttributeMap& message) {
  Attributes attributes;
  for (const auto& [name, given] : message) {
    std::optional<Attribute> value = FromProto(given);
    if (!value) return InvalidArgument("the attribute %s has no value", Quoted(name));
    attributes[name] = *std::move(value);
  }
  return attributes;
}

void ToProto(const Graph& graph, v1::Program& message, bool with_data) {
  for (const Graph::Input& input : graph.inputs) {
    v1::Program::Input& added = *message.add_inputs();
    added.set_name(input.name);
    if (input.info) ToProto(*input.info, *added.mutable_info());
  }
  for (const Graph::Node& node : graph.nodes) {
    v1::Program::Node& added = *message.add_nodes();
    added.set_op(Printable(node.op));
    Assign(node.inputs, added.mutable_inputs());
    Assign(node.outputs, added.mutable_outputs());
    ToProto(node.attributes, *added.mutable_attributes());
    for (const auto& [name, value] : node.computed)
      (*added.mutable_computed())[Printable(name)] = value;
    added.set_name(Printable(node.name));
    for (const auto& [value, info] : node.declared) {
      v1::Program::Input& declared = *added.add_declared();
      declared.set_name(value);
      ToProto(info, *declared.mutable_info());
    }
  }
  for (const auto& [name, info, data] : graph.constants) {
    v1::Program::Constant& added = *message.add_constants();
    added.set_name(name);
    ToProto(info, *added.mutable_info());
    if (with_data && data != nullptr) added.set_data(data.get(), info.dense_size());
  }
  Assign(graph.outputs, message.mutable_outputs());
  message.set_batch_window_us(graph.batch_window.count());
  message.set_name(Printable(graph.name));
}

StatusOr<Graph> FromProto(const v1::Program& message, bool with_data) {
  Graph graph = {.outputs = ToVector(message.outputs()),
                 .batch_window = std::chrono::microseconds(message.batch_window_us()),
                 .name = message.name()};
  for (const v1::Program::Input& input : message.inputs()) {
    graph.inputs.push_back({.name = input.name()});
    if (!input.has_info()) continue;
    StatusOr<TensorInfo> info = FromProto(input.info());
    if (!info.ok()) return info.status().In("input " + Quoted(input.name()));
    graph.inputs.back().info = *std::move(info);
  }
  for (const v1::Program::Node& node : message.nodes()) {
    StatusOr<Graph::Node> converted = NodeFrom(node);
    if (!converted.ok()) {
      return converted.status().In("node " + (node.name().empty()
                                                  ? std::to_string(graph.nodes.size())
                                                  : Quoted(node.name())));
    }
    graph.nodes.push_back(*std::move(converted));
  }
  for (const v1::Program::Constant& constant : message.constants()) {
    StatusOr<TensorInfo> info = FromProto(constant.info());
    const int64_t wanted = with_data && info.ok() ? info->dense_size() : 0;
    if (info.ok() && std::ssize(constant.data()) != wanted)
      info = InvalidArgument("it has %d bytes of data; it must have %d", constant.data().size(),
                             wanted);
    if (!info.ok()) return info.status().In("constant " + Quoted(constant.name()));
    const auto* data = reinterpret_cast<const std::byte*>(constant.data().data());
    graph.constants.push_back({constant.name(), *std::move(info), {std::shared_ptr<void>(), data}});
  }
  return graph;
}

void ToProto(const ModelDescription& description, v1::ModelDescription& message) {
  message.set_name(Printable(description.name));
  for (const ModelDescription::Port& port : description.inputs)
    ToProto(port, *message.add_inputs());
  for (const ModelDescription::Port& port : description.outputs)
    ToProto(port, *message.add_outputs());
  for (const std::string& note : description.notes) message.add_notes(Printable(note));
  message.set_weight_bytes(description.weight_bytes);
  message.set_program(description.program);
  for (const auto& [key, value] : description.metadata.custom)
    (*message.mutable_metadata())[Printable(key)] = value;
}

StatusOr<ModelDescription> FromProto(const v1::ModelDescription& message) {
  ModelDescription description = {.name = message.name(),
                                  .notes = ToVector(message.notes()),
                                  .weight_bytes = message.weight_bytes(),
                                  .program = message.program()};
  description.metadata.custom.insert(message.metadata().begin(), message.metadata().end());
  for (const auto& port : message.inputs()) {
    TD_ASSIGN_OR_RETURN(description.inputs.emplace_back(), FromProto(port));
  }
  for (const auto& port : message.outputs()) {
    TD_ASSIGN_OR_RETURN(description.outputs.emplace_back(), FromProto(port));
  }
  return description;
}

void ToProto(const OperatorDescription& description, v1::OperatorDescription& message) {
  message.set_name(description.name);
  message.set_help(description.help);
  Assign(description.inputs, message.mutable_inputs());
  Assign(description.outputs, message.mutable_outputs());
  for (const AttributeDescription& attribute : description.attributes) {
    auto& added = *message.add_attributes();
    added.set_name(attribute.name);
    added.set_type(
        static_cast<v1::OperatorDescription::AttributeDescription::Type>(attribute.type));
    added.set_help(attribute.help);
    added.set_required(attribute.required);
    if (attribute.default_value) ToProto(*attribute.default_value, *added.mutable_default_value());
    Assign(attribute.choices, added.mutable_choices());
  }
  for (const DType dtype : description.types) message.add_types(static_cast<v1::DType>(dtype));
  message.set_in_place(description.in_place);
  message.set_optional_inputs(description.optional_inputs);
  message.set_repeats_input(description.repeats_input);
  message.set_outputs_from(description.outputs_from);
}

OperatorDescription FromProto(const v1::OperatorDescription& message) {
  OperatorDescription description = {.name = message.name(),
                                     .help = message.help(),
                                     .inputs = ToVector(message.inputs()),
                                     .outputs = ToVector(message.outputs()),
                                     .in_place = message.in_place(),
                                     .optional_inputs = message.optional_inputs(),
                                     .repeats_input = message.repeats_input(),
                                     .outputs_from = message.outputs_from()};
  for (const auto& attribute : message.attributes()) {
    // A newer daemon may know types that this side cannot set.
    if (!v1::OperatorDescription::AttributeDescription::Type_IsValid(attribute.type())) continue;
    description.attributes.push_back(
        {attribute.name(), static_cast<AttributeType>(attribute.type()), attribute.help(),
         attribute.required(), FromProto(attribute.default_value()),
         ToVector(attribute.choices())});
  }
  for (const int dtype : message.types()) description.types.push_back(static_cast<DType>(dtype));
  return description;
}

void ToProto(const LayerTime& layer, v1::LayerTime& message) {
  message.set_name(layer.name);
  message.set_op(layer.op);
  message.set_kernel(layer.kernel);
  message.set_start_ns(layer.start.count());
  message.set_length_ns(layer.length.count());
}

LayerTime FromProto(const v1::LayerTime& message) {
  return {message.name(), message.op(), message.kernel(),
          std::chrono::nanoseconds(message.start_ns()),
          std::chrono::nanoseconds(message.length_ns())};
}

StatusOr<RunOptions> MakeRunOptions(int device, int priority, int64_t timeout_us) {
  if (!v1::Device_IsValid(device))
    return InvalidArgument("device is %d; it must be AUTO, CPU or GPU", device);
  if (!v1::Priority_IsValid(priority)) {
    return InvalidArgument("priority is %d; it must be NORMAL, REALTIME or BACKGROUND", priority);
  }
  if (timeout_us < 0)
    return InvalidArgument("the timeout is %d us; it must be at least 0", timeout_us);
  constexpr int64_t kYear = int64_t{365} * 24 * 3600 * 1'000'000;  // Keeps clocks from overflowing.
  return RunOptions{static_cast<Device>(device), static_cast<Priority>(priority),
                    std::chrono::microseconds(std::min(timeout_us, kYear))};
}

}  // namespace tensord
