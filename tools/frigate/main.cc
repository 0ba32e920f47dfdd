// tensord-frigate, which lets Frigate's zmq detector use tensord. It exits with 1 on an error, and
// with 2 on a usage error.
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <map>

#include "core/errors.h"
#include "core/text.h"
#include "tools/frigate/endpoint.h"

namespace tensord::frigate {
namespace {

Status CheckAddress(const std::string& address, bool allows_network) {
  constexpr std::string_view kIpc = "ipc://";
  if (address.starts_with(kIpc) && !address.starts_with("ipc://@")) {
    // ZeroMQ removes whatever is at the path.
    std::error_code error;
    const auto file = std::filesystem::symlink_status(address.substr(kIpc.size()), error);
    if (!exists(file) || is_socket(file)) return {};
    return InvalidArgument("%s exists, and is not a socket", Quoted(address));
  }
  if (allows_network) return {};
  return InvalidArgument(
      "%s would let anyone who reaches it run models, since Frigate has no credentials; use "
      "ipc://PATH, or give --insecure-listen",
      Quoted(address));
}

int Main(int argc, char** argv) {
  EndpointOptions options;
  bool allows_network = false;
  int megabytes = 256;
  int milliseconds = 200;
  std::string priority = "normal";
  std::string precision = "f32";
  const std::map<std::string, Priority> priorities = {{"realtime", Priority::kRealtime},
                                                      {"normal", Priority::kNormal},
                                                      {"background", Priority::kBackground}};
  CLI::App app("Serves Frigate's zmq detector with tensord.", "tensord-frigate");
  app.option_defaults()->always_capture_default();
  app.add_option("--endpoint", options.address, "ipc://PATH, as in Frigate's config.")->required();
  app.add_option("--target", options.detector.target,
                 "The daemon. Default: $TENSORD_TARGET, or the system's.");
  app.add_option("--priority", priority, "Of all frames.")->check(CLI::IsMember(priorities));
  app.add_option("--precision", precision, "Of models of f32.")
      ->check(CLI::IsMember({"f32", "f16"}));
  app.add_option("--request-timeout-ms", milliseconds,
                 "As in Frigate's config. A later answer is logged.")
      ->check(CLI::Range(1, 10000));
  app.add_option("--max-megabytes", megabytes, "Of a model or a frame.")
      ->check(CLI::Range(1, 2047));
  app.add_option("--max-connections", options.most_connections,
                 "Frigate makes one for each detector.")
      ->check(CLI::Range(1, 1024));
  app.add_flag("--insecure-listen", allows_network,
               "Allow tcp://ADDRESS:PORT, which anyone can use.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  options.most_bytes = int64_t{megabytes} << 20;
  options.detector.priority = priorities.at(priority);
  options.detector.precision = precision == "f16" ? Precision::kF16 : Precision::kF32;
  options.detector.request_timeout = std::chrono::milliseconds(milliseconds);

  umask(S_IRWXO);  // As with the daemon's socket, only the user and the group may connect.
  Status status = CheckAddress(options.address, allows_network);
  const int code = status.ok() ? 1 : 2;
  if (status.ok()) status = Serve(options);
  absl::FPrintF(stderr, "tensord-frigate: %s\n", Printable(status.message()));
  return code;
}

}  // namespace
}  // namespace tensord::frigate

// NOLINTNEXTLINE(bugprone-exception-escape): systemd restarts it.
int main(int argc, char** argv) { return tensord::frigate::Main(argc, argv); }
