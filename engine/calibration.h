#pragma once

#include <array>
#include <atomic>

#include "engine/job.h"

namespace opserve {

// How one device's real times compare with its estimates, for each kind and size of job. Kinds
// share a fixed table, so callers cannot grow it. Thread-safe; a race only loses a sample.
class Calibration {
 public:
  // What to multiply the job's estimate by.
  double Factor(const Job& job) const;

  // A batch with this job took `ratio` times its estimate.
  void Observe(const Job& job, double ratio);

  // The job went elsewhere. A device that keeps losing looks a little better each time, until it
  // is measured again, so no wrong figure lasts.
  void PassOver(const Job& job);

 private:
  struct Entry {
    std::atomic<float> ratio = 1;
    std::atomic<float> hope = 1;
  };

  static constexpr size_t kEntries = 4096;
  static size_t IndexOf(const Job& job);

  std::array<Entry, kEntries> entries_;
};

}  // namespace opserve
