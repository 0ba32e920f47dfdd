#include "server/options.h"

#include <arpa/inet.h>

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>

#include "core/text.h"
#include "proto/unix_socket.h"

namespace tensord {
namespace {

std::string DefaultCacheDirectory() {
  // systemd sets the first, for a unit with CacheDirectory=.
  for (const auto& [variable, suffix] :
       {std::pair("CACHE_DIRECTORY", ""), std::pair("XDG_CACHE_HOME", "/tensord"),
        std::pair("HOME", "/.cache/tensord")}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::string(value) + suffix;
  }
  return "";
}

bool IsLoopback(const std::string& host) {
  in_addr address = {};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

void CheckListen(const DaemonOptions& options) {
  if (options.listen.empty()) return;
  const size_t colon = options.listen.rfind(':');
  const std::string port = colon == std::string::npos ? "" : options.listen.substr(colon + 1);
  if (colon == 0 || port.empty() || port.size() > 5 ||
      port.find_first_not_of("0123456789") != std::string::npos || std::stoi(port) > 65535) {
    throw CLI::ValidationError(
        "--listen", Quoted(options.listen) + " must be HOST:PORT, with a port up to 65535");
  }
  if (!IsLoopback(options.listen.substr(0, colon)) && !options.insecure_listen) {
    throw CLI::ValidationError(
        "--listen",
        Quoted(options.listen) +
            " is not a loopback address, and calls there would be neither authenticated nor "
            "encrypted; add --insecure-listen if the network is trusted");
  }
}

}  // namespace

std::optional<int> ParseDaemonOptions(int argc, char** argv, DaemonOptions& options) {
  options.socket = kDefaultSocket;
  options.cache_dir = DefaultCacheDirectory();
  CLI::App app("Runs tensor operators for other processes, on the CPU and an OpenCL device.",
               "tensord");
  app.set_version_flag("--version", "tensord " TENSORD_VERSION);
  app.add_option("--socket", options.socket,
                 "The Unix socket. PATH.shm and PATH.lock go beside it.")
      ->type_name("PATH")
      ->capture_default_str();
  app.add_option("--listen", options.listen, "Also serve on TCP. Port 0 takes a free one.")
      ->type_name("HOST:PORT");
  app.add_flag("--insecure-listen", options.insecure_listen,
               "Allow --listen on an address other than loopback.");
  app.add_option("--cache-dir", options.cache_dir, "Where compiled kernels and timings are kept.")
      ->type_name("DIR")
      ->capture_default_str();
  app.add_option("--threads", options.threads, "CPU workers. Default: one for each usable core.")
      ->check(CLI::Range(1, 1024));
  app.add_option("--max-batch", options.max_batch, "The most runs in a batch.")
      ->check(CLI::Range(1, 1024))
      ->capture_default_str();
  app.add_option("--opencl-device", options.opencl_device,
                 "Part of a device's or platform's name, or none. Default: the best device.")
      ->type_name("NAME|none");
  app.set_config("--config", "",
                 "A file of `name = value` lines for these options. Flags override it.")
      ->type_name("FILE");
  app.allow_config_extras(CLI::config_extras_mode::error);
  try {
    app.parse(argc, argv);
    CheckListen(options);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    std::cerr << "tensord: " << Printable(error.what())
              << "\nRun tensord --help for the options.\n";
    return 2;
  }
  return std::nullopt;
}

}  // namespace tensord
