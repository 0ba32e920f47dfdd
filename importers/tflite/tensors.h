// Reads the tensors of a verified TFLite file: their types, shapes and quantization, and the
// elements of constants, dense or sparse. The verifier checks offsets alone, so every index and
// size is checked here. The importer calls it on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_TFLITE_TENSORS_H_
#define TENSORD_IMPORTERS_TFLITE_TENSORS_H_

#include <cstdint>
#include <string>

#include "core/errors.h"
#include "importers/common/builder.h"
#include "importers/common/bytes.h"
#include "schema_generated.h"

namespace tensord::importer::tflite {

// The most inputs, or outputs, of an operator or a subgraph.
inline constexpr int kMostOperands = 4096;

// The file may lack any vector or string. These take that as an empty one.
template <typename T>
int SizeOf(const flatbuffers::Vector<T>* vector) {
  return vector != nullptr ? static_cast<int>(vector->size()) : 0;
}
template <typename T>
StatusOr<const T*> At(const flatbuffers::Vector<flatbuffers::Offset<T>>* vector, int64_t index,
                      const char* what) {
  if (index >= 0 && index < SizeOf(vector)) return vector->Get(index);
  return InvalidArgument("it refers to %s %d, but has only %d", what, index, SizeOf(vector));
}
// These two stop at a length that no sound file reaches, since many tables may share one vector.
Ints ListOf(const flatbuffers::Vector<int32_t>* vector);
std::string TextOf(const flatbuffers::String* text);

StatusOr<DType> DTypeOf(const schema::Tensor& tensor);
StatusOr<Shape> ShapeIn(const schema::Tensor& tensor);
// Whether its integers stand for other numbers.
bool IsQuantized(const schema::Tensor& tensor);
int64_t ZeroPointOf(const schema::Quantization& quantization, int channel);

class TensorReader {
 public:
  // All three must outlive this.
  TensorReader(const schema::Model& model, const Bytes& file, Builder& builder);

  // Null if the tensor has no data in the file.
  StatusOr<Value> Constant(const schema::Tensor& tensor);

  // Scalars, or vectors along `axis`.
  struct Scaling {
    Value scale;
    Value zero_point;
    int64_t axis;
  };
  // The tensor must be quantized.
  StatusOr<Scaling> ScalingOf(const schema::Tensor& tensor);

 private:
  StatusOr<std::string_view> DataOf(const schema::Tensor& tensor) const;
  // Bounds the memory that a small file can claim.
  Status Spend(int64_t bytes);

  const schema::Model& model_;
  const Bytes& file_;
  Builder& builder_;
  int64_t spare_bytes_;
};

}  // namespace tensord::importer::tflite

#endif  // TENSORD_IMPORTERS_TFLITE_TENSORS_H_
