// Writes some nodes of ONNX Runtime's graph as an ONNX file of their own, which the library can
// load. partitions.cc calls it, on the thread that makes a session.
#ifndef TENSORD_TOOLS_ONNXRUNTIME_MODEL_WRITER_H_
#define TENSORD_TOOLS_ONNXRUNTIME_MODEL_WRITER_H_

#include <span>
#include <string>

#include "tools/onnxruntime/ort_api.h"

namespace tensord::provider {

// `nodes` are of `graph`, in its order. The file's inputs are the values that they take from
// outside, but for constants, which it holds. Its outputs are those that anything outside takes.
// Throws if a value or an attribute is of a kind that no such file could run, as a sequence is.
std::string WriteModel(const OrtGraph* graph, std::span<const OrtNode* const> nodes);

}  // namespace tensord::provider

#endif  // TENSORD_TOOLS_ONNXRUNTIME_MODEL_WRITER_H_
