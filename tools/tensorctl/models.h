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
// Such as "image: f32[batch,3,224,224]".
std::string ToString(const ModelDescription::Port& port);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_MODELS_H_
