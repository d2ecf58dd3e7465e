#include "engine/batcher.h"

#include <utility>

namespace opserve {

bool Batcher::Add(Job& job) {
  const size_t bytes = job.bytes();
  const Clock::time_point due = job.submitted + job.priority * kPriorityStep;
  {
    const std::lock_guard lock(mutex_);
    if (closed_) return false;
    auto& batch = open_.try_emplace(job.chain.key(), batches_.end()).first->second;
    if (batch == batches_.end() || batch->second.bytes + bytes > max_batch_bytes_ ||
        batch->second.work + job.work > kMaxBatchWork ||
        batch->second.jobs.size() == max_batch_jobs_) {
      batch = batches_.emplace(due, Batch{});
    } else if (due < batch->first) {
      Batches::node_type node = batches_.extract(batch);
      node.key() = due;
      batch = batches_.insert(std::move(node));
    }
    batch->second.bytes += bytes;
    batch->second.work += job.work;
    batch->second.jobs.push_back(std::move(job));
  }
  changed_.notify_one();
  return true;
}

bool Batcher::WaitFor(Seconds time) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, time, [this] { return closed_ || !batches_.empty(); });
}

std::vector<Job> Batcher::Take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return closed_ || !batches_.empty(); });
  if (batches_.empty()) return {};

  const auto first = batches_.begin();
  std::vector<Job> jobs = std::move(first->second.jobs);
  // A newer batch of this key may have gone ahead already.
  const auto open = open_.find(jobs.front().chain.key());
  if (open != open_.end() && open->second == first) open_.erase(open);
  batches_.erase(first);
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
