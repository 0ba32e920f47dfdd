#include "server/options.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/text.h"
#include "kernels/base/digest.h"
#include "proto/host_port.h"
#include "proto/unix_socket.h"
#include "server/base/log.h"
#include "server/config_file.h"

namespace tensord {
namespace {

constexpr const char* kSystemConfig = "/etc/tensord/tensord.conf";

// The settings as the flags and the config file give them. Resolve derives the rest of `options`.
struct Settings {
  DaemonOptions& options;
  Access::Options access;
  std::string cache_dir;
  std::optional<std::string> state_dir;
  std::string opencl_device;
  bool insecure_listen = false;
  bool insecure_metrics = false;
};

std::string DefaultCacheDirectory() {
  // systemd sets CACHE_DIRECTORY, for a unit with CacheDirectory=.
  for (const auto& [variable, suffix] :
       {std::pair("CACHE_DIRECTORY", ""), std::pair("XDG_CACHE_HOME", "/tensord"),
        std::pair("HOME", "/.cache/tensord")}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::string(value) + suffix;
  }
  return "";
}

// Daemons on different sockets must not find each other's models.
std::filesystem::path DefaultStateDirectory(const std::string& socket) {
  const auto value_of = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  // systemd sets it, for a unit with StateDirectory=.
  if (!value_of("STATE_DIRECTORY").empty()) return value_of("STATE_DIRECTORY");
  std::filesystem::path home = value_of("XDG_STATE_HOME");
  if (home.empty() && value_of("HOME").empty()) return {};
  if (home.empty()) home = value_of("HOME") / ".local/state";
  std::error_code ignored;
  const std::string whole = std::filesystem::absolute(socket, ignored).lexically_normal();
  return home / "tensord" / Digest({whole}).substr(0, 16);
}

// A whole number, perhaps with K, M or G for a power of 1024. Stricter than CLI11, which reads 010
// as octal.
int64_t ParseAmount(const std::string& flag, const std::string& text, int64_t most) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string unit = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text.substr(digits)));
  int shift = unit.empty() ? 0 : -1;
  for (int power = 10; const std::string letter : {"K", "M", "G"}) {
    if (unit == letter || unit == letter + "B" || unit == letter + "IB") shift = power;
    power += 10;
  }
  int64_t value = 0;
  if (shift >= 0 && absl::SimpleAtoi(text.substr(0, digits), &value) && value >= 1 &&
      value <= most >> shift)
    return value << shift;
  throw CLI::ValidationError(
      flag, absl::StrFormat("%s must be a whole number from 1 to %d%s", Quoted(text), most,
                            most > 1024 ? ", perhaps with K, M or G" : ""));
}

template <typename Number>
CLI::Option* AddAmount(CLI::App& app, const std::string& flag, Number& value,
                       const std::string& help,
                       int64_t most = std::numeric_limits<Number>::max() / 2) {
  const auto set = [=, &value](const std::string& text) {
    value = static_cast<Number>(ParseAmount(flag, text, most));
  };
  return app.add_option_function<std::string>(flag, set, help)
      ->type_name("N")
      ->default_str(std::to_string(value));
}

template <typename Number>
void AddLimit(CLI::App& app, const std::string& name, Number& in_all, Number& for_user,
              const std::string& help) {
  AddAmount(app, "--max-" + name, in_all, help)->group("Limits");
  AddAmount(app, "--max-" + name + "-per-user", for_user, "The same, for each user.")
      ->group("Limits");
}

void AddSeconds(CLI::App& app, const std::string& flag, Duration& time, const std::string& help) {
  const auto set = [flag, &time](const std::string& text) {
    double seconds = 0;
    if (!absl::SimpleAtod(text, &seconds) || !(seconds >= 0.01 && seconds <= 86400))
      throw CLI::ValidationError(flag, Quoted(text) + " must be from 0.01 to 86400 seconds");
    time = std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
  };
  app.add_option_function<std::string>(flag, set, help)
      ->type_name("SECONDS")
      ->default_str(std::to_string(time / std::chrono::seconds(1)));
}

