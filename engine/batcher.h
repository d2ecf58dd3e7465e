#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/job.h"

namespace opserve {

// The jobs that wait for one device, by key. There is no timer: a batch is whatever gathered while
// the device was busy, so an idle device starts a lone job at once. Thread-safe.
class Batcher {
 public:
  // A job is due this long after it was submitted, for each level of its priority. So urgent jobs
  // overtake others, but cannot starve them.
  static constexpr std::chrono::milliseconds kPriorityStep{10};

  // As Stage::work counts it: some milliseconds. Jobs that are cancelled leave only between
  // batches.
  static constexpr double kMaxBatchWork = 1 << 26;

  // A batch stays within these limits, unless its one job is larger.
  explicit Batcher(size_t max_batch_bytes, size_t max_batch_jobs = SIZE_MAX)
      : max_batch_bytes_(max_batch_bytes), max_batch_jobs_(max_batch_jobs) {}

  // Moves from `job`, unless the batcher is closed.
  [[nodiscard]] bool Add(Job& job);

  // False if Take would still wait after this long.
  bool WaitFor(Seconds time);

  // Waits for the job that is due first, and returns it with the others of its batch, in the order
  // that they came. Returns nothing once the batcher is closed and empty.
  std::vector<Job> Take();

  void Close();

 private:
  struct Batch {
    std::vector<Job> jobs;
    size_t bytes = 0;
    double work = 0;
  };

  using Batches = std::multimap<Clock::time_point, Batch>;  // By their first job to be due.

  const size_t max_batch_bytes_;
  const size_t max_batch_jobs_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Batches batches_;
  std::unordered_map<std::string, Batches::iterator> open_;  // The newest of each key.
  bool closed_ = false;
};

}  // namespace opserve
