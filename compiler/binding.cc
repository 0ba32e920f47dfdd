#include "compiler/binding.h"

#include <algorithm>

#include "core/copy.h"
#include "core/element.h"
#include "core/errors.h"

namespace tensord {
namespace {

// Zero strides let a few bytes describe endless work.
constexpr int64_t kMaxBroadcastBytes = int64_t{4} << 30;

// The attributes that carry the extents of a graph, as operator and name. No pass relies on their
// numbers without a guard of its own.
constexpr std::pair<std::string_view, std::string_view> kExtents[] = {
    {"reshape", "shape"},     {"expand", "shape"},       {"slice", "starts"},
    {"slice", "ends"},        {"range", "start"},        {"range", "limit"},
    {"pad", "pads"},          {"tile", "repeats"},       {"split", "sizes"},
    {"interpolate", "sizes"}, {"interpolate", "scales"}, {"check_indices", "extents"},
    {"top_k", "k"},           {"random", "shape"},       {"dft", "length"}};

Status CheckOne(const TensorInfo& info, const TensorInfo& declared, const char* whose) {
  if (info.dtype() == declared.dtype() && info.channels() == declared.channels() &&
      TensorInfo(declared).Bind(info.shape()).ok())
    return {};
  return InvalidArgument("it is %s; the %s declares %s", info.ToString(), whose,
                         declared.ToString());
}

StatusOr<TensorInfo> BindInput(const TensorInfo& given, const std::optional<TensorInfo>& declared) {
  TD_ASSIGN_OR_RETURN(TensorInfo info, given.PlacedAt(0));
  if (info.dense_size() > std::max(info.total_size(), kMaxBroadcastBytes)) {
    return InvalidArgument(
        "%s repeats %d bytes of memory into %d; a broadcast may describe at most %d",
        info.ToString(), info.total_size(), info.dense_size(), kMaxBroadcastBytes);
  }
  if (!declared) return info;
  TD_RETURN_IF_ERROR(CheckOne(info, *declared, "program"));
  if (declared->quantization()) {
    if (info.quantization() && info.quantization() != declared->quantization()) {
      return InvalidArgument(
          "its scale and zero point differ from those that the program declares");
    }
    TD_RETURN_IF_ERROR(info.SetQuantization(declared->quantization()));
  }
  if (declared->layout() == Layout::kNhwc) info.set_layout(Layout::kNhwc);
  return info;
}

StatusOr<Attribute> Compute(GraphBuilder& builder, AttributeType type, int value) {
  if (!builder.FoldFor(value))
    return InvalidArgument("it is too costly to compute while the program is planned");
  const TensorInfo& info = builder.info(value);
  const bool real = type == AttributeType::kFloat || type == AttributeType::kFloats;
  const bool list = type == AttributeType::kInts || type == AttributeType::kFloats;
  const std::optional<Floats> floats = builder.Peek<double>(value, kMaxComputedNumbers);
  if (!floats || (!list && floats->size() != 1) || (!real && IsFloat(info.dtype()))) {
    return InvalidArgument("it is %s; it must be %s %s", info.ToString(),
                           list ? absl::StrFormat("up to %d", kMaxComputedNumbers) : "one",
                           real ? "real" : "integer");
  }
  if (real) return list ? Attribute(*floats) : Attribute(floats->front());
  const Ints ints = builder.Peek<int64_t>(value, kMaxComputedNumbers).value_or(Ints{0});
  if (type == AttributeType::kBool) return Attribute(ints[0] != 0);
  return list ? Attribute(ints) : Attribute(ints[0]);
}

}  // namespace

std::optional<Literal> LiteralOf(const GraphBuilder& builder, int value, int64_t most) {
  const TensorInfo& info = builder.info(value);
  if (builder.constant(value) == nullptr || info.num_values() > most) return std::nullopt;
  Literal literal = {info.Packed(), std::string(info.dense_size(), '\0')};
  if (!literal.bytes.empty()) {
    CopyTensor(info, builder.constant(value)->data(), literal.info,
               reinterpret_cast<std::byte*>(literal.bytes.data()));
  }
  return literal;
}

StatusOr<std::vector<TensorInfo>> BindInputs(const CheckedProgram& program,
                                             std::span<const TensorInfo> inputs) {
  if (inputs.size() != program.inputs.size()) {
    return InvalidArgument("the program was given %d inputs; it takes %d", inputs.size(),
                           program.inputs.size());
  }
  std::vector<TensorInfo> all;
  for (size_t i = 0; i < inputs.size(); ++i) {
    StatusOr<TensorInfo> bound = BindInput(inputs[i], program.inputs[i]);
    if (!bound.ok()) return bound.status().In(program.InputName(i));
    all.push_back(*std::move(bound));
  }
  return all;
}

Status CheckDeclared(const GraphBuilder& builder,
                     std::span<const std::pair<int, TensorInfo>> declared,
                     const std::vector<int>& values) {
  for (const auto& [value, info] : declared)
    TD_RETURN_IF_ERROR(CheckOne(builder.info(values[value]), info, "model").In("a model's input"));
  return {};
}

StatusOr<Node> BindNode(GraphBuilder& builder, const Node& node, const std::vector<int>& values) {
  const std::string& op = node.op->description.name;
  Node bound = {node.op, node.attributes, node.inputs};
  for (int& value : bound.inputs) value = values[value];
  for (const auto& [attribute, number] : node.computed) {
    const int value = values[number];
    StatusOr<Attribute> computed = Compute(builder, attribute->type, value);
    if (!computed.ok()) return computed.status().In(op + ": " + attribute->name);
    bound.attributes[attribute->name] = *std::move(computed);
    if (!builder.varies(value)) continue;
    if (std::ranges::count(
            kExtents, std::pair<std::string_view, std::string_view>(op, attribute->name)) > 0) {
      bound.computed.emplace_back(attribute, value);
    } else {
      builder.Guard(value);
    }
  }
  return bound;
}

StatusOr<bool> IsTrue(const TensorInfo& info, const std::byte* memory) {
  if (info.num_values() == 1) return LoadAs<bool>(info.dtype(), memory + info.offset());
  return InvalidArgument("the condition is %s; it must have one element", info.ToString());
}

}  // namespace tensord
