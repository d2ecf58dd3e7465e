#pragma once

#include <absl/container/node_hash_map.h>
#include <absl/status/status.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "server/statistics.h"

namespace opserve {

// The server's Prometheus series. Each appears when it is first used, and is found again without
// building its labels. Thread-safe.
class Metrics {
 public:
  // Past this many values of the `model` label, new chains are counted as "(other)".
  static constexpr size_t kMaxModelLabels = 256;

  // The series that have one value of the `model` label.
  class ModelSeries {
   public:
    ModelSeries(Metrics& metrics, std::string label);

    void Record(const absl::StatusOr<Answer>& answer, Clock::duration duration);

    const Statistics& statistics() const { return statistics_; }

   private:
    static constexpr size_t kCodes = static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;

    std::string label_;
    prometheus::Family<prometheus::Counter>& requests_;
    std::array<std::atomic<prometheus::Counter*>, kCodes> requests_by_code_{};
    prometheus::Histogram& request_duration_;
    prometheus::Histogram& queue_duration_;
    Statistics statistics_;
  };

  Metrics();

  // For a label that callers cannot invent, such as an operator's or a pipeline's name. Chains
  // never crowd it out.
  ModelSeries& ForName(const std::string& label);

  // For an inline chain, of which there is no end.
  ModelSeries& ForChain(const std::string& label);

  // Every value of the `model` label so far, in order.
  std::vector<std::string> Labels();

  // Null for a label that no request has had.
  const ModelSeries* Find(const std::string& label);

  void RecordBatch(BackendKind backend, size_t requests, const RunReport& report);

  // All series in Prometheus's text format, with the gauges read from `engine`.
  std::string Render(const Engine& engine);

 private:
  struct BackendSeries {
    std::atomic<prometheus::Histogram*> batch_requests, upload, compute, download;
  };
  static constexpr size_t kBackends = static_cast<size_t>(BackendKind::kGlesFragment) + 1;

  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Family<prometheus::Histogram>& request_duration_;
  prometheus::Family<prometheus::Histogram>& queue_duration_;
  prometheus::Family<prometheus::Histogram>& stage_duration_;
  prometheus::Family<prometheus::Histogram>& batch_requests_;
  prometheus::Family<prometheus::Gauge>& inflight_bytes_;
  prometheus::Family<prometheus::Gauge>& device_up_;

  std::array<BackendSeries, kBackends> backends_{};
  std::mutex models_mutex_;
  absl::node_hash_map<std::string, ModelSeries> models_;
};

}  // namespace opserve
