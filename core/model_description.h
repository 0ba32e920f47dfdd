// What a caller must know of a model to run it: the names, types and shapes of its inputs and
// outputs, and the file's metadata. An importer fills it in, the daemon keeps it for a published
// model, and clients and tensorctl read it. It is plain data with no lock of its own, and one of
// the client library's public headers.
#ifndef TENSORD_CORE_MODEL_DESCRIPTION_H_
#define TENSORD_CORE_MODEL_DESCRIPTION_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "core/shape.h"
#include "core/tensor_info.h"

namespace tensord {

struct ModelDescription {
  // An input or an output.
  struct Port {
    // Whether the input can be this tensor.
    Status Check(const TensorInfo& info) const;

    std::string name;
    DType dtype = DType::kF32;
    // Absent if even the rank is unknown. Extents may be kDynamic.
    std::optional<Shape> shape = {};
    // Empty, or for each axis what the author calls its extent, such as "batch", or "".
    std::vector<std::string> extent_names = {};
    // Set if the output's first extent is only an upper bound: the index of the program output that
    // says how many rows hold results. Such counts come after the outputs that have ports.
    std::optional<int> count_output = {};
    // The numbers that its integers stand for, if the file says. Tensors need not carry it.
    std::optional<Quantization> quantization = {};
    // The shape that the file suggests, if that is not `shape`.
    std::optional<Shape> usual_shape = {};
    // Its place among the tensors of a TFLite file. The daemon does not keep this.
    std::optional<int> index = {};
  };

  // What a model's file says about it. The texts may be any bytes.
  struct Metadata {
    std::string producer_name = {};
    std::string domain = {};
    std::string description = {};
    std::string graph_name = {};
    std::string graph_description = {};
    std::optional<int64_t> version = {};
    std::map<std::string, std::string> custom = {};  // Such as the names of the classes.
  };

  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // What a user should be told, such as that the CPU cannot compute in f16.
  std::vector<std::string> notes = {};
  // The daemon sets these for a published model.
  int64_t weight_bytes = 0;
  std::string program = {};  // Equal for equal models.
  // Of a published model, the daemon keeps only `custom`.
  Metadata metadata = {};
  // The constants that Model::Overriding can turn into inputs. A published model has none.
  std::vector<Port> overridable = {};
};

}  // namespace tensord

#endif  // TENSORD_CORE_MODEL_DESCRIPTION_H_
