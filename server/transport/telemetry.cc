#include "server/transport/telemetry.h"

#include <thread>

#include "core/errors.h"
#include "core/text.h"
#include "proto/convert.h"

namespace tensord {
namespace {

using Clock = std::chrono::steady_clock;

void Describe(const Identity& identity, v1::ClientIdentity& message) {
  message.set_name(Printable(identity.name.substr(0, 100)));
  message.set_remote(identity.is_remote());
  if (identity.is_remote()) return;
  message.set_uid(static_cast<uint32_t>(identity.client.user));
  message.set_pid(static_cast<uint32_t>(identity.client.process));
}

void Describe(ProgramCache& programs, const Monitor::Event& event, v1::TraceReply::Run& run) {
  const JobResult& result = event.result;
  Describe(event.activity->identity, *run.mutable_client());
  run.set_work(event.program.empty() ? event.work : programs.NameOf(event.program, event.work));
  if (event.usage != nullptr) {
    run.set_weight_bytes(event.usage->weight_bytes());
    run.set_run_bytes(event.usage->run_bytes);
  }
  for (const LayerTime& layer : result.layers) ToProto(layer, *run.add_layers());
  run.set_priority(static_cast<v1::Priority>(event.priority));
  run.set_device(static_cast<v1::Device>(result.device));
  run.set_kernel(result.kernel);
  run.set_received_ns(result.received.time_since_epoch().count());
  run.set_queued_ns(result.queued.count());
  run.set_ran_ns(result.ran.count());
  run.set_batch_size(result.batch_size);
  run.set_code(static_cast<int32_t>(result.status.code()));
}

}  // namespace

void AnswerStats(Engine& engine, v1::StatsReply& reply) {
  reply.set_time_ns(Clock::now().time_since_epoch().count());
  for (const auto& [name, program, usage] : engine.program_cache().ListModels()) {
    v1::StatsReply::Model& model = *reply.add_models();
    model.set_name(name);
    model.set_program(program);
    model.set_weight_bytes(usage->weight_bytes());
    model.set_run_bytes(usage->run_bytes);
    model.set_runs(usage->runs);
    model.set_busy_ns(usage->busy_ns);
  }
  for (const auto& [activity, counters] : engine.monitor().Clients()) {
    v1::StatsReply::Client& client = *reply.add_clients();
    client.set_serial(activity->serial);
    Describe(activity->identity, *client.mutable_identity());
    client.set_in_flight(activity->in_flight);
    client.set_runs(counters.runs);
    client.set_errors(counters.errors);
    client.set_cpu_ns(counters.cpu_time.count());
    client.set_gpu_ns(counters.gpu_time.count());
    client.set_batched(counters.batched);
    client.mutable_latencies()->Add(counters.latency.counts.begin(), counters.latency.counts.end());
  }
}

Status AnswerTrace(Engine& engine, const v1::TraceRequest& request,
                   const std::function<bool(const v1::TraceReply&)>& send) {
  constexpr int kRunsInMessage = 2048;
  Monitor& monitor = engine.monitor();
  const std::chrono::microseconds duration(request.duration_us());
  if (duration.count() <= 0 || duration > std::chrono::hours(1))
    return InvalidArgument("duration_us is %d; it must be from 1 to an hour", duration.count());
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<Monitor::TraceSubscriber> subscriber,
                      monitor.Subscribe());
  const Clock::time_point end = Clock::now() + duration;
  v1::TraceReply reply;
  for (bool over = false; send(reply) && !over;) {
    std::this_thread::sleep_until(std::min(end, Clock::now() + std::chrono::milliseconds(20)));
    over = Clock::now() >= end;
    const Monitor::TraceSubscriber gathered = monitor.Read(*subscriber);
    reply.Clear();
    for (const Monitor::Event& event : gathered.events) {
      if (reply.runs_size() == kRunsInMessage) {
        if (!send(reply)) return {};
        reply.Clear();
      }
      Describe(engine.program_cache(), event, *reply.add_runs());
    }
    reply.set_dropped(gathered.dropped);
  }
  return {};
}

}  // namespace tensord
