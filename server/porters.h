#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace opserve {

// Threads that copy large messages, so that the threads of the queues stay free for small ones.
// Thread-safe.
class Porters {
 public:
  explicit Porters(int threads);

  // Tasks start in order. None may be left at destruction.
  void Run(size_t message_bytes, std::function<void()> task);

  // Of the tasks that have yet to end.
  size_t message_bytes() const { return message_bytes_; }

 private:
  void Serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::pair<size_t, std::function<void()>>> tasks_;
  std::atomic<size_t> message_bytes_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace opserve
