// What a load test counts.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "opserve/request.h"

namespace opserve::cli {

// Keeps any number of durations to within 0.4%, in a few kilobytes.
class Histogram {
 public:
  void Add(std::chrono::nanoseconds duration);
  void Merge(const Histogram& other);

  // The least duration that `fraction` of them do not exceed; exact for 1. Zero if there are none.
  std::chrono::nanoseconds Quantile(double fraction) const;

 private:
  std::vector<int64_t> counts_;
  int64_t total_ = 0;
  std::chrono::nanoseconds max_{0};
};

struct Tally {
  struct Errors {
    int64_t count = 0;
    std::string example;
  };

  void Add(const Request& request, const absl::StatusOr<Response>& response,
           std::chrono::nanoseconds latency);
  void Merge(const Tally& other);
  int64_t error_count() const;

  std::map<absl::StatusCode, Errors> errors;

  // The rest is about the requests that succeeded.
  int64_t requests = 0;
  int64_t sent_bytes = 0;
  int64_t received_bytes = 0;
  int64_t batch_sizes = 0;  // Their sum. A server that gives none counts as 1.
  std::map<std::string, int64_t> backends;
  Histogram latencies;
};

}  // namespace opserve::cli
