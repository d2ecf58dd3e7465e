#pragma once

#include <absl/functional/function_ref.h>

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>
#include <vector>

namespace opserve {

// Helper threads for one owner, which works beside them. They sleep between calls.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);  // The owner counts as one.
  ~ThreadPool();

  size_t threads() const { return helpers_.size() + 1; }

  // Calls `task` with each index below `count`, and returns when all are done. It never waits for
  // a helper to wake: the owner takes whatever they have not.
  void ForEach(size_t count, absl::FunctionRef<void(size_t)> task);

 private:
  void Help();
  void RunTasks(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable work_added_;
  std::condition_variable work_done_;
  const absl::FunctionRef<void(size_t)>* task_ = nullptr;
  size_t count_ = 0;
  size_t started_ = 0;
  size_t finished_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace opserve
