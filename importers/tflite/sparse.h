// Expands a sparse constant of a TFLite file. TensorReader calls it, on the thread that loads the
// model.
#ifndef TENSORD_IMPORTERS_TFLITE_SPARSE_H_
#define TENSORD_IMPORTERS_TFLITE_SPARSE_H_

#include <string>
#include <string_view>

#include "core/tensor_info.h"
#include "schema_generated.h"

namespace tensord::importer::tflite {

// The elements of `dense`, of which `stored` has those that `sparsity` lists. The rest are zero
// bytes.
StatusOr<std::string> Densify(const schema::Sparsity& sparsity, const TensorInfo& dense,
                              std::string_view stored);

}  // namespace tensord::importer::tflite

#endif  // TENSORD_IMPORTERS_TFLITE_SPARSE_H_
