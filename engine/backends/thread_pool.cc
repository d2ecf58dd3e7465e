#include "engine/backends/thread_pool.h"

#include <algorithm>

namespace opserve {

ThreadPool::ThreadPool(int threads) {
  for (int i = 1; i < threads; ++i) helpers_.emplace_back([this] { Help(); });
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_added_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::ForEach(size_t count, absl::FunctionRef<void(size_t)> task) {
  std::unique_lock lock(mutex_);
  task_ = &task;
  count_ = count;
  started_ = finished_ = 0;
  for (size_t i = 1; i < std::min(count, threads()); ++i) work_added_.notify_one();
  RunTasks(lock);
  work_done_.wait(lock, [this] { return finished_ == count_; });
}

void ThreadPool::Help() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_added_.wait(lock, [this] { return stopping_ || started_ < count_; });
    if (stopping_) return;
    RunTasks(lock);
    if (finished_ == count_) work_done_.notify_one();
  }
}

void ThreadPool::RunTasks(std::unique_lock<std::mutex>& lock) {
  while (started_ < count_) {
    const size_t index = started_++;
    lock.unlock();
    (*task_)(index);
    lock.lock();
    ++finished_;
  }
}

}  // namespace opserve
