#include "importers/tflite/node.h"

#include "importers/common/compose.h"

namespace tensord::importer::tflite {

flatbuffers::DetachedBuffer Node::EmptyTable() {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::CreateAddOptions(builder));
  return builder.Release();
}

Value Node::Form(int input, bool is_real, bool channels_first) {
  if (!Has(input)) return Invalid("it lacks input " + std::to_string(input));
  return translator_.FormOf(translator_.Find(scope_, inputs_[input]), is_real, channels_first);
}

Value Node::List(int input) {
  Builder& b = translator_.builder_;
  const Value given = Stored(input);
  if (const std::optional<Ints> numbers = IntsOf(given)) return b.List(*numbers);
  return Reshape(b, b.Cast(given, DType::kI64), b.List({-1}));
}

bool Node::IsChannelsFirst(int input) {
  return Has(input) && translator_.Find(scope_, inputs_[input]).stored.channels_first;
}

bool Node::IsOutputQuantized() {
  return IsQuantized(*translator_.TensorAt(scope_, op_.outputs()->Get(0)));
}

bool Node::IsOutputInteger() {
  const StatusOr<DType> dtype = DTypeOf(*translator_.TensorAt(scope_, op_.outputs()->Get(0)));
  return dtype.ok() && IsInteger(*dtype) && !IsOutputQuantized();
}

Shape Node::DeclaredShape(int input) {
  const schema::Tensor* tensor =
      Has(input) ? translator_.TensorAt(scope_, inputs_[input]) : nullptr;
  const StatusOr<Shape> shape = tensor != nullptr ? ShapeIn(*tensor) : Shape();
  return shape.ok() ? *shape : Shape();
}

// Beside a float input, older files call their weights u8 although the bytes are i8.
Value Node::Weights(int input, int x) {
  Builder& b = translator_.builder_;
  const Value stored = Stored(input);
  if (stored->dtype != DType::kU8 || !stored->is_constant ||
      !IsFloat(Stored(x, IsChannelsFirst(x))->dtype))
    return Real(input);
  const schema::Tensor* tensor = translator_.TensorAt(scope_, inputs_[input]);
  if (tensor == nullptr || !IsQuantized(*tensor)) return Real(input);
  const StatusOr<TensorReader::Scaling> scaling = translator_.reader_.ScalingOf(*tensor);
  const StatusOr<TensorInfo> info = TensorInfo::Dense(DType::kI8, stored->shape.value_or(Shape()));
  if (!scaling.ok() || !info.ok()) return Real(input);
  return b.Op("dequantize", {b.Constant(*info, stored->data), scaling->scale},
              {{"axis", scaling->axis}});
}

// LiteRT takes an integer bias to be in the units of the products, whatever scale the file gives
// it.
Value Node::Bias(int input, int x, int weights) {
  if (!Has(input)) return nullptr;
  Builder& b = translator_.builder_;
  Value bias = Stored(input);
  if (IsFloat(bias->dtype)) return bias;
  bias = b.Cast(bias, DType::kF32);
  for (const int factor : {x, weights}) {
    const schema::Tensor* tensor =
        Has(factor) ? translator_.TensorAt(scope_, inputs_[factor]) : nullptr;
    if (tensor == nullptr || !IsQuantized(*tensor))
      return Invalid("its bias is of integers, but an input is not quantized");
    const StatusOr<TensorReader::Scaling> scaling = translator_.reader_.ScalingOf(*tensor);
    if (!scaling.ok()) return Invalid(scaling.status().message());
    bias = b.Op("multiply", {bias, scaling->scale});
  }
  return bias;
}

std::span<const uint8_t> Node::custom_options() const {
  const auto* bytes = op_.custom_options();
  return bytes != nullptr ? std::span(bytes->data(), bytes->size()) : std::span<const uint8_t>();
}

Value Node::Invalid(const std::string& why) {
  Builder& b = translator_.builder_;
  b.Report(InvalidArgument("%s: %s", b.label(), why));
  return b.Unknown();
}

}  // namespace tensord::importer::tflite
