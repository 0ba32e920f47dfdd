// Parses tensorctl's command line into a Command. The flags of `run` and `bench` depend on their
// "work": the operator, model or program that they run. So the line is parsed twice, on the main
// thread: by main to find the work, and then by LoadJob with that work's flags.
#ifndef TENSORD_TOOLS_TENSORCTL_COMMAND_LINE_H_
#define TENSORD_TOOLS_TENSORCTL_COMMAND_LINE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/client.h"
#include "client/model.h"
#include "core/operator_description.h"
#include "core/run_options.h"

namespace tensord {

// The flags that say how a picture becomes a model's input, and which classes are printed.
struct PhotoFlags {
  bool any_preprocessing() const { return !size.empty() || !preprocess.empty(); }

  Ints size;              // Width and height, or empty.
  Attributes preprocess;  // Attributes of the operator `preprocess`.
  std::string labels;
  std::optional<int64_t> top;
  std::optional<double> threshold;  // Of a box's score.
};

struct Command {
  std::string name;
  std::string target;
  ClientOptions client;
  bool json = false;
  bool markdown = false;

  // For `ops`, `run` and `bench`: an operator, a model or a program. For `load` and `check`: a
  // model.
  std::string work;
  // For `load` and `unload`.
  std::string published_name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  std::optional<Precision> precision;  // For a model's file.
  PhotoFlags photo;
  std::map<std::string, Ints> shapes;  // Of the inputs that tensorctl makes up, by name.
  bool profile = false;
  bool mask = false;
  RunOptions options;
  std::optional<double> scale;
  std::optional<int64_t> zero_point;
  double seconds = 2;
  double limit = 300;  // The seconds that `report` may take.
  int clients = 1;
  // For `top`: how many screens. 0 is until interrupted on a terminal, and otherwise one.
  int count = 0;

  // The whole command line, for the second parse.
  std::vector<std::string> arguments;
};

// Thrown once help or a usage error has been printed.
struct EarlyExit {
  int code;
};

// What the work of `run` or `bench` adds to the command line.
struct WorkSyntax {
  std::vector<AttributeDescription> attributes = {};
  bool needs_input = true;
  bool is_model = false;  // It has PhotoFlags, and needs no -o.
};

// With `work` null, `run` and `bench` accept unknown flags, which may be the work's.
Command ParseCommand(std::vector<std::string> arguments, const WorkSyntax* work);

// "--keep-dims" for "keep_dims".
std::string FlagOf(const AttributeDescription& attribute);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_COMMAND_LINE_H_
