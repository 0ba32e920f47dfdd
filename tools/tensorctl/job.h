// LoadJob does the setup that `run` and `bench` share: it connects, prepares the operator, model or
// program that the command line names, and reads the input files into tensors. `run` calls it on
// the main thread, and `bench` in each of its client processes.
#ifndef TENSORD_TOOLS_TENSORCTL_JOB_H_
#define TENSORD_TOOLS_TENSORCTL_JOB_H_

#include <optional>

#include "client/client.h"
#include "client/model.h"
#include "tools/tensorctl/command_line.h"
#include "tools/tensorctl/picture.h"

namespace tensord {

struct LoadedJob {
  Client client;
  Command command;  // Parsed again, with the flags of the operator or model.
  Program program;
  Tensors inputs;  // In the client's shared memory, where it has any.
  // Set if the work is a model. The program's results must then go through its Trim.
  std::optional<Model> model = {};
  bool has_photo = false;   // Whether the program turns a picture into the model's first input.
  SourceImage source = {};  // What the model gets as its first input.
  bool has_made_up_inputs = false;
};

StatusOr<LoadedJob> LoadJob(const Command& command);
// Prints the model's notes, and any inputs that were made up, to standard error.
void PrintNotes(const LoadedJob& job);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_JOB_H_
