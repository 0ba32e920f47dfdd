#include "importers/tflite/tensors.h"

#include <algorithm>
#include <cmath>

#include "core/element.h"
#include "importers/tflite/sparse.h"

namespace tensord::importer::tflite {

Ints ListOf(const flatbuffers::Vector<int32_t>* vector) {
  Ints list(std::min(SizeOf(vector), kMostOperands + 1));
  for (size_t i = 0; i < list.size(); ++i) list[i] = vector->Get(i);
  return list;
}

std::string TextOf(const flatbuffers::String* text) {
  constexpr int kMostBytes = 4096;
  return text != nullptr ? std::string(text->data(), std::min(SizeOf(text), kMostBytes)) : "";
}

StatusOr<DType> DTypeOf(const schema::Tensor& tensor) {
  using enum schema::Type;
  using enum DType;
  static constexpr std::pair<schema::Type, DType> kTypes[] = {
      {FLOAT32, kF32}, {FLOAT16, kF16}, {BFLOAT16, kBF16}, {FLOAT64, kF64}, {BOOL, kBool},
      {INT8, kI8},     {UINT8, kU8},    {INT16, kI16},     {UINT16, kU16},  {INT32, kI32},
      {UINT32, kU32},  {INT64, kI64},   {UINT64, kU64}};
  for (const auto& [type, dtype] : kTypes) {
    if (type == tensor.type()) return dtype;
  }
  const std::string name = EnumNameType(tensor.type());
  return Error(StatusCode::kUnimplemented, "the type %s",
               name.empty() ? std::to_string(static_cast<int>(tensor.type())) : name);
}

StatusOr<Shape> ShapeIn(const schema::Tensor& tensor) {
  if (SizeOf(tensor.shape()) > kMaxRank)
    return Error(StatusCode::kUnimplemented, "a tensor of rank %d", SizeOf(tensor.shape()));
  const Shape shape = ListOf(tensor.shape());
  if (std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; })) return shape;
  return InvalidArgument("a tensor's shape has a negative extent");
}

bool IsQuantized(const schema::Tensor& tensor) {
  const StatusOr<DType> dtype = DTypeOf(tensor);
  const schema::Quantization* quantization = tensor.quantization();
  return dtype.ok() && IsInteger(*dtype) && tensord::SizeOf(*dtype) <= 2 &&
         quantization != nullptr &&
         (SizeOf(quantization->scales()) > 1 ||
          (SizeOf(quantization->scales()) == 1 && quantization->scales()->Get(0) != 0));
}

int64_t ZeroPointOf(const schema::Quantization& quantization, int channel) {
  const int count = SizeOf(quantization.zero_points());
  if (count == 0) return 0;
  // The verifier lets these lie at any multiple of 4.
  const auto* first = reinterpret_cast<const std::byte*>(quantization.zero_points()->Data());
  return LoadAs<int64_t>(DType::kI64, first + std::min(channel, count - 1) * sizeof(int64_t));
}

TensorReader::TensorReader(const schema::Model& model, const Bytes& file, Builder& builder)
    : model_(model),
      file_(file),
      builder_(builder),
      spare_bytes_(std::ssize(file.view) * 32 + (16 << 20)) {}

Status TensorReader::Spend(int64_t bytes) {
  if (bytes > spare_bytes_)
    return InvalidArgument("its constants would take over 32 times the file's size");
  spare_bytes_ -= bytes;
  return {};
}

StatusOr<std::string_view> TensorReader::DataOf(const schema::Tensor& tensor) const {
  if (tensor.buffer() == 0) return std::string_view();
  TD_ASSIGN_OR_RETURN(const schema::Buffer* buffer,
                      At(model_.buffers(), tensor.buffer(), "buffer"));
  if (const auto* data = buffer->data(); SizeOf(data) > 0)
    return std::string_view(reinterpret_cast<const char*>(data->data()), data->size());
  if (buffer->offset() <= 1) return std::string_view();
  if (buffer->offset() > file_.view.size() || buffer->size() > file_.view.size() - buffer->offset())
    return InvalidArgument("its data lies past the end of the file");
  return file_.view.substr(buffer->offset(), buffer->size());
}

StatusOr<Value> TensorReader::Constant(const schema::Tensor& tensor) {
  if (tensor.is_variable()) return Status(StatusCode::kUnimplemented, "a variable tensor");
  if (tensor.quantization() != nullptr && tensor.quantization()->details_type() != 0)
    return Status(StatusCode::kUnimplemented, "quantization by blocks");
  TD_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(tensor));
  TD_ASSIGN_OR_RETURN(const Shape shape, ShapeIn(tensor));
  TD_ASSIGN_OR_RETURN(const TensorInfo info, TensorInfo::Dense(dtype, shape));
  TD_ASSIGN_OR_RETURN(const std::string_view stored, DataOf(tensor));
  Bytes data = {stored, file_.owner};
  if (tensor.sparsity() != nullptr) {
    TD_RETURN_IF_ERROR(Spend(info.dense_size()));
    TD_ASSIGN_OR_RETURN(std::string dense, Densify(*tensor.sparsity(), info, stored));
    data = Bytes::Own(std::move(dense));
  }
  if (data.view.empty() && info.num_elements() > 0) return Value();
  if (std::ssize(data.view) < info.dense_size())
    return InvalidArgument("it is %s, but has %d bytes of data", info.ToString(), data.view.size());
  return builder_.Constant(
      info,
      {data.owner, reinterpret_cast<const std::byte*>(data.view.empty() ? "" : data.view.data())});
}

StatusOr<TensorReader::Scaling> TensorReader::ScalingOf(const schema::Tensor& tensor) {
  const schema::Quantization& given = *tensor.quantization();
  const DType dtype = *DTypeOf(tensor);
  const int count = SizeOf(given.scales());
  const int64_t size = tensord::SizeOf(dtype);
  TD_RETURN_IF_ERROR(Spend(count * (size + int64_t{sizeof(float)})));
  std::vector<std::byte> zero_points(count * size);
  for (int i = 0; i < count; ++i) {
    const int64_t zero_point = ZeroPointOf(given, i);
    StoreAs(dtype, zero_point, &zero_points[i * size]);
    if (LoadAs<int64_t>(dtype, &zero_points[i * size]) != zero_point)
      return InvalidArgument("its zero point %d does not fit %s", zero_point, DTypeName(dtype));
  }
  const Shape shape = count == 1 ? Shape() : Shape{count};
  return Scaling{builder_.Constant(DType::kF32, shape, given.scales()->Data()),
                 builder_.Constant(dtype, shape, zero_points.data()),
                 SizeOf(tensor.shape()) == 1 ? 0 : given.axis()};
}

}  // namespace tensord::importer::tflite
