#include "server/session/call.h"

#include "core/errors.h"
#include "proto/convert.h"

namespace tensord {
namespace {

StatusOr<std::shared_ptr<const CheckedProgram>> ProgramOf(Engine& engine, const Caller& caller,
                                                          const v1::Call& call) {
  if (call.has_program() || call.has_definition()) {
    if (!call.attributes().empty())
      return InvalidArgument("attributes were given with a program; they belong in its nodes");
    if (call.has_program()) return engine.program_cache().Find(caller.client.user, call.program());
    TD_ASSIGN_OR_RETURN(const Graph graph, FromProto(call.definition()));
    return engine.program_cache().Prepare(caller.client.user, graph);
  }
  if (call.op().starts_with(kModelPrefix) && call.attributes().empty())
    return engine.program_cache().models().Find(call.op().substr(kModelPrefix.size()));
  TD_ASSIGN_OR_RETURN(const Attributes attributes, FromProto(call.attributes()));
  TD_ASSIGN_OR_RETURN(CheckedProgram program,
                      CheckedProgram::FromOperator(call.op(), attributes, call.inputs_size()));
  return std::make_shared<const CheckedProgram>(std::move(program));
}

}  // namespace

StatusOr<CheckedCall> CheckCall(Engine& engine, const Caller& caller, const v1::Call& call,
                                const RunOptions& options) {
  const Priority priority = options.priority;
  TD_RETURN_IF_ERROR(CheckPriority(caller, priority));
  const Scheduler::Guest guest(engine.scheduler(), caller.client, priority);
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<const CheckedProgram> program,
                      ProgramOf(engine, caller, call));
  engine.NoteClient(caller, *program);
  CheckedCall checked;
  for (const bool input : {true, false}) {
    size_t index = 0;
    for (const v1::Tensor& tensor : input ? call.inputs() : call.outputs()) {
      StatusOr<TensorInfo> info = FromProto(tensor.info());
      if (!info.ok())
        return info.status().In(input ? program->InputName(index) : program->OutputName(index));
      checked.given.push_back(*std::move(info));
      ++index;
    }
  }
  const std::span<const TensorInfo> all = checked.given;
  TD_ASSIGN_OR_RETURN(checked.plan,
                      engine.program_cache().PlanFor(
                          caller.client.user, program, all.first(call.inputs_size()),
                          all.subspan(call.inputs_size()), priority, {{}, IsolatesNodes(options)}));
  return checked;
}

}  // namespace tensord
