// Decodes ONNX's element types, and its ways of storing a tensor: raw bytes, typed fields, external
// data and sparse tensors. Translator reads initializers through it, and Node reads tensor
// attributes, on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_ONNX_TENSORS_H_
#define TENSORD_IMPORTERS_ONNX_TENSORS_H_

#include <map>

#include "importers/common/builder.h"
#include "importers/onnx/file.h"

namespace tensord::importer {

// Unimplemented, with the type's name, if there is no DType for it.
StatusOr<DType> DTypeFromOnnx(int64_t type);

// Makes constants of a file's tensors, once each. One that cannot be read gives a value with an
// error, which counts only if the value is used.
class TensorReader {
 public:
  TensorReader(ModelFile& file, Builder& builder) : file_(file), builder_(builder) {}

  Value Read(const onnx::TensorProto& tensor);
  Value Read(const onnx::SparseTensorProto& tensor);

 private:
  StatusOr<Value> Decode(const onnx::TensorProto& tensor);
  StatusOr<Value> Decode(const onnx::SparseTensorProto& tensor);
  Value Remember(const void* tensor, const std::string& name, const StatusOr<Value>& value);

  ModelFile& file_;
  Builder& builder_;
  std::map<const void*, Value> read_;
  // A budget for all sparse tensors once dense, since a few bytes of a file can describe a huge
  // one.
  int64_t sparse_bytes_left_ = int64_t{256} << 20;
};

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_TENSORS_H_
