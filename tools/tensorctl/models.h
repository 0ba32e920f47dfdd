// The commands for published models.
#ifndef TENSORD_TOOLS_TENSORCTL_MODELS_H_
#define TENSORD_TOOLS_TENSORCTL_MODELS_H_

#include "core/model_description.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

Status LoadCommand(const Command& command);
Status UnloadCommand(const Command& command);
Status ModelsCommand(const Command& command);

// To standard error.
void PrintNotes(const ModelDescription& model);
// Such as "image: f32[batch,3,224,224]".
std::string ToString(const ModelDescription::Port& port);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_MODELS_H_
