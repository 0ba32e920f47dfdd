// ModelFile reads and parses an ONNX file and its external data. Weights are not copied into the
// protobuf messages: they point into snapshots of the files (importers/common/snapshot.h).
// importer.cc opens one, and Translator and TensorReader read it, on the thread that loads the
// model.
#ifndef TENSORD_IMPORTERS_ONNX_FILE_H_
#define TENSORD_IMPORTERS_ONNX_FILE_H_

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"
#include "importers/common/bytes.h"
#include "onnx.pb.h"

namespace tensord::importer {

// A serialized protobuf message, split into the values of one length-delimited field (`chosen`) and
// all other fields (`rest`). This also reaches fields that are newer than the generated classes.
struct Fields {
  std::vector<std::string_view> chosen;
  std::string rest;
};
StatusOr<Fields> SplitFields(std::string_view message, int number);

class ModelFile {
 public:
  // `path` is where the bytes came from, or is empty.
  static StatusOr<std::unique_ptr<ModelFile>> Parse(const Bytes& bytes,
                                                    const std::filesystem::path& path);

  // The main graph's initializers lack their raw_data: RawData has it.
  const onnx::ModelProto& model() const { return model_; }
  // The bytes of a tensor of the model, or nullopt if it uses typed fields such as float_data.
  // `size` is the length to read from external data that does not state one.
  StatusOr<std::optional<Bytes>> RawData(const onnx::TensorProto& tensor, int64_t size);

  // The snapshots that are backed by a file, so that their pages may be dropped and read again.
  const std::vector<std::shared_ptr<const Mapping>>& mappings() const { return mappings_; }

 private:
  Status ParseModel(const Bytes& bytes);
  StatusOr<Bytes> ExternalFile(const std::string& location);
  StatusOr<Bytes> ExternalData(const onnx::TensorProto& tensor, int64_t size);

  onnx::ModelProto model_;
  std::map<const onnx::TensorProto*, Bytes> raw_data_;
  // Where external data may lie. The first is the model's own folder, to which locations are
  // relative.
  std::vector<std::filesystem::path> folders_;
  std::map<std::filesystem::path, Bytes> external_;
  std::vector<std::shared_ptr<const Mapping>> mappings_;
};

}  // namespace tensord::importer

#endif  // TENSORD_IMPORTERS_ONNX_FILE_H_
