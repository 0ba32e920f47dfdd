// Builds the nodes that turn a decoded picture into a model's input: resizing, normalization,
// layout and type. LoadJob calls it, on the main thread, when a model is given a PNG or JPEG; the
// nodes run in the daemon.
#ifndef TENSORD_TOOLS_TENSORCTL_PHOTO_H_
#define TENSORD_TOOLS_TENSORCTL_PHOTO_H_

#include <string>

#include "core/graph.h"
#include "core/model_description.h"
#include "tools/tensorctl/command_line.h"

namespace tensord {

// Whether a model's input is an image with its channels last.
bool IsChannelsLast(const ModelDescription::Port& port);

// The width and the height for which the model was made, if its file says; otherwise empty.
Ints SizeInMetadata(const ModelDescription& model);
// Sets the size and the fit as the model's file has them, unless the user gave them.
void TakeDefaultsFromMetadata(const ModelDescription& model, PhotoFlags& flags);

// Adds the nodes that make the value `picture`, which `info` describes, fit `port`. Returns the
// name of their result.
StatusOr<std::string> AddPreprocessing(Graph& graph, const std::string& picture,
                                       const TensorInfo& info, const ModelDescription::Port& port,
                                       const PhotoFlags& flags);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_PHOTO_H_
