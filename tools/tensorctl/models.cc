#include "tools/tensorctl/models.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/model.h"
#include "core/text.h"
#include "tools/tensorctl/console.h"

namespace tensord {
namespace {

using Port = ModelDescription::Port;

template <typename T, typename Format>
std::string Join(const std::vector<T>& items, Format format) {
  return absl::StrJoin(items, ", ", [&](std::string* out, const T& item) { *out += format(item); });
}

// The port's extents as text: a number, or for a dynamic extent dynamic(name), where the name may
// be empty.
template <typename Format>
std::vector<std::string> ExtentsOf(const Port& port, Format dynamic) {
  std::vector<std::string> extents;
  for (const int64_t extent : port.shape.value_or(Shape())) {
    const size_t axis = extents.size();
    extents.push_back(
        extent >= 0 ? std::to_string(extent)
                    : dynamic(axis < port.extent_names.size() ? port.extent_names[axis] : ""));
  }
  return extents;
}

std::string PortJson(const Port& port) {
  const auto dynamic = [](const std::string& name) {
    return name.empty() ? "null" : JsonString(name);
  };
  return absl::StrFormat(
      R"({"name": %s, "dtype": "%s", "shape": %s})", JsonString(port.name), DTypeName(port.dtype),
      port.shape ? "[" + absl::StrJoin(ExtentsOf(port, dynamic), ", ") + "]" : "null");
}

std::string ModelJson(const ModelDescription& model) { return "{" + JsonFields(model) + "}"; }

void PrintModel(const ModelDescription& model) {
  PrintLine("%s (%s of weights)", model.name, Megabytes(model.weight_bytes));
  PrintPorts(model);
}

}  // namespace

StatusOr<Model> OpenModel(const Client& client, const std::string& work,
                          std::optional<Precision> precision) {
  if (!work.starts_with(kModelPrefix))
    return Model::Load(client, work, precision.value_or(Precision::kF32));
  if (precision)
    return InvalidArgument("a published model has the --precision with which it was loaded");
  return Model::Find(client, work.substr(kModelPrefix.size()));
}

std::string JsonFields(const ModelDescription& model) {
  return absl::StrFormat(
      R"("name": %s, "inputs": [%s], "outputs": [%s], "notes": [%s], "weight_bytes": %d)",
      JsonString(model.name), Join(model.inputs, PortJson), Join(model.outputs, PortJson),
      Join(model.notes, JsonString), model.weight_bytes);
}

void PrintPorts(const ModelDescription& model) {
  for (const Port& port : model.inputs) PrintLine("  input  %s", ToString(port));
  for (const Port& port : model.outputs) PrintLine("  output %s", ToString(port));
}

std::string Megabytes(int64_t bytes) {
  return absl::StrFormat("%.1f MB", static_cast<double>(bytes) / 1e6);
}

std::string ToString(const Port& port) {
  const auto dynamic = [](const std::string& name) {
    constexpr size_t kLongest = 24;  // Some exporters give a whole formula.
    return name.empty() || name.size() > kLongest ? "?" : name;
  };
  return absl::StrCat(port.name, ": ", DTypeName(port.dtype), "[",
                      port.shape ? absl::StrJoin(ExtentsOf(port, dynamic), ",") : "...", "]");
}

void PrintNotes(const ModelDescription& model) {
  for (const std::string& note : model.notes)
    absl::FPrintF(stderr, "tensorctl: note: %s\n", Printable(note));
}

Status LoadCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, command.client));
  TD_ASSIGN_OR_RETURN(const Model model, Model::Load(client, command.work,
                                                     command.precision.value_or(Precision::kF32)));
  PrintNotes(model.description());
  TD_RETURN_IF_ERROR(model.Publish(command.published_name));
  TD_ASSIGN_OR_RETURN(const Model published, Model::Find(client, command.published_name));
  PrintModel(published.description());
  return {};
}

Status UnloadCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, command.client));
  return client.Unpublish(command.published_name);
}

Status ModelsCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, command.client));
  TD_ASSIGN_OR_RETURN(const std::vector<ModelDescription> models, client.ListModels());
  if (command.json) {
    absl::PrintF("{\"models\": [%s]}\n", Join(models, ModelJson));
    return {};
  }
  for (const ModelDescription& model : models) {
    PrintModel(model);
    for (const std::string& note : model.notes) PrintLine("  note   %s", note);
  }
  return {};
}

}  // namespace tensord
