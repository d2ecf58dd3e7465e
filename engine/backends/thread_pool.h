#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace opserve {

// Helper threads for one owner, which works beside them. After a call they stay awake about as long
// as waking would take, and then sleep. A pool of one thread has no state, so it may have many
// owners.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);  // The owner counts as one.
  ~ThreadPool();

  size_t threads() const { return seats_.size(); }

  // Calls `task` with each index below `count`, which is under 2^31, and returns when all are done.
  // Each thread starts on a range of its own, which its cache may hold from the last call, and then
  // joins in the others. So the owner never waits for a helper to wake.
  void ForEach(size_t count, absl::FunctionRef<void(size_t)> task, size_t most_threads = SIZE_MAX);

 private:
  // What belongs to one thread. The first is the owner's.
  struct alignas(64) Seat {
    std::atomic<uint64_t> range = 0;  // Its end in the high half, its next index in the low one.
    std::atomic<bool> called = false;
    std::mutex mutex;
    std::condition_variable wake;

    void Call();
    void AwaitCall();
  };

  // Returns whether this thread finished the call's last task.
  bool RunTasks(size_t seat);

  std::vector<Seat> seats_;
  const absl::FunctionRef<void(size_t)>* task_ = nullptr;
  std::atomic<size_t> seats_in_use_ = 0;
  std::atomic<size_t> unfinished_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace opserve
