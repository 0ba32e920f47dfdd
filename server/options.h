// tensord's command line.
#ifndef TENSORD_SERVER_OPTIONS_H_
#define TENSORD_SERVER_OPTIONS_H_

#include <optional>
#include <string>

namespace tensord {

struct DaemonOptions {
  std::string socket;
  std::string listen;
  bool insecure_listen = false;
  std::string cache_dir;
  int threads = 0;  // 0: as many as there are cores to use.
  int max_batch = 32;
  std::string opencl_device;
};

// Returns an exit code if the process should end here: after --help, or on a usage error.
std::optional<int> ParseDaemonOptions(int argc, char** argv, DaemonOptions& options);

}  // namespace tensord

#endif  // TENSORD_SERVER_OPTIONS_H_
