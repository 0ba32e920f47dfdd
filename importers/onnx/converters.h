// For each ONNX operator that is supported, how to say it in tensord's operators.
#ifndef TENSORD_IMPORTERS_ONNX_CONVERTERS_H_
#define TENSORD_IMPORTERS_ONNX_CONVERTERS_H_

#include <span>
#include <string_view>

#include "importers/onnx/builder.h"
#include "importers/onnx/node.h"

namespace tensord::importer {

struct Converter {
  std::string_view name;
  // Returns the outputs that it can make. It is given `op`, so that one function serves a family.
  Values (*convert)(Node& n, Builder& b, const char* op);
  const char* op = nullptr;
  // The first opset in which the operator has a meaning that this knows.
  int since = 1;
};

// Null if there is none.
const Converter* FindConverter(std::string_view name);

// The families.
std::span<const Converter> ElementwiseConverters();
std::span<const Converter> MovementConverters();
std::span<const Converter> IndexingConverters();
std::span<const Converter> ReductionConverters();
std::span<const Converter> NetworkConverters();
std::span<const Converter> NormalizationConverters();
std::span<const Converter> QuantizedConverters();
std::span<const Converter> EinsumConverters();

// A convolution with the node's attributes, and any others. `bias` may be null.
Value Convolve(Node& n, Builder& b, const char* op, Value x, Value weights, Value bias,
               Attributes attributes = {});

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_CONVERTERS_H_
