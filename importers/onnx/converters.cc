#include "importers/onnx/converters.h"

namespace tensord::importer {

const Converter* FindConverter(std::string_view name, std::string_view domain) {
  for (const auto family :
       {ElementwiseConverters, MovementConverters, IndexingConverters, ReductionConverters,
        NetworkConverters, NormalizationConverters, QuantizedConverters, EinsumConverters,
        ControlConverters, RecurrentConverters, AttentionConverters, SignalConverters,
        SamplingConverters, LossConverters, MicrosoftConverters, FusedConverters}) {
    const bool is_microsoft = family == MicrosoftConverters || family == FusedConverters;
    if (domain != (is_microsoft ? "com.microsoft" : "")) continue;
    for (const Converter& converter : family()) {
      if (converter.name == name) return &converter;
    }
  }
  return nullptr;
}

}  // namespace tensord::importer
