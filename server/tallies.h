// Plain running totals, from which the metrics and the protocol's statistics are made.
#pragma once

#include <absl/status/statusor.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <numeric>

#include "engine/job.h"
#include "engine/sharded.h"

namespace opserve {

inline constexpr std::array kDurationBounds = {1e-5,   2.5e-5, 5e-5, 1e-4,   2.5e-4, 5e-4, 1e-3,
                                               2.5e-3, 5e-3,   1e-2, 2.5e-2, 5e-2,   0.1,  0.25,
                                               0.5,    1.0,    2.5,  5.0,    10.0};
inline constexpr std::array kBatchBounds = {1.0,  2.0,   4.0,   8.0,   16.0,  32.0,
                                            64.0, 128.0, 256.0, 512.0, 1024.0};

template <const auto& kBounds>
struct Histogram {
  void Observe(double value) {
    ++counts[std::ranges::lower_bound(kBounds, value) - kBounds.begin()];
    sum += value;
  }

  void Merge(const Histogram& other) {
    std::ranges::transform(counts, other.counts, counts.begin(), std::plus());
    sum += other.sum;
  }

  uint64_t count() const { return std::reduce(counts.begin(), counts.end()); }

  std::array<uint64_t, kBounds.size() + 1> counts{};  // Up to each bound, and past the last.
  double sum = 0;
};

// Of the requests that have one value of the `model` label.
struct RequestTally {
  void Record(const absl::StatusOr<Answer>& answer, Clock::time_point received);
  void Merge(const RequestTally& other);

  std::array<uint64_t, static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1> by_code{};
  Histogram<kDurationBounds> duration;
  Clock::time_point last_answer;

  // Of those that succeeded. Each counts its batch's whole times, and its share of one batch.
  Histogram<kDurationBounds> queued;
  Seconds success{};
  Seconds upload{};
  Seconds compute{};
  Seconds download{};
  double batches = 0;
};

// Of one back end's batches.
struct BatchTally {
  void Record(size_t size, const RunReport& report);
  void Merge(const BatchTally& other);

  Histogram<kBatchBounds> requests;
  Histogram<kDurationBounds> upload;
  Histogram<kDurationBounds> compute;
  Histogram<kDurationBounds> download;
};

// A tally that all threads add to.
template <typename Tally>
class SharedTally {
 public:
  void Record(const auto&... event) {
    Part& part = parts_.mine();
    const std::lock_guard lock(part.mutex);
    part.tally.Record(event...);
  }

  Tally Total() const {
    Tally total;
    parts_.ForEach([&](Part& part) {
      const std::lock_guard lock(part.mutex);
      total.Merge(part.tally);
    });
    return total;
  }

 private:
  struct Part {
    std::mutex mutex;
    Tally tally;
  };

  Sharded<Part> parts_;
};

}  // namespace opserve
