#include "server/transport/queries.h"

#include <cstring>

#include "core/errors.h"
#include "core/text.h"
#include "kernels/registry/registry.h"
#include "proto/convert.h"
#include "server/program/tuner.h"
#include "server/transport/run_call.h"

namespace tensord {
namespace {

// A driver's strings are not always text.
void DescribeOpenCl(GpuExecutor& gpu, v1::InfoReply::OpenCl& opencl) {
  constexpr const char* kStates[] = {"starting", "ready", "none", "degraded"};
  const GpuExecutor::Report report =
      gpu.report(std::chrono::steady_clock::now() + std::chrono::seconds(10));
  opencl.set_state(kStates[static_cast<int>(report.health)]);
  opencl.set_reason(Printable(report.reason));
  for (const auto& [name, reason] : report.worker.passed_over) {
    v1::InfoReply::OpenCl::PassedOver& added = *opencl.add_passed_over();
    added.set_name(Printable(name));
    added.set_reason(Printable(reason));
  }
  for (const ClosedNode& node : report.worker.closed_nodes) {
    v1::InfoReply::OpenCl::ClosedNode& added = *opencl.add_closed_nodes();
    added.set_path(Printable(node.path));
    added.set_group(static_cast<uint32_t>(node.group));
    added.set_error(node.error);
  }
  if (report.health != GpuExecutor::Health::kReady) return;
  const ClFacts& facts = report.worker.facts;
  opencl.set_device(Printable(facts.name));
  opencl.set_type(facts.type_name);
  opencl.set_platform(Printable(facts.platform_name));
  opencl.set_driver(Printable(facts.driver_version));
  opencl.set_memory(report.worker.memory_path);
  opencl.set_group_size(static_cast<int32_t>(report.worker.group_size));
}

}  // namespace

void AnswerInfo(Engine& engine, v1::InfoReply& reply) {
  reply.set_version(TENSORD_VERSION);
  reply.mutable_cpu()->set_threads(engine.scheduler().threads());
  for (const Isa isa : engine.program_cache().isa().members())
    reply.mutable_cpu()->add_instruction_sets(IsaName(isa));

  DescribeOpenCl(engine.scheduler().gpu(), *reply.mutable_opencl());
  reply.set_cache_error(engine.CheckCache().message());
  reply.set_weight_shortage(engine.program_cache().WeightShortage());
  for (const Status& failure : engine.program_cache().models().Failures())
    reply.add_lost_models(Printable(failure.message()));
  for (const auto& [name, value] : engine.counters())
    (*reply.mutable_counters())[name] = static_cast<double>(value);

  std::map<std::string, int64_t> limits = engine.limits();
  limits["message_bytes"] = kMaxMessageBytes;
  limits["inline_bytes"] = MaxInlineBytes(engine.quotas());
  for (const auto& [name, value] : limits)
    (*reply.mutable_limits())[name] = static_cast<double>(value);
}

void AnswerListOperators(v1::ListOperatorsReply& reply) {
  for (const Operator& op : AllOperators()) ToProto(op.description, *reply.add_operators());
}

Status AnswerPrepare(Engine& engine, const Caller& caller, const v1::PrepareRequest& request,
                     v1::PrepareReply& reply) {
  const Scheduler::Guest guest(engine.scheduler(), caller.client, Priority::kNormal);
  TD_ASSIGN_OR_RETURN(const Graph graph, FromProto(request.program()));
  TD_ASSIGN_OR_RETURN(const auto program,
                      engine.program_cache().Prepare(caller.client.user, graph));
  engine.NoteClient(caller, *program);
  reply.set_name(program->name);
  return {};
}

Status AnswerPrepareStream(Engine& engine, const Caller& caller, v1::PrepareStreamRequest& message,
                           const std::function<bool()>& next,
                           const std::function<bool()>& abandoned, v1::PrepareReply& reply) {
  const Scheduler::Guest guest(engine.scheduler(), caller.client, Priority::kNormal);
  TD_ASSIGN_OR_RETURN(const Graph graph, FromProto(message.request().program(), false));
  std::string_view data = message.data();
  const auto give_up = [&] {
    return abandoned() ? Status(StatusCode::kCancelled, "the caller has gone") : Status();
  };
  const auto fill = [&](std::span<std::byte> room) -> Status {
    // A constant counts as daemon memory until it has arrived, and then as a weight.
    TD_ASSIGN_OR_RETURN(const auto arriving,
                        caller.account->daemon_bytes()->Take(
                            {caller.client, Priority::kNormal, std::ssize(room), true}, give_up));
    while (!room.empty()) {
      PreemptionPoint();
      if (data.empty()) {
        if (!next())
          return InvalidArgument("the stream ended with %d of its bytes still to come",
                                 room.size());
        data = message.data();
        continue;
      }
      const size_t count = std::min(room.size(), data.size());
      std::memcpy(room.data(), data.data(), count);
      room = room.subspan(count);
      data.remove_prefix(count);
    }
    return {};
  };
  TD_ASSIGN_OR_RETURN(const ProgramPtr program,
                      engine.program_cache().Prepare(caller.client.user, graph, fill));
  while (data.empty() && next()) data = message.data();
  if (!data.empty()) return InvalidArgument("the stream has more bytes than its constants need");
  engine.NoteClient(caller, *program);
  reply.set_name(program->name);
  return {};
}

Status AnswerPublish(Engine& engine, const Caller& caller, const v1::PublishRequest& request) {
  TD_ASSIGN_OR_RETURN(const ModelDescription description, FromProto(request.model()));
  const Scheduler::Guest guest(engine.scheduler(), caller.client, Priority::kNormal);
  return engine.model_store().Publish(caller.client.user, description);
}

void AnswerListModels(Engine& engine, v1::ListModelsReply& reply) {
  for (const ModelDescription& model : engine.program_cache().models().List())
    ToProto(model, *reply.add_models());
}

Status AnswerValidate(Engine& engine, const Caller& caller, const v1::ValidateRequest& request,
                      v1::ValidateReply& reply) {
  TD_ASSIGN_OR_RETURN(const RunOptions options,
                      MakeRunOptions(request.call().device(), request.priority(), 0));
  TD_ASSIGN_OR_RETURN(const CheckedCall checked,
                      CheckCall(engine, caller, request.call(), options));
  const Plan& plan = *checked.plan;
  if (options.device == Device::kGpu)
    TD_RETURN_IF_ERROR(engine.scheduler().CheckGpu(checked.plan->execution));
  reply.set_shapes_depend_on_data(plan.outputs().empty());
  if (request.has_ring_slot() && !plan.outputs().empty()) {
    if (caller.session == nullptr)
      return InvalidArgument("ring_slot was given, but the call has no session");
    TD_RETURN_IF_ERROR(caller.session->Bind(
        request.ring_slot(), plan, engine.program_cache().Hold(caller.client.user, checked.plan)));
  }
  for (const TensorInfo& output : plan.outputs()) ToProto(output.Packed(), *reply.add_outputs());
  for (const auto& [input, output] : plan.aliases) {
    v1::ValidateReply::Alias& alias = *reply.add_aliases();
    alias.set_input(input);
    alias.set_output(output);
  }
  reply.set_run_bytes(plan.execution.arena_bytes);
  if (const ProgramUsage* usage = plan.program_usage.get()) {
    reply.set_weight_bytes(usage->weight_bytes());
    if (plan.program->flow != nullptr) reply.set_run_bytes(usage->run_bytes);
  }
  return {};
}

Status AnswerCancel(Engine& engine, const Caller& caller, const v1::CancelRequest& request,
                    v1::CancelReply& reply) {
  if (caller.session == nullptr)
    return InvalidArgument("Cancel needs a session; without one, cancel the gRPC call itself");
  const std::shared_ptr<Job> job = caller.session->FindJob(request.tag());
  if (job != nullptr) engine.scheduler().Cancel(*job);
  reply.set_found(job != nullptr);
  return {};
}

Status AnswerTune(Engine& engine, const Caller& caller, v1::TuneReply& reply) {
  TD_ASSIGN_OR_RETURN(const auto medians, TuneGroupSize(engine.scheduler(), caller.client));
  for (const auto& [size, median] : medians) {
    v1::TuneReply::Trial& trial = *reply.add_trials();
    trial.set_group_size(static_cast<int32_t>(size));
    trial.set_median_us(std::chrono::duration<double, std::micro>(median).count());
  }
  reply.set_group_size(static_cast<int32_t>(engine.scheduler().gpu().report({}).worker.group_size));
  return {};
}

}  // namespace tensord
