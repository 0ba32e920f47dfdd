// What `run` and `bench` share: a connection, a program and its inputs, from the command line.
#ifndef TENSORD_TOOLS_TENSORCTL_JOB_H_
#define TENSORD_TOOLS_TENSORCTL_JOB_H_

#include <optional>

#include "client/client.h"
#include "client/model.h"
#include "tools/tensorctl/command_line.h"
#include "tools/tensorctl/picture.h"

namespace tensord {

struct LoadedJob {
  Command command;  // With the flags of its work.
  Program program;
  Tensors inputs;  // In the client's shared memory, where it has any.
  // If the work is a model, whose Trim the program's results need.
  std::optional<Model> model = {};
  bool has_photo = false;   // Whether the program turns a picture into the model's input.
  SourceImage source = {};  // What the model gets as its first input.
};

StatusOr<LoadedJob> LoadJob(const Command& command);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_JOB_H_
