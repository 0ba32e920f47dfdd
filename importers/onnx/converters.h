// A converter expresses one ONNX operator in tensord's operators. Each family's file in this
// folder, such as elementwise.cc, ends with a table of them; to support another operator, add a row
// there. Translator looks up and calls the converter of each node, on the thread that loads the
// model.
#ifndef TENSORD_IMPORTERS_ONNX_CONVERTERS_H_
#define TENSORD_IMPORTERS_ONNX_CONVERTERS_H_

#include <span>
#include <string_view>

#include "importers/common/builder.h"
#include "importers/onnx/node.h"

namespace tensord::importer {

struct Converter {
  std::string_view name;
  // Returns the node's outputs, or as many of the first ones as it supports. It is passed `op`, the
  // name of a tensord operator, so that one function can serve several ONNX operators.
  Values (*convert)(Node& n, Builder& b, const char* op);
  const char* op = nullptr;
  // The oldest opset whose definition of the operator this implements.
  int since = 1;
};

// Null if there is none. The empty domain is ONNX's own.
const Converter* FindConverter(std::string_view name, std::string_view domain = "");

// The families.
std::span<const Converter> ElementwiseConverters();
std::span<const Converter> MovementConverters();
std::span<const Converter> IndexingConverters();
std::span<const Converter> ReductionConverters();
std::span<const Converter> NetworkConverters();
std::span<const Converter> NormalizationConverters();
std::span<const Converter> QuantizedConverters();
std::span<const Converter> EinsumConverters();
std::span<const Converter> ControlConverters();
std::span<const Converter> RecurrentConverters();
std::span<const Converter> AttentionConverters();
std::span<const Converter> SignalConverters();
std::span<const Converter> SamplingConverters();
std::span<const Converter> LossConverters();
// ONNX Runtime's operators, of the domain com.microsoft.
std::span<const Converter> MicrosoftConverters();
std::span<const Converter> FusedConverters();

// A convolution with the node's attributes, and any others. The second input is the weights.
Value Convolve(Node& n, Builder& b, const char* op, const Values& inputs,
               Attributes attributes = {});
// An LSTM whose weights are stored in 8 bits. It is computed in f32.
Values QuantizedLstm(Node& n, Builder& b, const char* op);
// Rounded as ONNX's own is.
Value SoftmaxAlong(Builder& b, Value x, int64_t axis);

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_CONVERTERS_H_
