// A converter expresses one TFLite operator in tensord's operators. Each family's file in this
// folder ends with a table of them; to support another operator, add a row there, and its options
// to schema.fbs. Translator calls them, on the thread that loads the model.
#ifndef TENSORD_IMPORTERS_TFLITE_CONVERTERS_H_
#define TENSORD_IMPORTERS_TFLITE_CONVERTERS_H_

#include <span>
#include <string_view>

#include "importers/tflite/node.h"

namespace tensord::importer::tflite {

struct Converter {
  std::string_view name;  // Of a built-in operator, or the code of a custom one.
  // Returns at least one output, real or as it is stored. It is passed `op`, the name of a tensord
  // operator, so that one function can serve several rows.
  Operands (*convert)(Node& n, Builder& b, const char* op);
  const char* op = nullptr;
};

std::span<const Converter> NetworkConverters();
std::span<const Converter> ElementwiseConverters();
std::span<const Converter> MovementConverters();
std::span<const Converter> IndexingConverters();
std::span<const Converter> DetectionConverters();
std::span<const Converter> ControlConverters();

// Applies an operator's fused activation.
Value Activate(Builder& b, Value x, schema::Activation activation);

}  // namespace tensord::importer::tflite

#endif  // TENSORD_IMPORTERS_TFLITE_CONVERTERS_H_
