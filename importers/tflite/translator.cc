#include "importers/tflite/translator.h"

#include <algorithm>

#include "core/text.h"
#include "importers/common/compose.h"
#include "importers/tflite/converters.h"

namespace tensord::importer::tflite {
namespace {

// Subgraphs can call each other, so a small file could otherwise take any time.
constexpr int kMaxDepth = 16;
constexpr int64_t kMostOperandsInAll = int64_t{1} << 18;

std::string NameOf(const schema::OperatorCode& code) {
  const auto builtin = std::max(code.code(), static_cast<schema::Builtin>(code.short_code()));
  if (builtin == schema::Builtin::CUSTOM) return TextOf(code.custom_code());
  const std::string name = EnumNameBuiltin(builtin);
  return name.empty() ? "number " + std::to_string(static_cast<int>(builtin)) : name;
}

const Converter* FindConverter(std::string_view name) {
  for (const auto family : {NetworkConverters, ElementwiseConverters, MovementConverters,
                            IndexingConverters, DetectionConverters, ControlConverters}) {
    const std::span<const Converter> converters = family();
    const auto found = std::ranges::find(converters, name, &Converter::name);
    if (found != converters.end()) return &*found;
  }
  return nullptr;
}

}  // namespace

int64_t ChannelsFirstAxis(int64_t axis) {
  constexpr int64_t kPlaces[] = {0, 2, 3, 1};
  return axis >= -4 && axis < 4 ? kPlaces[(axis + 4) % 4] : axis;
}

Values Translator::Translate(int subgraph, const Values& inputs) {
  const StatusOr<const schema::SubGraph*> graph = At(model_.subgraphs(), subgraph, "subgraph");
  builder_.Report(graph.status());
  if (!graph.ok()) return {builder_.Unknown()};
  const Ints parameters = ListOf((*graph)->inputs());
  const Ints results = ListOf((*graph)->outputs());
  operands_ += 1 + std::ssize(parameters) + std::ssize(results);
  if (parameters.size() != inputs.size() || depth_ == kMaxDepth) {
    builder_.Report(InvalidArgument(
        "subgraph %d calls itself, or is given the wrong number of inputs", subgraph));
    return {builder_.Unknown()};
  }
  Scope scope = {**graph};
  for (size_t i = 0; i < inputs.size(); ++i) Define(scope, parameters[i], inputs[i]);
  ++depth_;
  for (int i = 0; i < SizeOf(scope.graph.operators()) && operands_ <= kMostOperandsInAll; ++i)
    Convert(*scope.graph.operators()->Get(i), scope);
  --depth_;
  if (operands_ > kMostOperandsInAll) {
    builder_.Report(
        InvalidArgument("its operators have more than %d operands in all", kMostOperandsInAll));
    return {builder_.Unknown()};
  }
  Values outputs;
  for (const int64_t index : results) outputs.push_back(FormOf(Find(scope, index), false, false));
  return outputs;
}

void Translator::Convert(const schema::Operator& op, Scope& scope) {
  const StatusOr<const schema::OperatorCode*> code =
      At(model_.operator_codes(), op.code_index(), "operator code");
  const Ints outputs = ListOf(op.outputs());
  operands_ += 1 + SizeOf(op.inputs()) + SizeOf(op.outputs());
  if (!code.ok()) return builder_.Report(code.status());
  const std::string name = NameOf(**code);
  const Converter* converter = FindConverter(name);
  // An operator has no name of its own, so it goes by that of its first output.
  const schema::Tensor* first = outputs.empty() ? nullptr : TensorAt(scope, outputs[0]);
  builder_.set_origin(converter != nullptr ? name : "operator",
                      first != nullptr ? TextOf(first->name()) : "");
  Node node(*this, scope, op);
  Operands results;
  if (converter == nullptr) {
    builder_.Report(Error(StatusCode::kUnimplemented, "the operator %s", Quoted(name)));
  } else if (first == nullptr ||
             std::max(SizeOf(op.inputs()), SizeOf(op.outputs())) > kMostOperands) {
    node.Invalid("it has no output, or too many operands");
  } else {
    results = converter->convert(node, builder_, converter->op);
    if (results.size() < outputs.size() && !results[0].value->is_unknown)
      node.Invalid("it has too many outputs");
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    Define(scope, outputs[i], i < results.size() ? results[i] : builder_.Unknown());
}

const schema::Tensor* Translator::TensorAt(const Scope& scope, int64_t index) {
  const StatusOr<const schema::Tensor*> tensor = At(scope.graph.tensors(), index, "tensor");
  builder_.Report(tensor.status());
  return tensor.ok() ? *tensor : nullptr;
}

Value Translator::Scale(const char* op, const schema::Tensor& tensor, Operand x) {
  const StatusOr<TensorReader::Scaling> scaling = reader_.ScalingOf(tensor);
  builder_.Report(scaling.status().In("tensor " + Quoted(TextOf(tensor.name()))));
  if (!scaling.ok()) return builder_.Unknown();
  return builder_.Op(
      op, {x.value, scaling->scale, scaling->zero_point},
      {{"axis", x.channels_first ? ChannelsFirstAxis(scaling->axis) : scaling->axis}});
}

void Translator::Define(Scope& scope, int64_t index, Operand result) {
  const schema::Tensor* tensor = TensorAt(scope, index);
  if (tensor != nullptr && tensor->type() != schema::Type::COMPLEX64) {
    const StatusOr<DType> dtype = DTypeOf(*tensor);
    builder_.Report(dtype.status());
    if (!dtype.ok()) result = builder_.Unknown();
    if (!result.value->is_unknown) {
      result.value = IsFloat(result.value->dtype) && IsQuantized(*tensor)
                         ? Scale("quantize", *tensor, result)
                         : builder_.Cast(result.value, *dtype);
    }
  }
  scope.tensors.insert_or_assign(index, Forms{tensor, result});
}

Translator::Forms& Translator::Find(Scope& scope, int64_t index) {
  if (const auto found = scope.tensors.find(index); found != scope.tensors.end())
    return found->second;
  const schema::Tensor* tensor = TensorAt(scope, index);
  Value value = nullptr;
  if (tensor != nullptr) {
    const StatusOr<Value> constant = reader_.Constant(*tensor);
    value = constant.ok() ? *constant : nullptr;
    const Status status =
        constant.ok() && value == nullptr
            ? InvalidArgument("it has no data, and nothing makes it before it is read")
            : constant.status();
    builder_.Report(status.code() == StatusCode::kUnimplemented
                        ? status
                        : status.In("tensor " + Quoted(TextOf(tensor->name()))));
  }
  return scope.tensors.emplace(index, Forms{tensor, value != nullptr ? value : builder_.Unknown()})
      .first->second;
}

Value Translator::FormOf(Forms& forms, bool is_real, bool channels_first) {
  if (forms.stored.value->is_unknown || forms.tensor == nullptr) return forms.stored.value;
  is_real = is_real && IsQuantized(*forms.tensor);
  Value& made = forms.made[is_real ? 1 : 0][channels_first ? 1 : 0];
  if (made != nullptr) return made;
  if (channels_first == forms.stored.channels_first)
    return made = is_real ? Scale("dequantize", *forms.tensor, forms.stored) : forms.stored.value;
  return made = Transpose(builder_, FormOf(forms, is_real, !channels_first),
                          channels_first ? Ints{0, 3, 1, 2} : Ints{0, 2, 3, 1});
}

}  // namespace tensord::importer::tflite
