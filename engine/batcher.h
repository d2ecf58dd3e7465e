#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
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
  // A batch stays within `max_batch_bytes`, unless its one job is larger.
  explicit Batcher(size_t max_batch_bytes) : max_batch_bytes_(max_batch_bytes) {}

  void Add(Job job);

  // Waits for the oldest job, and returns it with the others of its key, oldest first. Returns
  // nothing once the batcher is closed and empty.
  std::vector<Job> Take();

  void Close();

 private:
  struct Batch {
    std::vector<Job> jobs;
    size_t bytes = 0;
  };

  const size_t max_batch_bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Batch> batches_;                     // Oldest first.
  std::unordered_map<std::string, Batch*> open_;  // The newest of each key.
  bool closed_ = false;
};

}  // namespace opserve
