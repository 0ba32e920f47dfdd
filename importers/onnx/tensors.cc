#include "importers/onnx/tensors.h"

#include <bit>
#include <cstring>

#include "core/errors.h"
#include "core/text.h"

namespace tensord::importer {
namespace {

static_assert(std::endian::native == std::endian::little, "raw data is used as it is stored");

struct OnnxType {
  const char* name;
  std::optional<DType> dtype = {};
};

// By TensorProto.DataType.
constexpr OnnxType kTypes[] = {{"undefined"},
                               {"float", DType::kF32},
                               {"uint8", DType::kU8},
                               {"int8", DType::kI8},
                               {"uint16", DType::kU16},
                               {"int16", DType::kI16},
                               {"int32", DType::kI32},
                               {"int64", DType::kI64},
                               {"string"},
                               {"bool", DType::kBool},
                               {"float16", DType::kF16},
                               {"double", DType::kF64},
                               {"uint32", DType::kU32},
                               {"uint64", DType::kU64},
                               {"complex64", DType::kComplex64},
                               {"complex128"},
                               {"bfloat16", DType::kBF16},
                               {"float8e4m3fn"},
                               {"float8e4m3fnuz"},
                               {"float8e5m2"},
                               {"float8e5m2fnuz"},
                               {"uint4"},
                               {"int4"},
                               {"float4e2m1"},
                               {"float8e8m0"},
                               {"uint2"},
                               {"int2"}};

// The low `size` bytes of each number.
template <typename Number>
std::string Pack(const google::protobuf::RepeatedField<Number>& numbers, size_t size) {
  std::string bytes(numbers.size() * size, '\0');
  for (int i = 0; i < numbers.size(); ++i) std::memcpy(&bytes[i * size], &numbers[i], size);
  return bytes;
}

std::string TypedData(const onnx::TensorProto& tensor, DType dtype) {
  switch (dtype) {
    case DType::kF32:
    case DType::kComplex64:
      return Pack(tensor.float_data(), sizeof(float));
    case DType::kF64:
      return Pack(tensor.double_data(), sizeof(double));
    case DType::kI64:
      return Pack(tensor.int64_data(), sizeof(int64_t));
    case DType::kU32:
    case DType::kU64:
      return Pack(tensor.uint64_data(), SizeOf(dtype));
    default:
      return Pack(tensor.int32_data(), SizeOf(dtype));
  }
}

StatusOr<TensorInfo> InfoOf(DType dtype, const google::protobuf::RepeatedField<int64_t>& dims) {
  if (dims.size() > kMaxRank)
    return Error(StatusCode::kUnimplemented, "a tensor of rank %d", dims.size());
  TD_ASSIGN_OR_RETURN(TensorInfo info, TensorInfo::Dense(dtype, Shape(dims.begin(), dims.end())));
  if (info.is_dynamic()) return InvalidArgument("it has a negative extent");
  return info;
}

std::shared_ptr<const std::byte> Share(const Bytes& bytes) {
  return {bytes.owner, reinterpret_cast<const std::byte*>(bytes.view.data())};
}

}  // namespace

StatusOr<DType> DTypeFromOnnx(int64_t type) {
  if (type < 0 || type >= std::ssize(kTypes))
    return Error(StatusCode::kUnimplemented, "the type number %d", type);
  const OnnxType& known = kTypes[type];
  if (!known.dtype) return Error(StatusCode::kUnimplemented, "the type %s", known.name);
  return *known.dtype;
}

Value TensorReader::Read(const onnx::TensorProto& tensor) {
  const auto found = read_.find(&tensor);
  return found != read_.end() ? found->second : Remember(&tensor, tensor.name(), Decode(tensor));
}

Value TensorReader::Read(const onnx::SparseTensorProto& tensor) {
  const auto found = read_.find(&tensor);
  if (found != read_.end()) return found->second;
  return Remember(&tensor, tensor.values().name(), Decode(tensor));
}

Value TensorReader::Remember(const void* tensor, const std::string& name,
                             const StatusOr<Value>& value) {
  if (value.ok()) return read_[tensor] = *value;
  const Status& error = value.status();
  return read_[tensor] = builder_.Unknown(error.code() == StatusCode::kUnimplemented
                                              ? error
                                              : error.In("tensor " + Quoted(name)));
}

StatusOr<Value> TensorReader::Decode(const onnx::TensorProto& tensor) {
  if (tensor.has_segment()) return Error(StatusCode::kUnimplemented, "a tensor in segments");
  TD_ASSIGN_OR_RETURN(const DType dtype, DTypeFromOnnx(tensor.data_type()));
  TD_ASSIGN_OR_RETURN(const TensorInfo info, InfoOf(dtype, tensor.dims()));
  TD_ASSIGN_OR_RETURN(const std::optional<Bytes> raw, file_.RawData(tensor, info.dense_size()));
  const Bytes bytes = raw ? *raw : Bytes::Own(TypedData(tensor, dtype));
  if (std::ssize(bytes.view) != info.dense_size()) {
    return InvalidArgument("it has %d bytes; %s needs %d", bytes.view.size(), info.ToString(),
                           info.dense_size());
  }
  return builder_.Constant(info, Share(bytes));
}

StatusOr<Value> TensorReader::Decode(const onnx::SparseTensorProto& tensor) {
  TD_ASSIGN_OR_RETURN(const Value values, Decode(tensor.values()));
  TD_ASSIGN_OR_RETURN(const Value indices, Decode(tensor.indices()));
  TD_ASSIGN_OR_RETURN(const TensorInfo info, InfoOf(values->dtype, tensor.dims()));
  if (info.dense_size() > sparse_bytes_left_)
    return Error(StatusCode::kUnimplemented, "sparse tensors that fill over 256 MiB");
  sparse_bytes_left_ -= info.dense_size();

  // Each index is a position in the flat tensor, or a row of coordinates.
  const int64_t count = values->num_elements;
  const bool is_flat = indices->shape == Shape{count};
  if (indices->dtype != DType::kI64 || (!is_flat && indices->shape != Shape{count, info.rank()}))
    return InvalidArgument("its indices must be int64, with one entry or row for each value");
  const Shape extents = is_flat ? Shape{info.num_elements()} : info.shape();
  const int64_t size = info.element_size();
  const std::byte* next = indices->data.get();
  std::string dense(info.dense_size(), '\0');
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      int64_t index = 0;
      std::memcpy(&index, std::exchange(next, next + sizeof(index)), sizeof(index));
      if (index < 0 || index >= extent || dense.empty())
        return InvalidArgument("it has the index %d; it must be under %d", index, extent);
      position = position * extent + index;
    }
    std::memcpy(&dense[position * size], values->data.get() + i * size, size);
  }
  return builder_.Constant(info, Share(Bytes::Own(std::move(dense))));
}

}  // namespace tensord::importer
