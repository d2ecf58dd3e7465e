#include "server/metrics.h"

#include <fmt/core.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

namespace opserve {
namespace {

using Buckets = prometheus::Histogram::BucketBoundaries;

Buckets DurationBuckets() {
  return {1e-5,   2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 1e-2,
          2.5e-2, 5e-2,   0.1,  0.25, 0.5,    1,    2.5,  5,      10};
}

Buckets BatchBuckets() { return {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}; }

// A family gives the same series for the same labels, so threads may race to fill `slot`.
template <typename Series, typename Add>
Series& Cached(std::atomic<Series*>& slot, Add add) {
  if (slot == nullptr) slot = add();
  return *slot;
}

template <typename Builder>
auto& Register(Builder builder, prometheus::Registry& registry, const char* name,
               const char* help) {
  return builder.Name(name).Help(help).Register(registry);
}

}  // namespace

Metrics::ModelSeries::ModelSeries(Metrics& metrics, std::string label)
    : label_(std::move(label)),
      requests_(metrics.requests_),
      request_duration_(metrics.request_duration_.Add({{"model", label_}}, DurationBuckets())),
      queue_duration_(metrics.queue_duration_.Add({{"model", label_}}, DurationBuckets())) {}

void Metrics::ModelSeries::Record(const absl::StatusOr<Answer>& answer, Clock::duration duration) {
  const absl::StatusCode code = answer.status().code();
  Cached(requests_by_code_.at(static_cast<size_t>(code)), [&] {
    return &requests_.Add({{"model", label_}, {"code", absl::StatusCodeToString(code)}});
  }).Increment();
  request_duration_.Observe(Seconds(duration).count());
  if (answer.ok()) queue_duration_.Observe(Seconds(answer->queued).count());
  statistics_.Record(answer, duration);
}

Metrics::Metrics()
    : requests_(Register(prometheus::BuildCounter(), registry_, "opserve_requests_total",
                         "Inference requests answered.")),
      request_duration_(Register(prometheus::BuildHistogram(), registry_,
                                 "opserve_request_duration_seconds",
                                 "Time from a request's last byte to its answer.")),
      queue_duration_(Register(prometheus::BuildHistogram(), registry_,
                               "opserve_queue_duration_seconds",
                               "Time that a request waited for a device.")),
      stage_duration_(Register(prometheus::BuildHistogram(), registry_,
                               "opserve_stage_duration_seconds",
                               "Time of each stage of a batch, by the device's clock.")),
      batch_requests_(Register(prometheus::BuildHistogram(), registry_, "opserve_batch_requests",
                               "Requests that shared a launch.")),
      inflight_bytes_(Register(prometheus::BuildGauge(), registry_, "opserve_inflight_bytes",
                               "Bytes of unanswered requests and unsent answers.")),
      device_up_(Register(prometheus::BuildGauge(), registry_, "opserve_device_up",
                          "1 for a device that takes requests, else 0.")) {}

Metrics::ModelSeries& Metrics::ForName(const std::string& label) {
  const std::lock_guard lock(models_mutex_);
  return models_.try_emplace(label, *this, label).first->second;
}

Metrics::ModelSeries& Metrics::ForChain(const std::string& label) {
  const std::lock_guard lock(models_mutex_);
  const std::string kept =
      models_.size() < kMaxModelLabels || models_.contains(label) ? label : "(other)";
  return models_.try_emplace(kept, *this, kept).first->second;
}

std::vector<std::string> Metrics::Labels() {
  const std::lock_guard lock(models_mutex_);
  std::vector<std::string> labels;
  labels.reserve(models_.size());
  for (const auto& [label, series] : models_) labels.push_back(label);
  std::ranges::sort(labels);
  return labels;
}

const Metrics::ModelSeries* Metrics::Find(const std::string& label) {
  const std::lock_guard lock(models_mutex_);
  const auto found = models_.find(label);
  return found == models_.end() ? nullptr : &found->second;
}

void Metrics::RecordBatch(BackendKind backend, size_t requests, const RunReport& report) {
  BackendSeries& series = backends_.at(static_cast<size_t>(backend));
  Cached(series.batch_requests, [&] {
    return &batch_requests_.Add({{"backend", std::string(NameOf(backend))}}, BatchBuckets());
  }).Observe(static_cast<double>(requests));

  const auto record = [&](auto& slot, const char* stage, std::optional<Seconds> duration) {
    if (!duration) return;
    Cached(slot, [&] {
      return &stage_duration_.Add({{"backend", std::string(NameOf(backend))}, {"stage", stage}},
                                  DurationBuckets());
    }).Observe(duration->count());
  };
  record(series.upload, "upload", report.upload);
  record(series.compute, "compute", report.compute);
  record(series.download, "download", report.download);
}

std::string Metrics::Render(const Engine& engine) {
  inflight_bytes_.Add({}).Set(static_cast<double>(engine.inflight_bytes()));
  std::map<std::pair<BackendKind, std::string>, int> namesakes;  // Identical cards share a name.
  for (const Device& device : engine.devices()) {
    const int number = ++namesakes[{device.backend, device.name}];
    device_up_
        .Add({{"backend", std::string(NameOf(device.backend))},
              {"device", number == 1 ? device.name : fmt::format("{} #{}", device.name, number)},
              {"hardware", device.hardware ? "true" : "false"}})
        .Set(device.problem.empty() ? 1 : 0);
  }
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace opserve
