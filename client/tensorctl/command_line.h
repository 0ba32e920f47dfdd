// tensorctl's command line. An operator's flags come from the daemon, so `run` and `bench` are
// parsed twice: first without them, then with.
#ifndef TENSORD_CLIENT_TENSORCTL_COMMAND_LINE_H_
#define TENSORD_CLIENT_TENSORCTL_COMMAND_LINE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/client.h"
#include "core/operator_description.h"
#include "core/run_options.h"

namespace tensord {

struct Command {
  std::string name;
  std::string target;
  ClientOptions client;
  bool json = false;
  bool markdown = false;

  // For `ops`, `run` and `bench`: an operator, or a program's file.
  std::string work;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  RunOptions options;
  std::optional<double> scale;
  std::optional<int64_t> zero_point;
  double seconds = 2;
  int clients = 1;
  // For `top`: how many screens. 0 is until interrupted on a terminal, and otherwise one.
  int count = 0;

  std::vector<std::string> arguments;
};

// Thrown once help or a usage error has been printed.
struct EarlyExit {
  int code;
};

// With `attributes` null, flags that are not known are let pass.
Command ParseCommand(std::vector<std::string> arguments,
                     const std::vector<AttributeDescription>* attributes);

// "--keep-dims" for "keep_dims".
std::string FlagOf(const AttributeDescription& attribute);

}  // namespace tensord

#endif  // TENSORD_CLIENT_TENSORCTL_COMMAND_LINE_H_
