#include "tools/tensorctl/inspect.h"

#include <google/protobuf/util/json_util.h>

#include <map>

#include "absl/strings/str_join.h"
#include "core/errors.h"
#include "core/text.h"
#include "tools/tensorctl/console.h"
#include "tools/tensorctl/latencies.h"

namespace tensord {
namespace {

void PrintNumbers(const char* title, const google::protobuf::Map<std::string, double>& numbers) {
  PrintLine("%s:", title);
  for (const auto& [name, value] : std::map(numbers.begin(), numbers.end()))
    PrintLine("  %-27s %.0f", name, value);
}

}  // namespace

Status InfoCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const auto channel, Dial(command));
  TD_ASSIGN_OR_RETURN(const v1::InfoReply info, channel->rpc().Info());
  if (command.json) {
    google::protobuf::util::JsonPrintOptions options;
    options.preserve_proto_field_names = true;
    options.always_print_primitive_fields = true;
    std::string json;
    if (!google::protobuf::util::MessageToJsonString(info, &json, options).ok())
      return {StatusCode::kInternal, "cannot write the reply as JSON"};
    absl::PrintF("%s\n", json);
    return {};
  }
  const v1::InfoReply::OpenCl& opencl = info.opencl();
  PrintLine("tensord %s", info.version());
  PrintLine("cpu: %d threads; %s", info.cpu().threads(),
            absl::StrJoin(info.cpu().instruction_sets(), ", "));
  if (opencl.state() == "ready") {
    PrintLine("opencl: %s (%s; %s %s); memory by %s; groups of %d", opencl.device(), opencl.type(),
              opencl.platform(), opencl.driver(), opencl.memory(), opencl.group_size());
  } else {
    PrintLine("opencl: %s%s%s", opencl.state(), opencl.reason().empty() ? "" : ": ",
              opencl.reason());
  }
  for (const auto& passed : opencl.passed_over())
    PrintLine("  passed over %s: %s", passed.name(), passed.reason());
  if (!info.cache_error().empty()) PrintLine("cache: %s", info.cache_error());
  PrintNumbers("limits", info.limits());
  PrintNumbers("counters", info.counters());
  return {};
}

Status TuneCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const auto channel, Dial(command));
  TD_ASSIGN_OR_RETURN(const v1::TuneReply reply, channel->rpc().Tune());
  for (const v1::TuneReply::Trial& trial : reply.trials()) {
    PrintLine("groups of %4d: %s%s", trial.group_size(), FormatMicroseconds(trial.median_us()),
              trial.group_size() == reply.group_size() ? "  (chosen)" : "");
  }
  return {};
}

}  // namespace tensord
