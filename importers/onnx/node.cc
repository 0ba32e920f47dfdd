#include "importers/onnx/node.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"
#include "importers/onnx/tensors.h"

namespace tensord::importer {

using onnx::AttributeProto;

Node::Node(Builder& builder, TensorReader& tensors, std::string label, int64_t opset, Values inputs,
           int num_outputs, AttributeMap attributes, Caller caller)
    : builder_(builder),
      tensors_(tensors),
      label_(std::move(label)),
      opset_(opset),
      inputs_(std::move(inputs)),
      num_outputs_(num_outputs),
      attributes_(std::move(attributes)),
      caller_(std::move(caller)),
      input_was_read_(inputs_.size()) {}

Value Node::Optional(int index) {
  if (index >= std::ssize(inputs_)) return nullptr;
  input_was_read_[index] = true;
  return inputs_[index];
}

Value Node::Input(int index) {
  const Value value = Optional(index);
  return value != nullptr ? value : Invalid(absl::StrFormat("input %d is required", index));
}

Values Node::AllInputs() {
  Values all = {Input(0)};
  for (int i = 1; i < std::ssize(inputs_); ++i) all.push_back(Input(i));
  return all;
}

Value Node::InputOrList(int index, std::string_view attribute) {
  const Value input = Optional(index);
  return input != nullptr ? input : Constant(attribute);
}

const AttributeProto* Node::Find(std::string_view name, int type) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  read_.insert(found->second);
  if (found->second->type() == type) return found->second;
  Invalid("the attribute " + std::string(name) + " has the wrong type");
  return nullptr;
}

int64_t Node::Int(std::string_view name, std::optional<int64_t> otherwise) {
  if (const AttributeProto* attribute = Find(name, AttributeProto::INT)) return attribute->i();
  if (!otherwise) Invalid("the attribute " + std::string(name) + " is required");
  return otherwise.value_or(1);
}

double Node::Float(std::string_view name, double otherwise) {
  const AttributeProto* attribute = Find(name, AttributeProto::FLOAT);
  return attribute != nullptr ? attribute->f() : static_cast<float>(otherwise);
}

std::string Node::String(std::string_view name, const char* otherwise) {
  const AttributeProto* attribute = Find(name, AttributeProto::STRING);
  return attribute != nullptr ? attribute->s() : otherwise;
}

std::string Node::Choice(std::string_view name, std::initializer_list<const char*> supported) {
  std::string value = String(name, *supported.begin());
  if (std::ranges::count(supported, value) > 0) return value;
  builder_.Refuse("with " + std::string(name) + " " + Quoted(value));
  return *supported.begin();
}

std::optional<Ints> Node::List(std::string_view name) {
  const AttributeProto* attribute = Find(name, AttributeProto::INTS);
  if (attribute == nullptr) return std::nullopt;
  return Ints(attribute->ints().begin(), attribute->ints().end());
}

std::vector<std::string> Node::Strings(std::string_view name) {
  const AttributeProto* attribute = Find(name, AttributeProto::STRINGS);
  if (attribute == nullptr) return {};
  return {attribute->strings().begin(), attribute->strings().end()};
}

Values Node::Call(std::string_view name, const Values& inputs) {
  const AttributeProto* attribute = Find(name, AttributeProto::GRAPH);
  if (attribute == nullptr || attribute->g().input_size() != std::ssize(inputs))
    return {Invalid(
        absl::StrFormat("%s must be a graph of %d inputs", std::string(name), inputs.size()))};
  return caller_(attribute->g(), inputs);
}

Ints Node::DeclaredResult(std::string_view name, int index) {
  const AttributeProto* attribute = Find(name, AttributeProto::GRAPH);
  if (attribute == nullptr || index >= attribute->g().output_size()) return {};
  Ints extents;
  for (const auto& axis : attribute->g().output(index).type().tensor_type().shape().dim()) {
    if (std::ssize(extents) < kMaxRank) extents.push_back(std::max<int64_t>(axis.dim_value(), 0));
  }
  return extents;
}

DType Node::Type(std::string_view name, std::optional<DType> otherwise) {
  const int64_t number = otherwise ? Int(name, 0) : Int(name);
  if (number == 0 && otherwise) return *otherwise;
  const StatusOr<DType> dtype = DTypeFromOnnx(number);
  builder_.Report(dtype.status());
  return dtype.ok() ? *dtype : otherwise.value_or(DType::kF32);
}

Value Node::Constant(std::string_view name) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  const AttributeProto& attribute = *found->second;
  read_.insert(&attribute);
  Value tensor = nullptr;
  switch (attribute.type()) {
    case AttributeProto::FLOAT:
      return builder_.Scalar(attribute.f(), DType::kF32);
    case AttributeProto::INT: {
      const int64_t number = attribute.i();
      return builder_.Constant(DType::kI64, {}, &number);
    }
    case AttributeProto::FLOATS:
      return builder_.Constant(DType::kF32, {attribute.floats_size()}, attribute.floats().data());
    case AttributeProto::INTS:
      return builder_.Constant(DType::kI64, {attribute.ints_size()}, attribute.ints().data());
    case AttributeProto::TENSOR:
      tensor = tensors_.Read(attribute.t());
      break;
    case AttributeProto::SPARSE_TENSOR:
      tensor = tensors_.Read(attribute.sparse_tensor());
      break;
    default:
      return Invalid("the attribute " + std::string(name) + " must hold numbers");
  }
  builder_.Report(tensor->error);
  return tensor;
}

void Node::Ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const auto found = attributes_.find(name); found != attributes_.end())
      read_.insert(found->second);
  }
}

void Node::IgnoreAll() {
  for (const auto& [name, attribute] : attributes_) read_.insert(attribute);
}

Node Node::WithInput(Value input, int64_t opset) const {
  AttributeMap unread = attributes_;
  std::erase_if(unread, [this](const auto& entry) { return read_.contains(entry.second); });
  return {builder_, tensors_, label_, opset, {input}, 1, std::move(unread)};
}

Value Node::Invalid(const std::string& what) {
  builder_.Report(InvalidArgument("%s: %s", label_, what));
  return builder_.Unknown();
}

void Node::RefuseUnread() {
  for (const auto& [name, attribute] : attributes_) {
    if (!read_.contains(attribute)) builder_.Refuse("with the attribute " + Quoted(name));
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] != nullptr && !input_was_read_[i])
      builder_.Refuse("with input " + std::to_string(i));
  }
}

}  // namespace tensord::importer
