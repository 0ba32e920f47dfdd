// Model loads a neural network into the daemon and runs it. Applications, the Python module and
// tensorctl call it, from any thread. Load and Parse are defined in importers/load.cc.
//
//   Model model = Model::Load(client, "resnet18.onnx").value();
//   Tensor logits = model.Run({image}).value().output();
#ifndef TENSORD_CLIENT_MODEL_H_
#define TENSORD_CLIENT_MODEL_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "client/client.h"
#include "core/graph.h"
#include "core/model_description.h"
#include "core/run_options.h"
#include "core/status.h"

namespace tensord {

namespace internal {
class ModelState;
}
namespace importer {
struct Imported;
}

// The arithmetic of a model's convolutions and matrix products of f32. With kF16, a device that
// has half precision uses it; inputs and outputs stay f32. If the CPU has none, there is a note.
enum class Precision : uint8_t { kF32, kF16 };

// An ONNX or a TFLite model, prepared in the daemon. Copyable and thread-safe.
//
// Inputs and outputs are in the order of description(). An input whose values decide a shape, such
// as the second of a Reshape, is "bound": each of its first few values gets a program of its own,
// in which that shape is fixed.
class Model {
 public:
  // Fails with Unimplemented, listing all that the daemon lacks to run the model, or with
  // InvalidArgument for a damaged file. External data must lie in or below the file's folder. The
  // model does not change when its files do: large ones are copied to $TMPDIR or /var/tmp, for as
  // long as it is in use.
  static StatusOr<Model> Load(const Client& client, const std::filesystem::path& path);
  static StatusOr<Model> Load(const Client& client, const std::filesystem::path& path,
                              Precision precision);
  // The same for the bytes of a file, which are copied. It cannot have external data.
  static StatusOr<Model> Parse(const Client& client, std::string_view bytes);
  static StatusOr<Model> Parse(const Client& client, std::string_view bytes, Precision precision);
  // The model that was published under `name`, or NotFound.
  static StatusOr<Model> Find(const Client& client, const std::string& name);

  const ModelDescription& description() const;

  // The same model, with these of description().overridable as further inputs, in this order.
  StatusOr<Model> Overriding(const std::vector<std::string>& names) const;
  // The same model, with inputs that take any extents, whatever the file declares. A run fails if
  // the layers cannot take them.
  StatusOr<Model> Resizable() const;

  // `outputs` has a tensor for each output of description(), or is empty; they are then allocated.
  // An output whose number of rows depends on the data, as NonMaxSuppression's does, has a "count":
  // a further output of the program, which says how many rows hold results. Such an output comes
  // back as a view of those rows.
  StatusOr<RunResult> Run(const Tensors& inputs, const Tensors& outputs = {},
                          const RunOptions& options = {}) const;

  // The program that Run would use, for Submit and Validate. It takes all the inputs, but may
  // go on using the values that the bound ones have now. Its outputs are those of description(),
  // followed by their counts.
  StatusOr<Program> ProgramFor(const Tensors& inputs) const;
  // Turns a result of that program into what Run would return: it cuts each output to its count,
  // and drops the counts.
  StatusOr<RunResult> Trim(RunResult result) const;

  // Appends the model to `graph`, and returns the names of its outputs and then of their counts.
  // Each value must have the type and the fixed extents that the model's file declares.
  StatusOr<std::vector<std::string>> AddTo(Graph& graph,
                                           const std::vector<std::string>& inputs) const;

  // Preparing a graph made with AddTo reads the model's files into this process's memory again.
  // This releases those pages.
  void ReleasePages() const;

  // As Client::Publish.
  Status Publish(const std::string& name) const;

 private:
  static StatusOr<Model> From(const Client& client, StatusOr<importer::Imported> imported);
  explicit Model(std::shared_ptr<internal::ModelState> state) : state_(std::move(state)) {}

  std::shared_ptr<internal::ModelState> state_;
};

}  // namespace tensord

#endif  // TENSORD_CLIENT_MODEL_H_
