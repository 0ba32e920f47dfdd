// `tensorctl load`, `unload` and `models`, which publish, withdraw and list the models that clients
// run by name; and helpers with which `run` and `bench` describe a model. main calls the commands,
// on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_MODELS_H_
#define TENSORD_TOOLS_TENSORCTL_MODELS_H_

#include "core/model_description.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

Status LoadCommand(const Command& command);
Status UnloadCommand(const Command& command);
Status ModelsCommand(const Command& command);

// Prints the importer's notes on the model to standard error.
void PrintNotes(const ModelDescription& model);
// `work` is a file, or "model:" and the name of a published model.
StatusOr<Model> OpenModel(const Client& client, const std::string& work,
                          std::optional<Precision> precision);
// The fields of a JSON object, without braces.
std::string JsonFields(const ModelDescription& model);
void PrintPorts(const ModelDescription& model);
// Such as "12.3 MB".
std::string Megabytes(int64_t bytes);
// Such as "image: f32[batch,3,224,224]".
std::string ToString(const ModelDescription::Port& port);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_MODELS_H_