// All that the config file may set.
void AddSettings(CLI::App& app, Settings& settings) {
  DaemonOptions& options = settings.options;
  Scheduler::Options& scheduler = options.engine.scheduler;
  const auto add = [&](const char* flag, std::string& value, const char* type, const char* help) {
    return app.add_option(flag, value, help)->type_name(type)->capture_default_str();
  };
  const auto is_address = [](const std::string& text) {
    return text.empty() ? "" : HostPort::Parse(text).status().message();
  };
  add("--socket", options.socket, "PATH", "The Unix socket. PATH.shm and PATH.lock go beside it.");
  add("--cache-dir", settings.cache_dir, "DIR",
      "Where compiled kernels, timings and idle weights are kept.");
  app.add_option_function<std::string>(
         "--state-dir", [&settings](const std::string& path) { settings.state_dir = path; },
         "Where published models are kept. Default: $STATE_DIRECTORY, or else a folder for the "
         "socket in ~/.local/state/tensord.")
      ->type_name("DIR|none");
  AddAmount(app, "--threads", scheduler.policy.threads, "CPU workers.", 1024);
  AddAmount(app, "--max-batch", scheduler.policy.max_batch, "The most runs in a batch.", 1024);
  add("--realtime-group", settings.access.realtime_group, "GROUP",
      "Who may use the realtime priority, besides root and the daemon's own user.");
  add("--opencl-device", settings.opencl_device, "NAME|none",
      "Part of a device's or platform's name, or none. Default: the best device.");
  AddSeconds(app, "--gpu-timeout", scheduler.gpu.timeout, "When to give up on a launch.");
  AddSeconds(app, "--gpu-retry", scheduler.gpu.retry, "When to try a failed device again.");

  app.option_defaults()->group("Network");
  add("--listen", options.listen, "HOST:PORT", "Also serve on TCP. Port 0 takes a free one.")
      ->check(is_address);
  add("--listen-http", options.listen_http, "HOST:PORT",
      "Serve KServe v2 over HTTP, by the same rules.")
      ->check(is_address);
  add("--tls-cert", settings.access.tls_cert, "FILE", "The daemon's certificate chain, in PEM.");
  add("--tls-key", settings.access.tls_key, "FILE", "Its private key, in PEM.");
  add("--tls-client-ca", settings.access.tls_client_ca, "FILE",
      "Admit remote clients with a certificate that this authority signed.");
  add("--token-file", settings.access.token_file, "FILE",
      "Admit remote clients with one of these tokens: on each line, one and perhaps a name.");
  app.add_flag("--insecure-listen", settings.insecure_listen,
               "Allow --listen beyond loopback without TLS and credentials.");
  AddSeconds(
      app, "--silence-timeout", options.silence_timeout,
      "When to close a connection that has made no call. A stream may stall 3 times as long.");
  add("--metrics", options.metrics, "HOST:PORT", "Serve /metrics to Prometheus.")
      ->check(is_address);
  app.add_flag("--insecure-metrics", settings.insecure_metrics,
               "Allow --metrics beyond loopback. It has no TLS or credentials.");

  for (int i = 0; i < kResources; ++i) {
    Limit& limit = options.engine.limits[i];
    AddLimit(app, kResourceNames[i].name, limit.in_all, limit.for_user, kResourceNames[i].help);
  }
  ProgramCache::Limits& program_cache = options.engine.program_cache;
  AddLimit(app, "weight-bytes", program_cache.weights_in_all, program_cache.weights_for_user,
           "Programs' constants, and what is folded and packed from them.");
  AddLimit(app, "program-nodes", program_cache.programs_in_all, program_cache.programs_for_user,
           "Nodes of the prepared programs that are kept.");
  AddLimit(app, "runs", scheduler.policy.max_in_all, scheduler.policy.max_for_user,
           "Runs in flight.");
  AddAmount(app, "--max-runs-per-process", scheduler.policy.max_for_process,
            "The same, for each process.")
      ->group("Limits");
}

Status ApplyConfig(const std::string& path, Settings& settings) {
  TD_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, int64_t{1} << 20));
  const StatusOr<std::vector<ConfigEntry>> entries = ParseConfig(text);
  if (!entries.ok()) return entries.status().In(Quoted(path));
  CLI::App app;
  app.set_help_flag();
  AddSettings(app, settings);
  for (const auto& [line, key, value] : *entries) {
    const std::string where = absl::StrFormat("%s: line %d", Quoted(path), line);
    CLI::Option* option = app.get_option_no_throw("--" + key);
    if (option == nullptr)
      return InvalidArgument("there is no setting %s; tensord --help lists them", Quoted(key))
          .In(where);
    try {
      option->add_result(value)->run_callback();
    } catch (const CLI::Error& error) {
      return InvalidArgument("%s", error.what()).In(where);
    }
  }
  return {};
}

