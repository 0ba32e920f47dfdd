#include "tools/tensorctl/check.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/imported_model.h"
#include "tools/tensorctl/console.h"
#include "tools/tensorctl/made_up_inputs.h"
#include "tools/tensorctl/models.h"

namespace tensord {
namespace {

// The importer's message is a list of causes, each with its nodes and what to do.
Status ReportRefusal(const Command& command, const Status& refusal) {
  const std::string& message = refusal.message();
  const size_t list = message.find(importer::kMissingHeading);
  if (refusal.code() != StatusCode::kUnimplemented || list == std::string::npos) return refusal;
  const std::vector<std::string> causes =
      absl::StrSplit(message.substr(list + importer::kMissingHeading.size()), "; ");
  if (command.json) {
    const auto quote = [](std::string* out, const std::string& cause) {
      *out += JsonString(cause);
    };
    absl::PrintF("{\"runs\": false, \"missing\": [%s]}\n", absl::StrJoin(causes, ", ", quote));
  } else {
    PrintLine("%s will not run. Not supported:", command.work);
    for (const std::string& cause : causes) PrintLine("  %s", cause);
  }
  throw EarlyExit{1};
}

// If shapes depend on data, only a run finds the memory.
StatusOr<CallDescription> DescribeCall(const Model& model, const Tensors& inputs) {
  TD_ASSIGN_OR_RETURN(const Program program, model.ProgramFor(inputs));
  StatusOr<CallDescription> call = program.Describe(InfosOf(inputs));
  if (!call.ok() || !call->outputs.empty()) return call;
  TD_RETURN_IF_ERROR(program.Run(inputs, {}, {.timeout = std::chrono::minutes(1)})
                         .status()
                         .In("a run on made-up inputs"));
  return program.Describe(InfosOf(inputs));
}

}  // namespace

Status CheckCommand(const Command& command) {
  TD_ASSIGN_OR_RETURN(const Client client, Client::Connect(command.target, command.client));
  const StatusOr<Model> model = OpenModel(client, command.work, command.precision);
  if (!model.ok()) return ReportRefusal(command, model.status());
  StatusOr<Tensors> made_up = MakeUpInputs(client, *model, command.shapes);
  if (!made_up.ok() && !command.json) {
    PrintLine("%s loads, but takes none of the shapes that were tried.", command.work);
    PrintPorts(model->description());
  }
  TD_ASSIGN_OR_RETURN(const Tensors inputs, std::move(made_up));
  TD_ASSIGN_OR_RETURN(const CallDescription call, DescribeCall(*model, inputs));
  ModelDescription description = model->description();
  description.weight_bytes = std::max(description.weight_bytes, call.weight_bytes);
  if (command.json) {
    absl::PrintF("{\"runs\": true, %s, \"run_bytes\": %d}\n", JsonFields(description),
                 call.run_bytes);
    return {};
  }
  PrintLine("%s will run.", command.work);
  PrintPorts(description);
  PrintLine("  memory %s of weights, and %s for each run with %s",
            Megabytes(description.weight_bytes), Megabytes(call.run_bytes),
            DescribeInputs(*model, inputs));
  for (const std::string& note : description.notes) PrintLine("  note   %s", note);
  return {};
}

}  // namespace tensord
