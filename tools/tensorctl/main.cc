// tensorctl, the command-line client of tensord: parses the arguments and calls one command. It
// exits with 0, with 1 on an error, and with 2 on a usage error.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <new>

#include "core/errors.h"
#include "core/text.h"
#include "tools/tensorctl/bench.h"
#include "tools/tensorctl/check.h"
#include "tools/tensorctl/command_line.h"
#include "tools/tensorctl/doctor.h"
#include "tools/tensorctl/inspect.h"
#include "tools/tensorctl/models.h"
#include "tools/tensorctl/ops.h"
#include "tools/tensorctl/report.h"
#include "tools/tensorctl/run.h"
#include "tools/tensorctl/top.h"
#include "tools/tensorctl/trace.h"

int main(int argc, char** argv) {
  using tensord::Command;
  using tensord::Status;
  const std::map<std::string, Status (*)(const Command&)> commands = {
      {"info", tensord::InfoCommand},     {"ops", tensord::OpsCommand},
      {"run", tensord::RunCommand},       {"bench", tensord::BenchCommand},
      {"ping", tensord::PingCommand},     {"tune", tensord::TuneCommand},
      {"top", tensord::TopCommand},       {"trace", tensord::TraceCommand},
      {"doctor", tensord::DoctorCommand}, {"load", tensord::LoadCommand},
      {"check", tensord::CheckCommand},   {"unload", tensord::UnloadCommand},
      {"models", tensord::ModelsCommand}, {"report", tensord::ReportCommand}};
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