Status CheckNetwork(const Settings& settings) {
  const DaemonOptions& options = settings.options;
  const auto is_exposed = [](const std::string& address) {
    return !address.empty() && !HostPort::Parse(address)->is_loopback();
  };
  const Access::Tls& tls = options.access.tls();
  const bool guarded = !tls.cert.empty() && (!tls.client_ca.empty() || options.access.has_tokens());
  for (const auto& [setting, address] :
       {std::pair("listen", options.listen), std::pair("listen-http", options.listen_http)}) {
    if (!is_exposed(address) || guarded || settings.insecure_listen) continue;
    return InvalidArgument(
        "%s: %s is not a loopback address, so it needs tls-cert and tls-key, with tls-client-ca or "
        "token-file. tensord-remote sets that up; or add --insecure-listen if the network is "
        "trusted",
        setting, Quoted(address));
  }
  if (is_exposed(options.metrics) && !settings.insecure_metrics) {
    return InvalidArgument(
        "metrics: %s is not a loopback address, and anybody could read them there; add "
        "--insecure-metrics if that is fine",
        Quoted(options.metrics));
  }
  return {};
}

Settings DefaultSettings(DaemonOptions& options) {
  options = {.socket = kDefaultSocket};
  const Topology& topology = options.engine.scheduler.topology = Topology::Detect();
  options.engine.scheduler.policy = {.threads = topology.threads,
                                     .fast_threads = topology.fast_cores,
                                     .slowdown = topology.slowdown};
  options.engine.limits = Limits::Default(topology.machine_memory, topology.memory);
  options.engine.program_cache = ProgramCache::Limits::Default(topology.memory);
  return {.options = options, .cache_dir = DefaultCacheDirectory()};
}

// Fills in the options that follow from the settings.
Status Resolve(const Settings& settings) {
  Engine::Options& engine = settings.options.engine;
  engine.scheduler.most_idle_bytes = engine.limits.of(Resource::kDaemonBytes).in_all / 2;
  engine.scheduler.gpu.enabled = settings.opencl_device != "none";
  engine.scheduler.gpu.device.name = settings.opencl_device;
  engine.cache_directory = settings.cache_dir;
  if (!settings.cache_dir.empty()) {
    engine.scheduler.gpu.device.cache_directory = engine.cache_directory / "opencl";
    engine.scheduler.costs_file = engine.cache_directory / "costs";
  }
  const std::filesystem::path state = settings.state_dir
                                          ? std::filesystem::path(*settings.state_dir)
                                          : DefaultStateDirectory(settings.options.socket);
  if (!state.empty() && state != "none") engine.model_directory = state / "models";
  TD_ASSIGN_OR_RETURN(settings.options.access, Access::Load(settings.access));
  return CheckNetwork(settings);
}

}  // namespace

std::optional<int> ParseDaemonOptions(int argc, char** argv, DaemonOptions& options) {
  Settings settings = DefaultSettings(options);
  std::string config;
  bool check = false;
  CLI::App app("Runs tensor operators for other processes, on the CPU and an OpenCL device.",
               "tensord");
  app.set_version_flag("--version", "tensord " TENSORD_VERSION);
  app.add_option("--config", config,
                 "A file of `key = value` lines for these flags, which override it.")
      ->type_name("FILE");
  app.add_flag("--check-config", check,
               absl::StrFormat("Check the settings, and exit. Without --config, those of %s.",
                               kSystemConfig));
  AddSettings(app, settings);
  Status status;
  try {
    app.parse(argc, argv);
    if (check && config.empty()) config = kSystemConfig;
    const std::string path = config;
    if (!path.empty()) status = ApplyConfig(path, settings);
    app.parse(argc, argv);  // Again, so that flags override the file.
    if (status.ok()) status = Resolve(settings);
    if (status.ok() && check) std::cout << Printable(path) << " is sound\n";
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    status = InvalidArgument("%s; tensord --help lists the flags", error.what());
  }
  if (status.ok()) return check ? std::optional(0) : std::nullopt;
  Log(Severity::kError, status.message());
  return 2;
}

}  // namespace tensord
