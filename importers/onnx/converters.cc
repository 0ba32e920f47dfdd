#include "importers/onnx/converters.h"

namespace tensord::importer {

const Converter* FindConverter(std::string_view name) {
  for (const auto family :
       {ElementwiseConverters, MovementConverters, IndexingConverters, ReductionConverters,
        NetworkConverters, NormalizationConverters, QuantizedConverters, EinsumConverters}) {
    for (const Converter& converter : family()) {
      if (converter.name == name) return &converter;
    }
  }
  return nullptr;
}

}  // namespace tensord::importer
