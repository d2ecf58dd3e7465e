#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <mutex>

#include "engine/job.h"
#include "proto/inference.pb.h"

namespace opserve {

// The running totals that the protocol's ModelStatistics reports for one model. Thread-safe.
class Statistics {
 public:
  void Record(const absl::StatusOr<Answer>& answer, Clock::duration duration);

  // Fills all but the name and the version.
  void Describe(inference::ModelStatistics& statistics) const;

 private:
  mutable std::mutex mutex_;
  inference::InferStatistics totals_;
  double batches_ = 0;  // Each request counts for its share of one.
  std::chrono::system_clock::time_point last_request_;
};

}  // namespace opserve
