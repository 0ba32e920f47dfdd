// tensorctl: exits with 0, with 1 on an error, and with 2 on a usage error.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <new>

#include "client/tensorctl/bench.h"
#include "client/tensorctl/command_line.h"
#include "client/tensorctl/doctor.h"
#include "client/tensorctl/inspect.h"
#include "client/tensorctl/models.h"
#include "client/tensorctl/ops.h"
#include "client/tensorctl/run.h"
#include "client/tensorctl/top.h"
#include "client/tensorctl/trace.h"
#include "core/errors.h"
#include "core/text.h"

int main(int argc, char** argv) {
  using tensord::Command;
  using tensord::Status;
  const std::map<std::string, Status (*)(const Command&)> commands = {
      {"info", tensord::InfoCommand},     {"ops", tensord::OpsCommand},
      {"run", tensord::RunCommand},       {"bench", tensord::BenchCommand},
      {"ping", tensord::PingCommand},     {"tune", tensord::TuneCommand},
      {"top", tensord::TopCommand},       {"trace", tensord::TraceCommand},
      {"doctor", tensord::DoctorCommand}, {"load", tensord::LoadCommand},
      {"unload", tensord::UnloadCommand}, {"models", tensord::ModelsCommand}};
  // gRPC's own resolver knows nothing of mDNS, by which boards are often named.
  setenv("GRPC_DNS_RESOLVER", "native", 0);
  Status status;
  try {
    const Command command = tensord::ParseCommand({argv + 1, argv + argc}, nullptr);
    status = commands.at(command.name)(command);
  } catch (const tensord::EarlyExit& exit) {
    return exit.code;
  } catch (const std::bad_alloc&) {
    status = {tensord::StatusCode::kResourceExhausted, "out of memory"};
  }
  if (status.ok() && std::fflush(stdout) != 0)
    status = tensord::SystemError("cannot write to standard output");
  if (status.ok()) return 0;
  std::fprintf(stderr, "tensorctl: %s\n", tensord::Printable(status.ToString()).c_str());
  return 1;
}
