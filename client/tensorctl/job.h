// What `run` and `bench` share: a connection, a program and its inputs, from the command line.
#ifndef TENSORD_CLIENT_TENSORCTL_JOB_H_
#define TENSORD_CLIENT_TENSORCTL_JOB_H_

#include <string>
#include <vector>

#include "client/client.h"
#include "client/tensorctl/command_line.h"

namespace tensord {

struct LoadedJob {
  Command command;  // With its attributes.
  Program program;
  size_t num_outputs;
  Tensors inputs;  // In the client's shared memory, where it has any.
};

StatusOr<LoadedJob> LoadJob(const Command& command);

StatusOr<OperatorDescription> FindDescription(const std::vector<OperatorDescription>& operators,
                                              const std::string& name);

Status RunCommand(const Command& command);

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSORCTL_JOB_H_
