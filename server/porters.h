#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace opserve {

// Threads that copy large messages, so that the threads of the queues stay free for small ones.
// Thread-safe.
class Porters {
 public:
  explicit Porters(int threads);

  // Tasks start in order. None may be left at destruction.
  void Run(std::function<void()> task);

 private:
  void Serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace opserve
