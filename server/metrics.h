#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <mutex>
#include <string>

#include "engine/engine.h"
#include "server/tallies.h"

namespace opserve {

// The server's Prometheus series. Prometheus sees a rise only from a value that it has scraped, so
// a model's counters are all there, at 0, from when the model is first named. Thread-safe.
class Metrics {
 public:
  // Past this many, new inline chains are counted as "(other)".
  static constexpr size_t kMaxChainLabels = 256;

  using ModelSeries = SharedTally<RequestTally>;

  // For a label that callers cannot invent, such as an operator's or a pipeline's name. Chains
  // never crowd it out.
  ModelSeries& ForName(const std::string& label);

  // For an inline chain, of which there is no end.
  ModelSeries& ForChain(const std::string& label);

  // For requests that name no valid model, and for calls that are refused before they are read.
  ModelSeries& invalid() { return invalid_; }
  ModelSeries& unread() { return unread_; }

  // By every value of the `model` label so far.
  std::map<std::string, RequestTally> Totals() const;

  void RecordBatch(BackendKind backend, size_t requests, const RunReport& report) {
    backends_.at(static_cast<size_t>(backend)).Record(requests, report);
  }

  // All series in Prometheus's text format, with the gauges read from `engine`.
  std::string Render(const Engine& engine) const;

 private:
  static constexpr size_t kBackends = static_cast<size_t>(BackendKind::kGlesFragment) + 1;

  std::array<SharedTally<BatchTally>, kBackends> backends_;
  mutable std::mutex models_mutex_;
  std::map<std::string, ModelSeries> models_;
  size_t chain_labels_ = 0;
  ModelSeries& invalid_ = ForName("(invalid)");
  ModelSeries& unread_ = ForName("(unread)");
  ModelSeries& other_ = ForName("(other)");
};

}  // namespace opserve
