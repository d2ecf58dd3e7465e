#include "server/porters.h"

#include <utility>

namespace opserve {

Porters::Porters(int threads) {
  while (std::ssize(threads_) < threads)
    threads_.emplace_back(std::bind_front(&Porters::Serve, this));
}

void Porters::Run(size_t message_bytes, std::function<void()> task) {
  message_bytes_ += message_bytes;
  {
    const std::lock_guard lock(mutex_);
    tasks_.emplace_back(message_bytes, std::move(task));
  }
  changed_.notify_one();
}

void Porters::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
    const auto [bytes, task] = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    message_bytes_ -= bytes;
    lock.lock();
  }
}

}  // namespace opserve
