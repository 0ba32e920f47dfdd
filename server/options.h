// The daemon's settings: defaults that suit the machine, overridden by the config file and then by
// the command line. main() reads them once, before any other thread starts.
#ifndef TENSORD_SERVER_OPTIONS_H_
#define TENSORD_SERVER_OPTIONS_H_

#include <optional>
#include <string>

#include "server/session/engine.h"
#include "server/transport/access.h"

namespace tensord {

struct DaemonOptions {
  std::string socket;
  std::string listen;
  std::string listen_http;
  std::string metrics;
  Duration silence_timeout = std::chrono::seconds(20);
  Access access;
  Engine::Options engine;
};

// Returns an exit code if the process should end here: after --help or --check-config, or on an
// error.
std::optional<int> ParseDaemonOptions(int argc, char** argv, DaemonOptions& options);

}  // namespace tensord

#endif  // TENSORD_SERVER_OPTIONS_H_
