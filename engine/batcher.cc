#include "engine/batcher.h"

#include <utility>

namespace opserve {

void Batcher::Add(Job job) {
  const size_t bytes = job.bytes();
  {
    const std::lock_guard lock(mutex_);
    Batch*& batch = open_[job.chain.key()];
    if (batch == nullptr || batch->bytes + bytes > max_batch_bytes_) {
      batch = &batches_.emplace_back();
    }
    batch->bytes += bytes;
    batch->jobs.push_back(std::move(job));
  }
  changed_.notify_one();
}

std::vector<Job> Batcher::Take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return closed_ || !batches_.empty(); });
  if (batches_.empty()) return {};

  Batch& oldest = batches_.front();
  const auto open = open_.find(oldest.jobs.front().chain.key());
  if (open->second == &oldest) open_.erase(open);
  std::vector<Job> jobs = std::move(oldest.jobs);
  batches_.pop_front();
  return jobs;
}

void Batcher::Close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  changed_.notify_all();
}

}  // namespace opserve
