#include "server/porters.h"

#include <utility>

namespace opserve {

Porters::Porters(int threads) {
  while (std::ssize(threads_) < threads)
    threads_.emplace_back(std::bind_front(&Porters::Serve, this));
}

void Porters::Run(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  changed_.notify_one();
}

void Porters::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace opserve
