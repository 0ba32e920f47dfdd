#include "importers/common/builder.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_join.h"
#include "core/dcheck.h"
#include "core/element.h"
#include "core/errors.h"
#include "core/imported_model.h"
#include "core/text.h"

namespace tensord::importer {
namespace {

constexpr int64_t kMaxAttributeNumbers = 1024;
constexpr int64_t kSmallConstantBytes = 64;
constexpr size_t kMaxMissing = 500;
constexpr int64_t kNodesNamed = 3;

bool HaveOneType(Value a, Value b) {
  return a->is_unknown || b->is_unknown || a->dtype == b->dtype;
}

// What a user can do about something that is missing.
const char* AdviceFor(const std::string& what) {
  const auto has = [&](const char* words) { return what.find(words) != std::string::npos; };
  if (has("on a daemon that lacks")) return "upgrade tensord";
  if (has("of 'com.microsoft'")) return "export the model without ONNX Runtime's own optimizations";
  if (has("'edgetpu-custom-op'")) return "take the file that was not compiled for the Edge TPU";
  if (has("the operator 'Flex")) return "convert the model with TFLite's built-in operators alone";
  if (has(" of opset ")) return "convert the model to a newer opset with onnx.version_converter";
  if (what.starts_with("the type ") || has("not a dense tensor"))
    return "export the model with tensors of ordinary numbers, and convert outside it";
  if (what.starts_with("the operator "))
    return "export the model without it, or cut the model there and do that step in your program";
  return "export the model in another form, or cut it there and do that step in your program";
}

template <typename Number>
std::optional<std::vector<Number>> NumbersOf(Value value) {
  if (value == nullptr || !value->is_constant || value->num_elements > kMaxAttributeNumbers ||
      value->dtype == DType::kComplex64) {
    return std::nullopt;
  }
  std::vector<Number> numbers(value->num_elements);
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = LoadAs<Number>(value->dtype, value->data.get() + i * SizeOf(value->dtype));
  return numbers;
}

// A constant as an attribute of the given type. One that does not fit stays a computed attribute,
// for the daemon to check.
std::optional<Attribute> AsAttribute(Value value, AttributeType type) {
  if (type == AttributeType::kInt || type == AttributeType::kInts) {
    const std::optional<Ints> numbers = IntsOf(value);
    if (numbers && type == AttributeType::kInts) return *numbers;
    if (numbers && numbers->size() == 1) return numbers->front();
  } else if (const std::optional<Floats> numbers = FloatsOf(value)) {
    if (type == AttributeType::kFloats) return *numbers;
    if (numbers->size() == 1) return numbers->front();
  }
  return std::nullopt;
}

DType ResultType(const Graph::Node& node, const Values& inputs, int result) {
  constexpr std::string_view kTests[] = {"equal",   "not_equal",     "less",   "less_equal",
                                         "greater", "greater_equal", "is_nan", "is_inf"};
  const std::string& op = node.op;
  if (const auto dtype = node.attributes.find("dtype"); dtype != node.attributes.end())
    return ParseDType(std::get<std::string>(dtype->second)).value_or(DType::kF32);
  if (std::ranges::count(kTests, op) > 0) return DType::kBool;
  if (op == "shape" || op == "range" || op == "nms" || op == "nonzero" ||
      (op == "top_k" && result == 1))
    return DType::kI64;
  if (op == "random") return DType::kF32;
  return inputs[op == "quantize" ? 2 : op == "select" || op == "dequantize" ? 1 : 0]->dtype;
}

// The daemon would promote inputs of two types, and no model's format does.
Status CheckOneType(const std::string& op, const OperatorDescription& description,
                    const Values& inputs) {
  if (op != "concat" && (description.inputs.size() < 2 || description.inputs.back() != "b"))
    return {};
  for (size_t i = op == "select" ? 2 : 1; i < inputs.size(); ++i) {
    if (inputs[i]->dtype == inputs[i - 1]->dtype) continue;
    return InvalidArgument("its inputs have the types %s and %s; they must match",
                           DTypeName(inputs[i - 1]->dtype), DTypeName(inputs[i]->dtype));
  }
  return {};
}

const AttributeDescription* FindAttribute(const OperatorDescription& description,
                                          const std::string& name) {
  const auto found = std::ranges::find(description.attributes, name, &AttributeDescription::name);
  return found != description.attributes.end() ? &*found : nullptr;
}

}  // namespace

std::optional<Ints> IntsOf(Value value) {
  return value != nullptr && IsFloat(value->dtype) ? std::nullopt : NumbersOf<int64_t>(value);
}

std::optional<Floats> FloatsOf(Value value) { return NumbersOf<double>(value); }

Builder::Builder(const std::vector<OperatorDescription>& operators, bool allows_half)
    : allows_half_(allows_half) {
  for (const OperatorDescription& description : operators)
    operators_[description.name] = &description;
}

void Builder::set_origin(std::string origin, const std::string& node) {
  origin_ = std::move(origin);
  node_ = node.empty() ? "" : Quoted(node);
  label_ = node.empty() ? "" : origin_ + " " + node_;
  ++serial_;
}

ValueInfo& Builder::NewValue(DType dtype) {
  return values_.emplace_back(ValueInfo{origin_ + "#" + std::to_string(values_.size()), dtype});
}

Value Builder::Input(DType dtype, const std::optional<Shape>& shape) {
  ValueInfo& value = NewValue(dtype);
  value.shape = shape;
  Graph::Input& input = graph_.inputs.emplace_back(Graph::Input{value.name});
  if (!shape) return &value;
  const StatusOr<TensorInfo> info = TensorInfo::Dense(dtype, *shape);
  Report(info.status().In("an input"));
  if (info.ok()) input.info = *info;
  return &value;
}

Value Builder::Constant(const TensorInfo& info, std::shared_ptr<const std::byte> data) {
  Value* shared = nullptr;
  if (info.dense_size() <= kSmallConstantBytes) {
    std::string key = info.Signature();
    key.append(reinterpret_cast<const char*>(data.get()), info.dense_size());
    shared = &small_constants_[key];
    if (*shared != nullptr) return *shared;
  }
  ValueInfo& value = NewValue(info.dtype());
  value.shape = info.shape();
  value.data = data;
  value.num_elements = info.num_elements();
  value.is_constant = value.is_fixed = true;
  graph_.constants.push_back({value.name, info, std::move(data)});
  if (shared != nullptr) *shared = &value;
  return &value;
}

Value Builder::Constant(DType dtype, const Shape& shape, const void* elements) {
  const TensorInfo info = *TensorInfo::Dense(dtype, shape);
  const auto bytes = std::make_shared<std::string>(info.dense_size(), '\0');
  std::copy_n(static_cast<const char*>(elements), bytes->size(), bytes->data());
  return Constant(info, {bytes, reinterpret_cast<const std::byte*>(bytes->data())});
}

Value Builder::Scalar(double number, DType dtype) {
  std::byte element[8];
  StoreAs(dtype, IsInteger(dtype) ? std::round(number) : number, element);
  return Constant(dtype, {}, element);
}

Value Builder::List(const Ints& numbers) {
  return Constant(DType::kI64, {std::ssize(numbers)}, numbers.data());
}

Value Builder::Unknown(Status error) {
  ValueInfo& value = NewValue(DType::kF32);
  value.is_unknown = true;
  value.error = std::move(error);
  return &value;
}

Value Builder::Op(const std::string& op, const Values& inputs, const Attributes& attributes,
                  const Computed& computed) {
  return Ops(op, inputs, attributes, computed, 1)[0];
}

Values Builder::Ops(const std::string& op, Values inputs, Attributes attributes,
                    const Computed& computed, int results) {
  TD_DCHECK(results >= 1);
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  const auto found = operators_.find(op);
  if (found == operators_.end()) {
    Refuse("on a daemon that lacks " + op);
    return Values(results, Unknown());
  }
  const OperatorDescription& description = *found->second;
  bool is_unknown = std::ranges::any_of(inputs, &ValueInfo::is_unknown);
  bool is_fixed =
      op == "shape" || (op != "random" && std::ranges::all_of(inputs, &ValueInfo::is_fixed));

  const auto takes = [&](DType dtype) { return std::ranges::count(description.types, dtype) > 0; };
  std::optional<DType> narrow;
  if (!inputs.empty() && !is_unknown && !takes(inputs[0]->dtype)) {
    const DType dtype = inputs[0]->dtype;
    if (FractionBits(dtype) > 0 && SizeOf(dtype) == 2 && takes(DType::kF32) && op != "cast") {
      narrow = dtype;
      for (Value& input : inputs) input = input->dtype == dtype ? Cast(input, DType::kF32) : input;
    } else {
      Refuse(std::string("on ") + DTypeName(dtype));
      is_unknown = true;
    }
  }

  Graph::Node node = {.op = op, .attributes = std::move(attributes), .name = label_};
  if (!is_unknown) Report(CheckOneType(op, description, inputs).In(origin_));
  // Integers keep their type, where the daemon would widen a sum or make a float of a quotient.
  if (!inputs.empty() && !IsFloat(inputs[0]->dtype) && !is_unknown &&
      FindAttribute(description, "dtype") != nullptr) {
    node.attributes.emplace("dtype", DTypeName(inputs[0]->dtype));
  }
  if (FindAttribute(description, "precision") != nullptr &&
      (inputs[0]->dtype == DType::kF16 || (allows_half_ && inputs[0]->dtype == DType::kF32))) {
    node.attributes["precision"] = "f16";
  }
  for (const Value input : inputs) node.inputs.push_back(input->name);
  for (const auto& [name, value] : computed) {
    if (value == nullptr) continue;
    const AttributeDescription* wanted = FindAttribute(description, name);
    std::optional<Attribute> plain;
    if (wanted != nullptr) plain = AsAttribute(value, wanted->type);
    if (plain) {
      node.attributes[name] = *std::move(plain);
    } else {
      node.computed[name] = value->name;
    }
    is_fixed = is_fixed && value->is_fixed;
  }
  if (!is_unknown) CheckAttributes(description, node);

  Values outputs;
  for (int i = 0; i < results; ++i) {
    ValueInfo& value = NewValue(ResultType(node, inputs, i));
    value.is_fixed = is_fixed;
    value.is_unknown = is_unknown;
    value.node = graph_.nodes.size();
    if (results == 1) value.inputs = inputs;
    node.outputs.push_back(value.name);
    outputs.push_back(&value);
  }
  graph_.nodes.push_back(std::move(node));
  for (Value& output : outputs) {
    if (narrow && output->dtype == DType::kF32) output = Cast(output, *narrow);
  }
  return outputs;
}

void Builder::CheckAttributes(const OperatorDescription& description, const Graph::Node& node) {
  for (const auto& [name, value] : node.attributes) {
    const AttributeDescription* wanted = FindAttribute(description, name);
    const auto* text = std::get_if<std::string>(&value);
    if (wanted == nullptr || (text != nullptr && !wanted->choices.empty() &&
                              std::ranges::count(wanted->choices, *text) == 0)) {
      Refuse("with " + name + " " + AttributeToString(value));
    }
  }
}

Value Builder::Cast(Value x, DType dtype) {
  return x == nullptr || x->dtype == dtype ? x : Op("cast", {x}, {{"dtype", DTypeName(dtype)}});
}

Values Builder::AddControl(const char* op, const Values& inputs, const Values& results,
                           bool is_fixed) {
  Graph::Node node = {.op = op, .name = label_};
  for (const Value input : inputs) node.inputs.push_back(input->name);
  Values outputs;
  for (const Value like : results) {
    ValueInfo& value = NewValue(like->dtype);
    value.is_fixed = is_fixed;
    value.is_unknown = like->is_unknown;
    node.outputs.push_back(value.name);
    outputs.push_back(&value);
  }
  graph_.nodes.push_back(std::move(node));
  return outputs;
}

Values Builder::InBlock(const std::function<Values()>& add) {
  const std::tuple before(origin_, node_, label_);
  ++depth_;
  Values results = add();
  --depth_;
  std::tie(origin_, node_, label_) = before;
  return results;
}

Values Builder::If(Value condition, const std::function<Values()>& then,
                   const std::function<Values()>& otherwise) {
  AddControl("if", {condition}, {});
  const Values first = InBlock(then);
  AddControl("else", first, {});
  const Values second = InBlock(otherwise);
  if (first.empty() || !std::ranges::equal(first, second, HaveOneType)) {
    Report(
        InvalidArgument("%s: its branches must give results of the same number and types", label_));
    return {AddControl("end_if", second, {Unknown()})};
  }
  const auto are_fixed = [](const Values& values) {
    return std::ranges::all_of(values, &ValueInfo::is_fixed);
  };
  return AddControl("end_if", second, first,
                    condition->is_fixed && are_fixed(first) && are_fixed(second));
}

Values Builder::Loop(Value most_trips, Value condition, const Values& carried,
                     const std::function<Values(const Values&)>& body) {
  Values inputs = {Cast(most_trips, DType::kI64), condition};
  inputs.insert(inputs.end(), carried.begin(), carried.end());
  Values parameters = inputs;
  parameters.erase(parameters.begin() + 1);
  parameters = AddControl("loop", inputs, parameters);
  trips_.push_back(parameters[0]);
  const Values results = InBlock([&] { return body(parameters); });
  trips_.pop_back();
  if (results.size() < std::max<size_t>(parameters.size(), 2) ||
      !std::equal(carried.begin(), carried.end(), results.begin() + 1, HaveOneType)) {
    Report(InvalidArgument(
        "%s: its body must give a condition, and then values of the types that it carries",
        label_));
    return AddControl("end_loop", results, Values(carried.size() + 1, Unknown()));
  }
  Values outputs = AddControl("end_loop", results, {results.begin() + 1, results.end()});
  // With no trip, the daemon may be unable to tell the type of the rows.
  for (size_t i = carried.size(); i < outputs.size(); ++i) {
    if (outputs[i]->dtype != DType::kF32 && outputs[i]->dtype != DType::kComplex64)
      outputs[i] = Op("cast", {outputs[i]}, {{"dtype", DTypeName(outputs[i]->dtype)}});
  }
  return outputs;
}

void Builder::Report(const Status& error) {
  if (error.code() != StatusCode::kUnimplemented) {
    if (first_error_.ok()) first_error_ = error;
    return;
  }
  auto found = std::ranges::find(missing_, error.message(), &Missing::what);
  if (found == missing_.end()) {
    if (missing_.size() == kMaxMissing) return;
    found = missing_.insert(found, {error.message()});
  }
  if (node_.empty() || std::exchange(found->last, serial_) == serial_) return;
  if (++found->count <= kNodesNamed) found->nodes.push_back(node_);
}

void Builder::Refuse(const std::string& how) {
  Report({StatusCode::kUnimplemented, origin_ + " " + how});
}

void Builder::Note(const std::string& note) {
  if (std::ranges::count(notes_, note) == 0) notes_.push_back(note);
}

Status Builder::status() const {
  if (missing_.empty()) return first_error_;
  const auto describe = [](std::string* out, const Missing& missing) {
    *out += missing.what;
    if (missing.count > 0)
      *out +=
          (missing.count == 1 ? ", at node " : ", at nodes ") + absl::StrJoin(missing.nodes, ", ");
    if (missing.count > kNodesNamed)
      absl::StrAppendFormat(out, " and %d more", missing.count - kNodesNamed);
    absl::StrAppendFormat(out, " (%s)", AdviceFor(missing.what));
  };
  return Error(StatusCode::kUnimplemented, "%s%s", std::string(kMissingHeading),
               absl::StrJoin(missing_, "; ", describe));
}

}  // namespace tensord::importer
