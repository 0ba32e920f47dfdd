// The ONNX importer's entry point: it translates a model to a Graph. No shapes are inferred here:
// shape arithmetic becomes nodes and computed attributes, which the daemon folds for each set of
// input shapes. Import calls it (importers/import.h), on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_ONNX_IMPORTER_H_
#define TENSORD_IMPORTERS_ONNX_IMPORTER_H_

#include <filesystem>

#include "core/imported_model.h"
#include "importers/common/bytes.h"
#include "importers/common/target.h"

namespace tensord::importer {

// The newest opset whose meanings are known.
inline constexpr int64_t kNewestOpset = 29;

// `path` is where the bytes came from, or is empty. External data lies beside it.
StatusOr<Imported> ImportOnnx(const Bytes& bytes, const std::filesystem::path& path,
                              const Target& target);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_IMPORTER_H_
