#include "client/tensorctl/inspect.h"

#include <google/protobuf/util/json_util.h>

#include <map>

#include "absl/strings/str_join.h"
#include "client/tensorctl/console.h"
#include "client/tensorctl/job.h"
#include "client/tensorctl/latencies.h"
#include "core/errors.h"
#include "core/text.h"

namespace tensord {
namespace {

void PrintNumbers(const char* title, const google::protobuf::Map<std::string, double>& numbers) {
  PrintLine("%s:", title);
  for (const auto& [name, value] : std::map(numbers.begin(), numbers.end()))
    PrintLine("  %-27s %.0f", name, value);
}

std::string UsageOf(const AttributeDescription& attribute) {
  constexpr const char* kValues[] = {"", " N", " X", " TEXT", " N[,N...]"};
  return FlagOf(attribute) + (attribute.choices.empty()
                                  ? kValues[static_cast<int>(attribute.type)]
                                  : " " + absl::StrJoin(attribute.choices, "|"));
}

std::string HelpOf(const AttributeDescription& attribute) {
  if (attribute.required) return attribute.help + " Required.";
  if (!attribute.default_value || attribute.type == AttributeType::kBool) return attribute.help;
  const auto* text = std::get_if<std::string>(&*attribute.default_value);
  return attribute.help +
         " Default: " + (text != nullptr ? *text : AttributeToString(*attribute.default_value)) +
         ".";
}

std::string TypesOf(const OperatorDescription& op) {
  return absl::StrJoin(op.types, ", ",
                       [](std::string* out, DType dtype) { *out += DTypeName(dtype); }) +
         (op.in_place ? ". The output may be the input" : "");
}

void PrintOperator(const OperatorDescription& op) {
  PrintLine("%s: %s", op.name, op.help);
  PrintLine("Input types: %s.", TypesOf(op));
  for (const AttributeDescription& attribute : op.attributes) {
    PrintLine("  %s", UsageOf(attribute));
    PrintLine("      %s", HelpOf(attribute));
  }
}

void PrintReference(const std::vector<OperatorDescription>& operators) {
  absl::PrintF(
      "# Operators\n\nThis page is the output of `tensorctl ops --markdown`. "
      "[Numerics](numerics.md) has the rules for\n"
      "results. In `tensorctl`, an attribute such as `keep_dims` is the flag `--keep-dims`.\n");
  for (const OperatorDescription& op : operators) {
    absl::PrintF("\n## %s\n\n%s\n\nInput types: %s.\n", Printable(op.name), Printable(op.help),
                 TypesOf(op));
    if (!op.attributes.empty())
      absl::PrintF("\n| Attribute | Type | Meaning |\n| --- | --- | --- |\n");
    for (const AttributeDescription& attribute : op.attributes) {
      const bool few = !attribute.choices.empty() && attribute.choices.size() <= 4;
      PrintLine("| `%s` | %s | %s |", attribute.name,
                few ? absl::StrJoin(attribute.choices, ", ") : AttributeTypeName(attribute.type),
                HelpOf(attribute));
    }
  }
}

}  // namespace

Status InfoCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const auto link, Dial(command));
  TD_ASSIGN_OR_RETURN(const v1::InfoReply info, link->rpc().Info());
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

Status OpsCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, command.client));
  TD_ASSIGN_OR_RETURN(std::vector<OperatorDescription> operators, client.ListOperators());
  if (!command.work.empty()) {
    TD_ASSIGN_OR_RETURN(const OperatorDescription one, FindDescription(operators, command.work));
    operators = {one};
  }
  if (command.markdown) {
    PrintReference(operators);
  } else if (!command.work.empty()) {
    PrintOperator(operators[0]);
  } else {
    for (const OperatorDescription& op : operators) PrintLine("%-12s %s", op.name, op.help);
  }
  return {};
}

Status TuneCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const auto link, Dial(command));
  TD_ASSIGN_OR_RETURN(const v1::TuneReply reply, link->rpc().Tune());
  for (const v1::TuneReply::Trial& trial : reply.trials()) {
    PrintLine("groups of %4d: %s%s", trial.group_size(), FormatMicroseconds(trial.median_us()),
              trial.group_size() == reply.group_size() ? "  (chosen)" : "");
  }
  return {};
}

}  // namespace tensord
