// The TFLite importer's entry point: it verifies a file and translates it to a Graph. Of the shapes
// in the file it relies on ranks and channels alone, so a model's inputs can be resized. Import
// calls it (importers/import.h), on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_TFLITE_IMPORTER_H_
#define TENSORD_IMPORTERS_TFLITE_IMPORTER_H_

#include <string_view>

#include "core/imported_model.h"
#include "importers/common/bytes.h"
#include "importers/common/target.h"

namespace tensord::importer {

bool IsTflite(std::string_view file);
StatusOr<Imported> ImportTflite(const Bytes& file, const Target& target);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_TFLITE_IMPORTER_H_
