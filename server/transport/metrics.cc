#include "server/transport/metrics.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <cmath>

#include "core/errors.h"
#include "core/text.h"

namespace tensord {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

double Seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

template <typename Number>
ClientMetric Sample(Number number, Labels labels = {}) {
  const auto value = static_cast<double>(number);
  return {.label = std::move(labels), .counter = {value}, .gauge = {value}};
}

// With a bucket for each power of two.
ClientMetric Sample(const Histogram& histogram, Labels labels) {
  ClientMetric metric = {.label = std::move(labels)};
  for (int i = 0; i < Histogram::kBuckets; ++i) {
    metric.histogram.sample_count += histogram.counts[i];
    if (i % 4 != 0) continue;
    const double bound = i == Histogram::kBuckets - 1 ? INFINITY : std::ldexp(1e-6, i / 4);
    metric.histogram.bucket.push_back({metric.histogram.sample_count, bound});
  }
  metric.histogram.sample_sum = Seconds(histogram.sum);
  return metric;
}

class Collector final : public prometheus::Collectable {
 public:
  Collector(Engine& engine, Connections& connections)
      : engine_(engine), connections_(connections) {}

  std::vector<MetricFamily> Collect() const override {
    connections_.Prune();
    const std::map<std::string, int64_t> counters = engine_.counters();
    const Monitor::Totals totals = engine_.monitor().totals();
    std::vector<MetricFamily> families;
    const auto add = [&](const std::string& name, MetricType type, const char* help,
                         std::vector<ClientMetric> samples = {}) -> std::vector<ClientMetric>& {
      families.push_back({"tensord_" + name, help, type, std::move(samples)});
      return families.back().metric;
    };
    const auto by_device = [&](const std::string& name, double unit = 1) {
      std::vector<ClientMetric> samples;
      for (const std::string device : {"cpu", "gpu"})
        samples.push_back(
            Sample(static_cast<double>(counters.at(device + name)) * unit, {{"device", device}}));
      return samples;
    };
    using enum MetricType;

    auto& runs = add("runs_total", Counter, "Runs that were admitted and have ended.");
    for (size_t code = 0; code < totals.by_code.size(); ++code) {
      runs.push_back(
          Sample(totals.by_code[code],
                 {{"code", std::string(StatusCodeName(static_cast<StatusCode>(code)))}}));
    }
    auto& latency = add("run_seconds", MetricType::Histogram, "From a run's receipt to its end.");
    for (int urgency = 0; const char* priority : {"realtime", "normal", "background"})
      latency.push_back(Sample(totals.by_priority[urgency++].latency, {{"priority", priority}}));
    add("device_runs_total", Counter, "Runs, or parts of programs, done.", by_device("_runs"));
    add("device_batches_total", Counter, "Batches, a lone run included.", by_device("_batches"));
    add("device_busy_seconds_total", Counter, "Summed over the CPU's threads.",
        by_device("_busy_us", 1e-6));
    add("device_queued_runs", Gauge, "Runs with work that waits.", by_device("_queued"));
    add("cpu_threads", Gauge, "CPU workers.", {Sample(engine_.scheduler().threads())});
    add("opencl_ready", Gauge, "Whether an OpenCL device is in use.",
        {Sample(engine_.scheduler().gpu().report({}).health == GpuExecutor::Health::kReady)});
    add("opencl_failures_total", Counter, "Times that the OpenCL device was given up.",
        {Sample(counters.at("opencl_failures"))});
    add("quota_refusals_total", Counter, "Refusals by a quota.",
        {Sample(counters.at("quota_refusals"))});
    add("waiting_for_memory", Gauge, "Runs and loads that wait for room in a quota.",
        {Sample(counters.at("waiting_for_memory"))});
    add("weight_evictions_total", Counter, "Plans and programs dropped for other weights.",
        {Sample(counters.at("weight_evictions"))});

    std::vector<ClientMetric> held;
    std::vector<ClientMetric> limits;
    for (const auto& [setting, limit] : engine_.limits()) {
      const std::string resource = setting.substr(std::string_view("max_").size());
      const auto found = counters.find(resource == "runs" ? "runs_in_flight" : resource);
      if (found == counters.end()) continue;
      held.push_back(Sample(found->second, {{"resource", resource}}));
      limits.push_back(Sample(limit, {{"resource", resource}}));
    }
    add("held", Gauge, "What all users hold.", std::move(held));
    add("limit", Gauge, "What all users may hold.", std::move(limits));
    return families;
  }

 private:
  Engine& engine_;
  Connections& connections_;
};

class Server final : public MetricsServer {
 public:
  Server(Engine& engine, Connections& connections, const std::string& address)
      : collector_(std::make_shared<Collector>(engine, connections)),
        exposer_(std::vector<std::string>{"listening_ports", address, "num_threads", "2",
                                          "request_timeout_ms", "2000", "connection_queue", "4"}) {
    exposer_.RegisterCollectable(collector_);
  }

  int port() const override { return exposer_.GetListeningPorts().at(0); }

 private:
  const std::shared_ptr<Collector> collector_;
  prometheus::Exposer exposer_;
};

}  // namespace

StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(Engine& engine,
                                                              Connections& connections,
                                                              const std::string& address) {
  try {
    return std::unique_ptr<MetricsServer>(new Server(engine, connections, address));
  } catch (const std::exception&) {
    return Error(StatusCode::kUnavailable,
                 "cannot serve metrics on %s: it is in use, or is no address of this machine",
                 Quoted(address));
  }
}

}  // namespace tensord
