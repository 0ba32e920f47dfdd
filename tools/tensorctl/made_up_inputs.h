// Makes up inputs for a model, for `tensorctl bench` and `check` when they are given no files. They
// call it on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_MADE_UP_INPUTS_H_
#define TENSORD_TOOLS_TENSORCTL_MADE_UP_INPUTS_H_

#include <map>
#include <string>

#include "client/model.h"

namespace tensord {

// `shapes` are those that the user gave, by name. For the extents that are still open it tries a
// few lengths, until the model takes one. The values are the same each time.
StatusOr<Tensors> MakeUpInputs(const Client& client, const Model& model,
                               const std::map<std::string, Ints>& shapes);

// Such as "image: f32[1,3,224,224]", joined by commas.
std::string DescribeInputs(const Model& model, const Tensors& inputs);
std::vector<TensorInfo> InfosOf(const Tensors& tensors);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_MADE_UP_INPUTS_H_
