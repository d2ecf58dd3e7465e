#include "server/metrics.h"

#include <fmt/core.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace opserve {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;
using prometheus::MetricFamily;
using enum prometheus::MetricType;

void Add(MetricFamily& family, Labels labels, size_t value) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  (family.type == Counter ? metric.counter.value : metric.gauge.value) = static_cast<double>(value);
}

template <const auto& kBounds>
void Add(MetricFamily& family, Labels labels, const opserve::Histogram<kBounds>& histogram) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  metric.histogram.sample_sum = histogram.sum;
  for (size_t i = 0; i < histogram.counts.size(); ++i) {
    metric.histogram.sample_count += histogram.counts[i];
    metric.histogram.bucket.push_back(
        {metric.histogram.sample_count, i < kBounds.size() ? kBounds[i] : INFINITY});
  }
}

// Whether requests are meant to end with it.
bool IsUsual(absl::StatusCode code) {
  using enum absl::StatusCode;
  constexpr std::array kUsual = {
      kOk,       kCancelled,        kInvalidArgument,   kDeadlineExceeded,
      kNotFound, kPermissionDenied, kResourceExhausted, kUnimplemented,
      kInternal, kUnavailable,      kUnauthenticated};
  return std::ranges::count(kUsual, code) > 0;
}

MetricFamily Histograms(const char* name, const char* help) {
  return {name, help, prometheus::MetricType::Histogram};
}

MetricFamily DevicesUp(const Engine& engine) {
  MetricFamily up = {"opserve_device_up", "1 for a device that takes requests, else 0.", Gauge};
  std::map<std::pair<BackendKind, std::string>, int> namesakes;  // Identical cards share a name.
  for (const Device& device : engine.devices()) {
    const int number = ++namesakes[{device.backend, device.name}];
    Add(up,
        {{"backend", std::string(NameOf(device.backend))},
         {"device", number == 1 ? device.name : fmt::format("{} #{}", device.name, number)},
         {"hardware", device.hardware ? "true" : "false"}},
        device.problem.empty() ? 1 : 0);
  }
  return up;
}

}  // namespace

Metrics::ModelSeries& Metrics::ForName(const std::string& label) {
  const std::lock_guard lock(models_mutex_);
  return models_[label];
}

Metrics::ModelSeries& Metrics::ForChain(const std::string& label) {
  const std::lock_guard lock(models_mutex_);
  if (!models_.contains(label)) {
    if (chain_labels_ == kMaxChainLabels) return other_;
    ++chain_labels_;
  }
  return models_[label];
}

std::map<std::string, RequestTally> Metrics::Totals() const {
  std::map<std::string, RequestTally> totals;
  const std::lock_guard lock(models_mutex_);
  for (const auto& [label, series] : models_) totals[label] = series.Total();
  return totals;
}

std::string Metrics::Render(const Engine& engine) const {
  MetricFamily requests = {"opserve_requests_total", "Inference requests answered.", Counter};
  MetricFamily durations = Histograms("opserve_request_duration_seconds",
                                      "Time from a request's last byte to its answer.");
  MetricFamily waits =
      Histograms("opserve_queue_duration_seconds", "Time that a request waited for a device.");
  for (const auto& [model, tally] : Totals()) {
    for (size_t code = 0; code < tally.by_code.size(); ++code) {
      const auto status = static_cast<absl::StatusCode>(code);
      if (tally.by_code[code] == 0 && !IsUsual(status)) continue;
      Add(requests, {{"code", absl::StatusCodeToString(status)}, {"model", model}},
          tally.by_code[code]);
    }
    Add(durations, {{"model", model}}, tally.duration);
    Add(waits, {{"model", model}}, tally.queued);
  }

  MetricFamily stages = Histograms("opserve_stage_duration_seconds",
                                   "Time of each stage of a batch, by the device's clock.");
  MetricFamily batches = Histograms("opserve_batch_requests", "Requests that shared a launch.");
  for (size_t index = 0; index < kBackends; ++index) {
    const std::string backend(NameOf(static_cast<BackendKind>(index)));
    const BatchTally tally = backends_[index].Total();
    if (tally.requests.count() > 0) Add(batches, {{"backend", backend}}, tally.requests);
    for (const auto& [stage, times] : {std::pair{"upload", &tally.upload},
                                       {"compute", &tally.compute},
                                       {"download", &tally.download}}) {
      if (times->count() > 0) Add(stages, {{"backend", backend}, {"stage", stage}}, *times);
    }
  }

  MetricFamily inflight = {"opserve_inflight_bytes",
                           "Bytes of unanswered requests and unsent answers.", Gauge};
  Add(inflight, {}, engine.inflight_bytes());
  return prometheus::TextSerializer().Serialize(
      {requests, durations, waits, stages, batches, inflight, DevicesUp(engine)});
}

}  // namespace opserve
